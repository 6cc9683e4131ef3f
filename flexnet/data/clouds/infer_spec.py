"""Settles a new model's spec from its training scans: its inputs, voxel size and classes."""

import copy
from collections import Counter
from dataclasses import asdict, replace

import numpy as np

from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile, Traits
from ...formats.clouds.classes import GROUND, LOW_NOISE, PointClass, class_table
from ...store.instantiate import named_part
from ...store.names import ADAPTERS, STAGES
from ...survey.outline import SAMPLE
from . import defaults, labels
from .listing import Listed, Source
from .measures import check_up_axis, shape_of
from .scene import Scene
from .settings import ScanSettings
from .spec import ScanSpec

# What a fine-tuned model takes over from the one that it starts from.
_INHERITED = ["field_scales", "metric", "true_metres", "fixed_grid", "context", "temperature"]
_INHERITED += ["spacings", "extents"]
_WIDEST_OBJECT = 256  # voxels. A network sees less far than that.


def spec_without_classes(
    scans: list[Listed], settings: ScanSettings, earlier: ScanSpec | None
) -> ScanSpec:
    """All that is needed to read the scans. `earlier` is that of a model that is fine-tuned."""
    files, label_fields = [scan.open() for scan in scans], [""] * len(scans)
    if settings.has_classes:
        chosen = None if settings.label_field else defaults.varying_label(files)
        label_fields = [s.source.label_field(f, chosen) for s, f in zip(scans, files, strict=True)]
    elif not (settings.target_fields or settings.instance_field):
        raise InputError(
            "Name the field to learn, with data.label_field=NAME, or several with "
            f"data.targets=[A,B]. {files[0].path} has: {', '.join(files[0].fields)}."
        )
    inputs = _inputs(files, label_fields, settings, earlier)
    size = settings.voxel_size or (earlier and earlier.voxel_size)
    if not size:
        sample = defaults.some(list(zip(scans, files, strict=True)), 5)
        size = defaults.voxel_size([(file, scan.system(file)) for scan, file in sample])
    spec = ScanSpec(float(size), [], label_fields[0] or None, inputs, up_axis=settings.up)
    spec.metric, spec.inputs_optional = True, settings.input_dropout > 0
    spec.targets = settings.target_fields
    spec.no_data = [] if settings.has_classes else list(settings.ignored_values or ())
    inherited = {name: copy.copy(getattr(earlier, name)) for name in _INHERITED if earlier}
    if settings.instance_field:  # on a fixed grid, how a survey is cut changes no object
        spec.instance_field, inherited["fixed_grid"] = settings.instance_field, True
        spec.no_instance = None if settings.no_instance is None else list(settings.no_instance)
    return replace(spec, **inherited)


def _inputs(
    files: list[CloudFile], labels: list[str], settings: ScanSettings, earlier: ScanSpec | None
) -> list[str]:
    asked_for, targets = list(settings.input_kinds or ()), settings.target_fields
    if settings.instance_field:
        defaults.check_inputs(asked_for, files, [settings.instance_field])
        targets = [settings.instance_field]
    if earlier:
        added = [kind for kind in asked_for if kind not in (*earlier.inputs, "returns")]
        added = added if earlier.is_airborne else []  # only the ready model can be given more
        defaults.check_inputs(added, files, labels)
        inputs = [*earlier.inputs, *added]
    elif settings.input_kinds is None:
        usable = defaults.usable_inputs(files, labels)
        inputs = [kind for kind in usable if not defaults.holds_a_target(kind, files, targets)]
    else:
        defaults.check_inputs(inputs := asked_for, files, labels)
    if leaks := [kind for kind in inputs if defaults.holds_a_target(kind, files, targets)]:
        remedy = "Start from a model without that input" if earlier else "Leave it out"
        raise InputError(f"data.inputs: {leaks[0]} would give data.targets away. {remedy}.")
    return inputs


