"""The commands. Each loads its libraries only when it runs, so that --help is quick."""

import importlib
import sys
from collections.abc import Callable

from .usage import USAGE

__all__ = ["download", "evaluate", "export", "info", "predict", "train", "view"]


def _command(name: str, module: str) -> Callable[[], None]:
    def run() -> None:
        if {"-h", "--help"} & set(sys.argv[1:]):
            print(USAGE[name].strip())
            return
        from .failures import reported
        from .settings import run_with_config

        with reported():
            run_with_config(name, importlib.import_module(f".{module}", __name__).run)

    return run


train = _command("train", "training")
evaluate = _command("eval", "evaluation")
predict = _command("predict", "prediction")
export = _command("export", "exporting")
view = _command("view", "viewing")
info = _command("info", "information")
download = _command("download", "downloading")
