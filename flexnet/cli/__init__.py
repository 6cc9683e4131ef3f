"""The commands. Each loads its libraries only when it runs, so that --help is quick."""

import functools
import os
import pkgutil
import sys
from collections.abc import Callable

from .._process import importing

__all__ = ["download", "evaluate", "export", "info", "predict", "products", "train", "view"]

_MODULES = {"products": "products_command"}  # of the commands that need no torch


def _share_the_cores() -> None:
    """Before torch and lazrs load, which read these once."""
    # An idle OpenMP thread spins for milliseconds, on a core that another job may need.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
    if threads := os.environ.get("OMP_NUM_THREADS"):
        os.environ.setdefault("RAYON_NUM_THREADS", threads)


def _work(name: str) -> None:
    with importing("torch"):
        commands = pkgutil.resolve_name(f"{__name__}.{_MODULES.get(name, 'commands')}:COMMANDS")
        from .failures import reported
        from .settings import run_with_config

    with reported():
        run_with_config(name, commands[name])


def _command(name: str) -> Callable[[], None]:
    def run() -> None:
        _share_the_cores()
        if {"-h", "--help"} & set(sys.argv[1:]):
            from .usage import usage

            print(usage(name, in_full="all" in sys.argv[1:]))
        elif name == "predict":
            from .supervision import supervised

            supervised(functools.partial(_work, name))
        else:
            _work(name)

    return run


train = _command("train")
evaluate = _command("eval")
predict = _command("predict")
products = _command("products")
export = _command("export")
view = _command("view")
info = _command("info")
download = _command("download")
