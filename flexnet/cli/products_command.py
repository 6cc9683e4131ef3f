"""flexnet-products. It lies apart from the other commands, which import torch."""

from .._process import reuse_freed_memory
from .._terminal import printable
from ..store.instantiate import import_plugins
from ..survey.products.delivery import make_products
from .settings import Config


def products(config: Config) -> None:
    reuse_freed_memory()
    settings = dict(config)
    import_plugins(settings.pop("plugins"))
    print(printable(f"{make_products(**settings)}: {config['output']}"))


COMMANDS = {"products": products}