def settle_classes(
    spec: ScanSpec,
    whole: Source,
    sources: list[Source],
    scans: list[Listed],
    scenes: list[Scene],
    earlier: ScanSpec | None,
) -> None:
    """Adds the classes. `whole` is the data module, the only source unless it names others."""
    settings = whole.data.settings
    label_maps = [source.data.settings.label_map for source in sources]
    counts = sum((scene.code_counts for scene in scenes), Counter[int]())
    # ASPRS's meanings hold for the classification alone.
    is_classification = fields.plain(spec.label_field or "") == "classification"
    traits = [scan.open().traits for scan in scans] if is_classification else [Traits()]
    has_asprs_codes, ignored = all(each.has_asprs_codes for each in traits), settings.ignored_codes
    kept: list[PointClass] = []  # of the earlier model
    if earlier and earlier.adapter and not (any(label_maps) or isinstance(settings.classes, list)):
        adapter = named_part(ADAPTERS, earlier.adapter)()
        codes = adapter.adapt(spec, earlier, counts, settings, has_asprs_codes)
        kept = earlier.classes if spec.adapter else []
    else:
        no_class = {each.overlap_code for each in traits} if ignored is None else set()
        counted = Counter({code: n for code, n in counts.items() if code not in no_class})
        words = {code: word for scene in scenes for code, word in scene.store.words.items()}
        codes = labels.settled_classes(
            settings.classes, label_maps, counted, ignored, has_asprs_codes, words
        )
    maps = [source.label_map(codes) for source in (whole, *sources)]
    used = {fields.code_of(c) for each in maps for group in each.codes.values() for c in group}
    seen = spec.seen_codes = sorted(set(counts) - {fields.UNLABELLED})
    if not (2 <= len(codes) <= labels.MAX_CLASSES and used & set(seen)):
        raise InputError(
            f"Training needs 2 to {labels.MAX_CLASSES} classes, with points. The field "
            f"{spec.label_field} in {whole.data.location} has {len(seen)} codes: {seen[:20]}. "
            "Check data.label_field, data.classes and data.ignore."
        )
    written = {each.name: each.output_code for each in kept} | dict(settings.output_codes or {})
    output_codes = labels.output_codes(list(codes), maps, written)
    as_written = {name: [code] for name, code in zip(codes, output_codes, strict=True)}
    codes = maps[0].codes if any(maps[0].codes.values()) else as_written
    roles = {each.name: each.role for each in kept if each.role != GROUND}
    two_is_ground = is_classification or bool(settings.classes or any(label_maps))
    spec.classes = class_table(codes, output_codes, roles, two_is_ground)
    if not kept and {GROUND, LOW_NOISE} <= {each.role for each in spec.classes}:
        spec.stages = {"second_look": asdict(named_part(STAGES, "second_look")())}


def note_measures(spec: ScanSpec, scans: list[Listed], scenes: list[Scene]) -> None:
    """Adds the scans' spacings and extents, and the scale of each input that is a plain field."""
    spacings, extents = list(spec.spacings), list(spec.extents)
    flattest = set()
    for scan, scene in defaults.some(list(zip(scans, scenes, strict=True)), 24):
        if (shape := shape_of(scene.store.sample(SAMPLE)["xyz"], scene.store.points)) is None:
            continue
        if not spec.categories:  # an object is no sheet
            check_up_axis(scene.name, shape, scan.source.data.settings.up, "data.up_axis")
        flattest.add(shape.flattest)
        spacings.append(shape.spacing)
        extents.append(shape.extent)
    spec.is_of_land = flattest == {2} and not spec.categories
    if spacings:
        spec.spacings, spec.extents = ([min(each), max(each)] for each in (spacings, extents))
    for kind in set(spec.inputs) - {*fields.INPUT_KINDS, fields.ECHOES, *spec.field_scales}:
        scales = [scene.store.scales[kind] for scene in scenes if kind in scene.store.scales]
        spec.field_scales[kind] = np.median(scales or [[0, 1]], axis=0).tolist()
    spec.target_scales = [_scale_of_target(spec, at, scenes) for at in range(len(spec.targets))]
    if spec.instance_field:
        spec.object_width = _object_width(spec, scenes)


def _object_width(spec: ScanSpec, scenes: list[Scene]) -> float:
    if not any(scene.store.objects for scene in scenes):
        raise InputError(
            f"No training point has an object in {spec.instance_field}. Check data.instance_field."
        )
    return min(_WIDEST_OBJECT, max(scene.store.object_width for scene in scenes))


def _scale_of_target(spec: ScanSpec, at: int, scenes: list[Scene]) -> list[float]:
    name, parts = spec.targets[at], [part for s in scenes for part in s.store.target_moments[at]]
    if not parts:
        raise InputError(f"data.targets: no training point has a value of {name}.")
    counts, means, variances = np.transpose(parts)
    center = float(np.average(means, weights=counts))
    spread = float(np.average(variances + (means - center) ** 2, weights=counts) ** 0.5) or 1.0
    if (step := float(np.spacing(np.float32(abs(center))))) > spread / 100:
        raise InputError(
            f"data.targets: {name} is about {center:.3g}, where float32 has steps of {step:g}, "
            f"and varies by only {spread:.3g}. Subtract an offset from the field."
        )
    return [center, spread]
