"""Describes flexnet's public surface as plain data.

`python -m tests.release.surface > tests/release/VERSION/surface.json` records a release's.
"""

import contextlib
import importlib
import importlib.metadata
import inspect
import io
import json
import sys
from pathlib import Path
from unittest import mock

import yaml

import flexnet
from flexnet import cli

PACKAGES = ["ops", "ops.reference", "nn", "models", "data", "tasks", "report", "errors", "cli"]
# What the public signatures take or return, and what a subclass's `open` needs.
HELPERS = [
    "data.cloud_files.base:CloudFile",
    "data.cloud_files.reading:open_cloud",
    "data.cloud_files.text:TextFile",
    "data.pairs.spec:PhotoSpec",
    "data.scans.spec:ScanSpec",
    "data.scans.streets:street_scene",
    "report.evaluation:Evaluation",
    "report.loggers:Dashboard",
    "tasks.base:Task",
    "tasks.enhancement:Enhancement",
    "tasks.enhancing:PhotoEnhancer",
    "tasks.labelling:ScanLabeller",
    "tasks.segmentation:Segmentation",
]
COMMANDS = {"eval": "evaluate"}
CONFIGS = Path(flexnet.__file__).parent.parent / "configs"


def parameters(function):
    """[name, kind, default], with no third entry for a required one."""
    return [
        [p.name, p.kind.name, *([] if p.default is p.empty else [repr(p.default)])]
        for p in inspect.signature(function).parameters.values()
    ]


def members(kind):
    """The public names that flexnet's own classes give `kind`, and each method's parameters."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("flexnet")]
    names = {name for base in own for name in vars(base) if not name.startswith("_")}
    return {name: describe_member(kind, name) for name in sorted(names)}


def describe_member(kind, name):
    member = getattr(kind, "__dataclass_fields__", {}).get(name) or getattr(kind, name)
    return parameters(member) if inspect.isfunction(member) or inspect.ismethod(member) else None


def describe(value):
    if inspect.isclass(value):
        takes = [] if issubclass(value, Exception) else parameters(value)
        return {"parameters": takes, "members": members(value)}
    return {"parameters": parameters(value)} if callable(value) else {}


def find(path):
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(f"flexnet.{module}"), name)


def flattened(config, prefix=""):
    if not isinstance(config, dict) or not config:
        return {prefix[:-1]: config} if prefix else {}
    return {k: v for key in config for k, v in flattened(config[key], f"{prefix}{key}.").items()}


def composed(line):
    """Every key and value that a command line gives."""
    command, *arguments = line.split()
    with (
        mock.patch.object(sys, "argv", ["flexnet", *arguments, "--cfg", "job"]),
        contextlib.redirect_stdout(io.StringIO()) as printed,
    ):
        getattr(cli, COMMANDS.get(command, command))()
    return flattened(yaml.safe_load(printed.getvalue()))


def command_lines():
    groups = ["task", "data", "model", "trainer", "logger", "callbacks", "experiment"]
    choices = [f"train {g}={p.stem}" for g in groups for p in sorted((CONFIGS / g).glob("*.yaml"))]
    return [*sorted(path.stem for path in CONFIGS.glob("*.yaml")), *choices]


def record():
    modules = {name: importlib.import_module(f"flexnet.{name}") for name in PACKAGES}
    paths = [f"{package}:{name}" for package in modules for name in modules[package].__all__]
    scripts = importlib.metadata.distribution("flexnet").entry_points
    return {
        "names": {path: describe(find(path)) for path in [*paths, *HELPERS]},
        "scripts": {script.name: script.value for script in scripts},
        "configs": {line: composed(line) for line in command_lines()},
    }


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in section.items())
        + "\n}"
        for title, section in record().items()
    )
    print("{" + ",\n".join(sections) + "}")
