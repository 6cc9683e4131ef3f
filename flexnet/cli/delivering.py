"""flexnet-products. It lies apart from the other commands, which import torch."""

import importlib

from .._terminal import printable
from ..survey.products.delivery import make_products
from .settings import Config


def products(config: Config) -> None:
    settings = dict(config)
    for module in settings.pop("plugins"):
        importlib.import_module(module)
    print(printable(f"{make_products(**settings)}: {config['output']}"))


COMMANDS = {"products": products}
