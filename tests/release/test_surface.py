"""A program written against a release keeps working."""

import importlib
import importlib.metadata
import json
from pathlib import Path

import pytest

from . import surface

RELEASED = json.loads((Path(__file__).parent / "v0.1.0/surface.json").read_text())


def breaks(old, new):
    """The ways in which a call that fitted the parameters `old` could fail or change with `new`."""
    now = {name: rest for name, *rest in new}
    found = [f"{n} is now required" for n, _, *default in new if not default and "VAR" not in _]
    found = [text for text in found if text.split()[0] not in {name for name, *_ in old}]
    for place, (name, kind, *default) in enumerate(old):
        if kind.startswith("VAR"):
            found += [f"*{name} is gone"] * all(kind != each[1] for each in new)
        elif name not in now:
            found.append(f"{name} is gone")
        elif kind.startswith("POSITIONAL") and new[place][:2] != [name, kind]:
            found.append(f"{name} has moved")
        elif default and now[name][1:] != default:
            found.append(f"{name} has another default")
    return found


def test_breaks_are_noticed():
    old = surface.parameters(lambda a, b=1, **more: None)
    assert not breaks(old, surface.parameters(lambda a=0, b=1, c=2, **rest: None))
    for changed in (
        lambda a, b=2, **more: None,
        lambda a, c=1, b=1, **more: None,
        lambda a, b=1: None,
        lambda a, **more: None,
        lambda a, b=1, *, c, **more: None,
    ):
        assert breaks(old, surface.parameters(changed))


@pytest.mark.parametrize("path", RELEASED["names"])
def test_names_and_signatures(path):
    old, value = RELEASED["names"][path], surface.find(path)
    package, _, name = path.partition(":")
    if package in surface.PACKAGES:
        assert name in importlib.import_module(f"flexnet.{package}").__all__
    if "parameters" in old:
        assert not breaks(old["parameters"], surface.describe(value)["parameters"])
    for member, parameters in old.get("members", {}).items():
        now = surface.describe_member(value, member)
        assert parameters is None or not breaks(parameters, now), member


def test_a_moved_module_is_the_same_under_both_names():
    from flexnet.data.cloud_files import base as old

    from flexnet.formats.clouds import base as new

    assert old is new and new.__name__ == "flexnet.formats.clouds.base"


def test_commands():
    scripts = importlib.metadata.distribution("flexnet").entry_points
    assert RELEASED["scripts"].items() <= {each.name: each.value for each in scripts}.items()


@pytest.mark.parametrize("line", RELEASED["configs"])
def test_config_keys_and_their_defaults(line):
    assert RELEASED["configs"][line].items() <= surface.composed(line).items()
