"""Takes classified files through the survey engine, and hands each patch to its site."""

import contextlib
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..._files import atomic
from ..._process import thread_limit
from ...batch.ledger import short_hash
from ...batch.overlap import overlapped, workers_for
from ...errors import InputError
from ...formats.clouds import fields
from ...formats.clouds.base import CloudFile
from ...formats.clouds.coordinates import CoordinateSystem, checked_axis, seems_in_degrees
from ...formats.clouds.given_crs import with_crs
from ...formats.clouds.reading import delivered_field, open_cloud
from ...formats.clouds.units import stretch_at
from ..engine import FailurePolicy, Survey, SurveySettings, readers_for
from ..envelopes import doubt_of_metres
from ..places import crs_numbers
from ..records import Reading
from ..regions import Region
from ..tiles import LoadedTiles, Tile
from . import legend
from .crowns import Crowns, crowns_in
from .frame import SQUARE, VOXEL
from .legend import Legend
from .origins import Origin
from .patches import INPUTS, Box, Measures, boxes_of, patch_of
from .settings import ProductSettings
from .site import Site

_REGION_POINTS, _LOADED_SHARE = 4_000_000, 0.2
_PATCHES_SHARE, _PATCH_BYTES = 0.5, 150e6  # of memory_gb; and what measuring one patch takes


def unclassified(path: Path, cause: str) -> InputError:
    source = shlex.quote(f"input={path}")
    return InputError(
        f"{path} {cause}. To classify it and make the products: "
        f"flexnet-predict ckpt=airborne {source} output=classified products=delivery"
    )


class Reader:
    """Reads each file as it was read when it was labelled, unless the `settings` say otherwise."""

    def __init__(
        self, settings: ProductSettings, origins: Mapping[Path, Origin | None], source: Path
    ) -> None:
        self.settings, self.origins, self.source = settings, origins, source
        self.stretches: dict[str, float] = {}

    def open(self, path: Path) -> CloudFile:
        return with_crs(open_cloud(path, self.settings.columns), self.settings.crs)

    def label_of(self, file: CloudFile) -> str:
        if name := fields.find(file.fields, file.traits.prediction_field) or delivered_field(file):
            return name
        raise unclassified(self.source, f"has no classes in {file.path.name}")

    def system_of(self, file: CloudFile) -> CoordinateSystem:
        origin, settings = self.origins[file.path], self.settings
        up_axis = checked_axis(settings.up_axis or (origin.up_axis if origin else "z"))
        system = CoordinateSystem.of(file, settings.units, up_axis, metric=True)
        if (
            origin
            and origin.units
            and not settings.units
            and (system.is_assumed or not (origin.is_edited or file.has_given_crs))
        ):
            system = replace(system, units=origin.units, is_assumed=False)
        if not (crs := system.stretched_crs):
            return system
        # Products stay on the survey's own map, so one scale must serve for all of it.
        if crs not in self.stretches:
            columns = next(file.chunks())
            middle = [np.median(columns[axis]) if len(columns[axis]) else 0 for axis in "xy"]
            self.stretches[crs] = float(f"{stretch_at(crs, *middle):.2g}")
        units = system.units._replace(across=system.units.across / self.stretches[crs])
        return replace(system, units=units, stretched_crs=None)

    def examine(self, tile: Tile) -> CoordinateSystem:
        if tile.outline.system.is_assumed and tile.sample is not None and len(tile.sample):
            if seems_in_degrees(tile.sample):
                raise InputError(
                    f"{tile.path} has no CRS, and seems to be in degrees. Pass units=degrees."
                )
            is_ours = self.origins[tile.path] is not None  # then labelling has looked into it
            tile.outline.doubt = None if is_ours else doubt_of_metres(tile.sample)
        return tile.outline.system

    def crowns_in(self, tiles: Sequence[Tile]) -> Crowns | None:
        return crowns_in([(self.open(tile.path), tile.outline.system) for tile in tiles])

    def survey(self, paths: Sequence[Path], is_one_place: bool, scratch: Path) -> Survey:
        settings = self.settings
        memory = _LOADED_SHARE * settings.memory_gb * 1e9
        loaded = LoadedTiles(self.open, self.label_of, memory, scratch, False)
        surveying = SurveySettings(
            Reading(VOXEL, INPUTS, fixed_grid=True),
            self.system_of,
            self.examine,
            SQUARE / VOXEL,
            _REGION_POINTS,
            True if is_one_place else None,
        )
        readers = readers_for(thread_limit(), settings.memory_gb)
        return Survey(paths, paths, surveying, loaded, FailurePolicy(readers))


