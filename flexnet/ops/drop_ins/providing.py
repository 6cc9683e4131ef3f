"""Makes modules that stand for other packages, and that say what they lack."""

import importlib.abc
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def public(module: ModuleType) -> dict[str, Any]:
    return {name: getattr(module, name) for name in module.__all__}


def _lacks(name: str) -> str:
    package = name.partition(".")[0]
    return f"flexnet stands in for {package}, and does not serve {name}. Install {package} itself."


def unserved(name: str) -> Callable[..., Any]:
    """Papers import more than they use, so this fails only when it is called."""

    def refuse(*_: Any, **__: Any) -> Any:
        raise NotImplementedError(_lacks(name))

    return refuse


def provide(name: str, members: dict[str, Any], imports_all: bool = False) -> ModuleType:
    """If it `imports_all`, any other name gives an `unserved` function."""

    def missing(member: str) -> Any:
        if imports_all and not member.startswith("_"):
            return unserved(f"{name}.{member}")
        raise AttributeError(_lacks(f"{name}.{member}"))

    module = importlib.util.module_from_spec(ModuleSpec(name, None, is_package=True))
    vars(module).update(members, __getattr__=missing)
    sys.modules[name] = module
    return module


class MissingModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Explains the import of a part that a `package` does not have."""

    def __init__(self, package: str) -> None:
        self.package = package

    def find_spec(self, name: str, *others: Any) -> ModuleSpec | None:
        package, _, part = name.partition(".")
        return ModuleSpec(name, self) if part and package == self.package else None

    def exec_module(self, module: ModuleType) -> None:
        raise ImportError(_lacks(module.__name__))
