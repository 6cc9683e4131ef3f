"""Brings what an earlier release stored up to the present format, as it is read."""

from dataclasses import asdict
from typing import Any

from ..formats.clouds import classes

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
    roles = {"vegetation": classes.VEGETATION_BY_HEIGHT} if spec.pop("asprs", False) else {}
    table = classes.class_table(spec["classes"], spec.pop("output_codes", None), roles)
    spec["classes"] = list(map(asdict, table))


def _from_3(content: Content) -> None:
    """In format 3, the roles of a scan model's classes implied its stages."""
    if content["task"] == "segmentation":
        spec = content["preprocessing"]
        spec |= _implied_by({each["role"] for each in spec["classes"]})
        spec["is_partly_labelled"] = "teacher.known" in content.get("state_dict", ())


def _implied_by(roles: set[str | None]) -> Content:
    is_airborne = classes.VEGETATION_BY_HEIGHT in roles
    stages: Content = {}
    if {classes.GROUND, classes.LOW_NOISE} <= roles:
        stages["second_look"] = {"depth": 3.0, "repeats": 2, "hides_all_noise": False}
    if classes.BRIDGE in roles:
        # The map replaces checks on water. The check on wires suits only later networks.
        stages |= {"map": {"ground": 0.0}, "surfaces": {"wires": False}}
    if is_airborne:
        stages["vegetation_tiers"] = {"heights": [0.5, 2.0]}
    adapter = "airborne" if is_airborne else None
    return {"stages": stages, "is_airborne": is_airborne, "adapter": adapter}


_STEPS = [_from_1, _from_2, _from_3]
FORMAT_VERSION = len(_STEPS) + 1


def migrate(content: Content) -> None:
    for step in _STEPS[content["format_version"] - 1 :]:
        step(content)
    content["format_version"] = FORMAT_VERSION


def rename_last_layers(weights: dict[str, Any], prefix: str = "") -> None:
    """Up to format 3, a backbone's head was `classify`, and PointNet++ had a `head` before that."""
    if f"{prefix}classify.weight" in weights:
        for old, new in (("head.", "last_mlp."), ("classify.", "head.")):
            for key in [key for key in weights if key.startswith(prefix + old)]:
                weights[prefix + new + key.removeprefix(prefix + old)] = weights.pop(key)


_SETTINGS_3 = "precision overlap votes confidence category units up_axis keep height"
_SETTINGS_3 += " vegetation_heights survey columns"
_SPEC_3 = "voxel_size classes label_field inputs inputs_optional field_scales up_axis categories"
_SPEC_3 += " metric true_metres fixed_grid context temperature is_of_land spacings extents"


def job_as_format_3(settings: Content, spec: Any, model: Any) -> str:
    """A labelling job, in the words that format 3's records of finished work have the hash of."""
    known = settings | {"vegetation_heights": settings["vegetation_heights"] or [0.5, 2.0]}
    known = {name: known[name] for name in _SETTINGS_3.split()}
    fields = ", ".join(f"{name}={getattr(spec, name)!r}" for name in _SPEC_3.split())
    layers = repr(model).replace("(head): PointHead", "(classify): Linear")
    return f"[{known!r}, ScanSpec({fields}), {layers.replace('(last_mlp)', '(head)')}]"
