"""Tells which files are one place, from their outlines."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..formats.clouds.coordinates import CoordinateSystem
from ..formats.clouds.given_crs import is_same_map, vertical_datum
from ..formats.clouds.units import crs_name
from .tiles import Tile

_LENDING_REACH = 10_000  # metres between a file without a CRS and the one whose CRS it takes
_MERIDIAN_REACH = 6  # degrees. So far from its meridian, a local map stretches by 0.5% at most.
_MOST_SHARED = 0.03  # of the smaller one's area, between two tiles that lie side by side


def lenders(tiles: Sequence[Tile]) -> Iterator[tuple[Tile, Tile]]:
    """Each file without a CRS that lies among files with one, and the nearest of those."""
    known = [tile for tile in tiles if tile.outline.crs and tile.outline.is_on_map]
    unknown = [tile for tile in tiles if not tile.outline.crs and tile.outline.points]
    if not (known and unknown):
        return
    middles = np.array([tile.outline.middle[:2] for tile in known])
    units = [tile.outline.system.units for tile in known]
    metres = np.array([u.across * (111_000 if u.kind == "angles" else 1) for u in units])
    for tile in unknown:
        distances = np.hypot(*(middles - tile.outline.middle[:2]).T) * metres
        system, nearest = tile.outline.system, distances.argmin()
        fits = system.is_assumed or np.allclose(system.units[:2], units[nearest][:2], 1e-9, 0)
        if fits and distances[nearest] < _LENDING_REACH:
            yield tile, known[nearest]


def shared_meridians(tiles: Sequence[Tile]) -> Iterator[tuple[Tile, CoordinateSystem]]:
    """The files that must be projected again, to lie on the same local map as those nearby."""
    projected = [tile for tile in tiles if tile.outline.system.meridian is not None]
    shared = -np.inf
    for tile in sorted(projected, key=lambda tile: tile.outline.system.meridian or 0):
        system = tile.outline.system
        assert system.meridian is not None
        if system.meridian > shared + _MERIDIAN_REACH:
            shared = system.meridian
        elif system.meridian != shared:
            yield tile, replace(system, meridian=shared)


def crs_numbers(texts: set[str | None]) -> dict[str | None, int]:
    """The same for texts that describe one map, as different programs word it."""
    numbers: dict[str | None, int] = {None: -1}
    for number, text in enumerate(known := sorted(filter(None, texts))):
        equal = (numbers[other] for other in known[:number] if is_same_map(text, other))
        numbers[text] = next(equal, number)
    return numbers


def check_one_crs(stated: Mapping[Path, str]) -> None:
    """Of the files that have one, and that are to become one raster."""
    numbers = crs_numbers(set(stated.values()))
    maps = {numbers[crs]: (path, crs_name(crs)) for path, crs in stated.items()}
    datums = {name: (path, name) for path, crs in stated.items() if (name := vertical_datum(crs))}
    for what, kinds in (("CRS", list(maps.values())), ("vertical datum", list(datums.values()))):
        if len(kinds) > 1:
            (first, own), (second, other) = kinds[:2]
            raise InputError(
                f"{first} and {second} differ in their {what}: {own} and {other}. One raster "
                "cannot hold both. Transform them to one, or make the products of each by itself."
            )


def _are_stacked(tiles: Sequence[Tile]) -> bool:
    import shapely

    hulls = np.array([shapely.multipoints(tile.outline.rim).convex_hull for tile in tiles])
    tree = shapely.STRtree(hulls)
    for at, hull in enumerate(hulls):
        others = hulls[[other for other in tree.query(hull) if other > at]]
        shared = shapely.area(shapely.intersection(hull, others))
        if (shared > _MOST_SHARED * np.minimum(hull.area, shapely.area(others))).any():
            return True
    return False


def _frames(tiles: Sequence[Tile], forced: bool) -> Iterator[list[Tile]]:
    """Groups of files whose coordinates mean the same."""
    numbers, frames = crs_numbers({tile.outline.crs for tile in tiles}), defaultdict(list)
    for tile in tiles:
        outline, system = tile.outline, tile.outline.system
        is_local = not (forced or outline.crs or outline.is_on_map or system.meridian is not None)
        key = numbers[outline.crs], system.up_axis, system.meridian
        frames[tile.path.parent if is_local else None, key].append(tile)
    for (folder, _), members in frames.items():
        # Rooms, objects and frames each have their own origin, and so lie on top of each other.
        if not (folder and len(members) > 1 and _are_stacked(members)):
            yield members


def _link(tiles: Sequence[Tile], reach: int) -> None:
    holders = defaultdict(list)
    for number, tile in enumerate(tiles):
        for x, y in tile.outline.squares[:, :2].tolist():
            holders[x, y].append(number)
    steps = list(itertools.product(range(-reach, reach + 1), repeat=2))
    for number, tile in enumerate(tiles):
        near = {(x + i, y + j) for x, y in tile.outline.squares[:, :2].tolist() for i, j in steps}
        found = {other for square in near for other in holders.get(square, ())}
        tile.neighbors = [tiles[other] for other in sorted(found - {number})]


def _share_intensity(place: Sequence[Tile]) -> None:
    """Its scale is that of all the place's points, as it would be in one file."""
    for tile in place:
        tile.scales = tile.outline.scales
    lit = [tile for tile in place if "intensity" in tile.scales]
    if len(lit) < 2:
        return
    levels = np.unique([tile.outline.intensities for tile in lit])
    levels = levels[:: 1 + len(levels) // 2000]
    below = sum(
        t.outline.points * np.interp(levels, t.outline.intensities, range(101)) for t in lit
    )
    percents = below / sum(tile.outline.points for tile in lit)
    low, middle, high = np.interp([10, 50, 90], percents, levels).tolist()
    for tile in lit if high > low else ():
        tile.scales = tile.scales | {"intensity": [middle, (high - low) / 2]}


def places_of(tiles: Sequence[Tile], reach: int, adjoin: bool | None) -> list[list[Tile]]:
    """Files are `neighbors` if they share a frame, and have points within `reach` squares.

    `adjoin` is as the setting `survey`.
    """
    candidates = [tile for tile in tiles if tile.outline.may_adjoin and tile.outline.points]
    for frame in _frames(candidates, bool(adjoin)) if adjoin is not False else ():
        _link(frame, reach)
    places, seen = [], set[Tile]()
    for first in tiles:
        place = [] if first in seen else [first]
        seen.add(first)
        for tile in place:  # which grows
            place += [other for other in tile.neighbors if other not in seen]
            seen.update(tile.neighbors)
        if place:
            _share_intensity(place)
            places.append(sorted(place, key=lambda tile: tile.path))
    return places
