"""The commands. Each loads its libraries only when it runs, so that --help is quick."""

import sys
from collections.abc import Callable

from .supervision import supervised
from .usage import USAGE

__all__ = ["download", "evaluate", "export", "info", "predict", "train", "view"]


def _command(name: str) -> Callable[[], None]:
    def work() -> None:
        from .commands import COMMANDS
        from .failures import reported
        from .settings import run_with_config

        with reported():
            run_with_config(name, COMMANDS[name])

    def run() -> None:
        if {"-h", "--help"} & set(sys.argv[1:]):
            print(USAGE[name].strip())
        elif name == "predict":
            supervised(work)
        else:
            work()

    return run


train = _command("train")
evaluate = _command("eval")
predict = _command("predict")
export = _command("export")
view = _command("view")
info = _command("info")
download = _command("download")