def check_classified(survey: Survey, meaning: Legend, source: Path) -> None:
    tiles = [tile for tile in survey.tiles.values() if tile.outline.points]
    if not any(legend.GROUND in meaning.kinds(list(tile.outline.codes)) for tile in tiles):
        raise unclassified(source, "has no ground points, of class 2")
    if raw := [tile.path.name for tile in tiles if set(tile.outline.codes) == {0}]:
        raise unclassified(source, f"has a file that was never classified, {raw[0]}")


def on_one_map(survey: Survey) -> list[list[Tile]]:
    """The files in groups that can each be drawn together, the largest first."""
    places = [place for place in survey.places if any(tile.outline.points for tile in place)]
    numbers = crs_numbers({place[0].outline.crs for place in places})
    groups: list[tuple[object, set[tuple[int, int]], list[Tile]]] = []
    for place in places:
        outline = place[0].outline
        key = numbers[outline.crs], outline.system.units, outline.system.meridian
        squares = {(x, y) for tile in place for x, y in tile.outline.squares[:, :2].tolist()}
        fitting = (
            group for group in groups[-20:] if group[0] == key and group[1].isdisjoint(squares)
        )
        if group := next(fitting, None):
            group[1].update(squares)
            group[2].extend(place)
        else:
            groups.append((key, squares, list(place)))
    return sorted(
        (tiles for *_, tiles in groups), key=lambda tiles: -sum(t.outline.points for t in tiles)
    )


class Progress:
    """What was measured in each finished region, kept in a `folder` until the job is done."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def _path(self, region: Region) -> Path:
        return self.folder / f"{short_hash([region.low.tolist(), region.needed[0].path.name])}.npz"

    def has(self, region: Region) -> bool:
        return self._path(region).exists()

    def load(self, region: Region) -> list[Measures]:
        patches = defaultdict[str, Measures](dict)
        with np.load(self._path(region)) as arrays:
            for key in arrays:
                patches[key.partition(" ")[0]][key.partition(" ")[2]] = arrays[key]
        return list(patches.values())

    def save(self, region: Region, patches: list[Measures]) -> None:
        arrays: Any = {f"{n} {key}": v for n, each in enumerate(patches) for key, v in each.items()}
        with atomic(self._path(region)) as partial, partial.open("wb") as file:
            np.savez(file, **arrays)


def measure(survey: Survey, sites: list[Site], progress: Progress, memory_gb: float) -> None:
    workers = workers_for(thread_limit(), _PATCHES_SHARE * memory_gb * 1e9, _PATCH_BYTES)
    site_of = {tile: site for site in sites for tile in site.tiles}
    numbers = {tile: number for site in sites for number, tile in enumerate(site.tiles)}
    is_long = sum(tile.outline.points for tile in site_of) > _REGION_POINTS

    def steps() -> Iterator[tuple[Region, Box | None]]:
        """Each patch, and after a region's last one, None. So no thread waits at a region's end."""
        for region in survey.regions(list(site_of), skip=progress.has):
            if region.store is not None:
                frame = site_of[region.owners[0]].frame
                yield from ((region, box) for box in boxes_of(region, frame))
            yield region, None

    def measured(step: tuple[Region, Box | None]) -> tuple[Region, Measures | None]:
        (region, box), site = step, site_of[step[0].owners[0]]
        if box is None:
            return region, None
        patch = patch_of(region, box, site.frame, site.meaning, numbers)
        return region, site.measure(patch) if patch else {}

    patches: list[Measures] = []
    with contextlib.closing(overlapped(measured, steps(), workers, 2 * workers)) as results:
        for region, measures in results:
            if measures is not None:
                patches += [measures] if measures else []
                continue
            if region.store is None:
                patches = progress.load(region) if region.points else []
            elif is_long:
                progress.save(region, patches)
            for each in patches:
                site_of[region.owners[0]].take(each)
            survey.release(region)
            patches = []
