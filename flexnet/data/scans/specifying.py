"""Settles a new model's spec from its training scans: its inputs, voxel size and classes."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.classes import BRIDGE, BUILDING, WATER, PointClass, class_table
from ...survey.outline import SAMPLE
from . import adapting, defaults, labels
from .listing import Listed, Source
from .scene import Scene
from .settings import ScanSettings
from .shape import check_up_axis, shape_of
from .spec import ScanSpec

log = logging.getLogger(__name__)


def spec_without_classes(
    scans: list[Listed], settings: ScanSettings, earlier: ScanSpec | None
) -> ScanSpec:
    """All that is needed to read the scans. `earlier` is that of a model that is fine-tuned."""
    files, asked_for = [scan.open() for scan in scans], settings.input_kinds
    chosen = None if settings.label_field else defaults.varying_label(files)
    named = [scan.source.label_field(file, chosen) for scan, file in zip(scans, files, strict=True)]
    inputs = earlier.inputs if earlier else asked_for
    if earlier and earlier.has_ready_classes and asked_for:  # the ready model can be given more
        more = [kind for kind in asked_for if kind not in (*earlier.inputs, "returns")]
        defaults.check_inputs(more, files, named)
        inputs = [*earlier.inputs, *more]
    if inputs is None:
        inputs = defaults.usable_inputs(files, named)
    elif not earlier:
        defaults.check_inputs(inputs, files, named)
    size = settings.voxel_size or (earlier and earlier.voxel_size)
    if not size:
        sample = defaults.some(list(zip(scans, files, strict=True)), 5)
        size = defaults.voxel_size([(file, scan.system(file)) for scan, file in sample])
    spec = ScanSpec(float(size), [], named[0], list(inputs), up_axis=settings.up, metric=True)
    spec.inputs_optional = settings.input_dropout > 0
    if earlier:
        spec.field_scales, spec.metric = dict(earlier.field_scales), earlier.metric
        spec.fixed_grid, spec.context = earlier.fixed_grid, earlier.context
        spec.spacings, spec.extents = earlier.spacings, earlier.extents
        spec.temperature = earlier.temperature
    return spec


class Labelling(NamedTuple):
    """What the training scans' label field holds."""

    field: str | None
    counts: Counter[int]
    words: Mapping[int, str]  # the labels that are words, by their codes
    has_asprs_codes: bool
    no_classes: set[int]  # the codes that its format gives another meaning
    two_is_ground: bool  # whatever its class is called


class SettledClasses(NamedTuple):
    classes: list[PointClass]
    ignored: list[int | str]
    is_partly_labelled: bool  # a few patches, from which a ready model is adapted


def settled_classes(
    whole: Source, sources: Sequence[Source], found: Labelling, earlier: ScanSpec | None
) -> SettledClasses:
    """`whole` is the data module itself, which is its only source unless it names others."""
    settings, given = whole.data.settings, [each.data.settings.label_map for each in sources]
    written, is_partly_labelled = dict(settings.output_codes or {}), False
    by_height = whole.data.trains_ready_model
    is_own_scheme = any(given) or isinstance(settings.classes, list)
    if earlier and earlier.has_ready_classes and not is_own_scheme:
        codes, is_partly_labelled = adapting.adapted_classes(
            earlier, found.counts, settings.classes, settings.ignored_codes
        )
        if not (found.has_asprs_codes or settings.classes):
            log.warning(
                "The scans' codes are taken to be ASPRS's. If they are not, pass data.classes."
            )
        if by_height := set(earlier.class_names) <= set(codes):
            written = {each.name: each.output_code for each in earlier.classes} | written
    else:
        ignored = settings.ignored_codes
        counts = Counter({c: n for c, n in found.counts.items() if c not in found.no_classes})
        codes = labels.settled_classes(
            settings.classes,
            given,
            counts if ignored is None else found.counts,
            ignored,
            found.has_asprs_codes,
            found.words,
        )
    maps = [source.label_map(codes) for source in (whole, *sources)]
    used = {fields.code_of(c) for each in maps for group in each.codes.values() for c in group}
    seen = sorted(set(found.counts) - {fields.UNLABELLED})
    if not (2 <= len(codes) <= labels.MAX_CLASSES and used & set(seen)):
        raise InputError(
            f"Training needs 2 to {labels.MAX_CLASSES} classes, with points. The field "
            f"{found.field} in {whole.data.location} has {len(seen)} codes: {seen[:20]}. "
            "Check data.label_field, data.classes and data.ignore."
        )
    output_codes = labels.output_codes(list(codes), maps, written)
    as_written = {name: [code] for name, code in zip(codes, output_codes, strict=True)}
    codes = maps[0].codes if any(maps[0].codes.values()) else as_written
    unused = [found.words.get(code, code) for code in seen if code not in used]
    checked = whole.data.trains_ready_model or bool(earlier and earlier.checks_surfaces)
    checked = checked and by_height and {WATER, BUILDING, BRIDGE} <= set(codes)
    two_is_ground = found.two_is_ground or bool(settings.classes or any(given))
    table = class_table(codes, output_codes, by_height, checked, two_is_ground)
    return SettledClasses(table, unused, is_partly_labelled)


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
