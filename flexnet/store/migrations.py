"""Brings the content of an earlier format's checkpoint or model file up to the present format."""

from dataclasses import asdict
from typing import Any

from ..formats.clouds.classes import class_table

Content = dict[str, Any]


def _from_1(content: Content) -> None:
    """Format 1 stored neither its split nor whether its data module had a reader of its own."""
    content.update(carved={}, reader=None)


def _from_2(content: Content) -> None:
    """Format 2 kept a scan model's classes in four entries, and told their roles by name."""
    if content["task"] != "segmentation":
        return
    spec = content["preprocessing"]
    spec.pop("class_names", None)
    spec["true_metres"] = spec.get("fixed_grid", False)  # the ready model met no world map
    output_codes, by_height = spec.pop("output_codes", None), spec.pop("asprs", False)
    spec["classes"] = list(map(asdict, class_table(spec["classes"], output_codes, by_height)))


_STEPS = [_from_1, _from_2]
FORMAT_VERSION = len(_STEPS) + 1


def migrate(content: Content) -> None:
    for step in _STEPS[content["format_version"] - 1 :]:
        step(content)
    content["format_version"] = FORMAT_VERSION
