"""Whether the survey has points, and ground points, everywhere that it should."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import shapely

from ...tiles import Tile
from .. import legend
from ..density import Densities
from ..frame import CELL
from ..shapes import masks_of, parts_of
from ..site import Site
from ..verdict import Check, Finding, Spot
from ..voids import SMALL, Void

_LEAST_HOLE = 100  # square metres
_LEAST_PART, _NEAR, _FAR = 500, 200, 1000  # square metres; metres; metres
_FARTHEST_GROUND = 20  # metres, where there are points but none of the ground
_LAYERED = 0.4  # of a file's ground cells, that other files have too
_THIN, _MOST_THIN = 0.5, 0.05  # of the least density; and the share of the land that may be so


def _area(site: Site, shape: Any) -> float:
    return float(shape.area * site.frame.resolution**2)


def open_voids(site: Site) -> list[Void]:
    """Inside the survey, and left as no-data."""
    return [v for v in site.holes if v.is_inside and _area(site, v.shape) > _LEAST_HOLE]


def _holes(site: Site) -> Iterator[Finding]:
    filled = [void for void in site.gaps if void.is_inside and not void.is_small(site.frame)]
    shapes = [part for void in open_voids(site) + filled for part in site.clipped(void.shape)]
    for shape in sorted(shapes, key=lambda shape: -shape.area):
        if (area := _area(site, shape)) > _LEAST_HOLE:
            spot = Spot.within(site, shape)
            text = f"Inside the survey, no points fell in 1 area of {area:,.0f} m², at {spot}."
            yield Finding(text, spot)


def _breaks(site: Site) -> Iterator[Finding]:
    """A gap that is shorter than the parts beside it is a missing piece, and not another site."""
    resolution = site.frame.resolution
    parts = [part for part in site.parts if _area(site, part) >= _LEAST_PART] or site.parts[:1]
    outlines = shapely.simplify(parts, site.frame.cells(2))
    for number, part in enumerate(outlines[1:], 1):
        nearest = outlines[shapely.distance(part, outlines[:number]).argmin()]
        way = shapely.shortest_line(part, nearest)
        across = 2 * shapely.minimum_bounding_radius([part, nearest])
        length = max(_NEAR, np.sum(across - shapely.area([part, nearest]) / across) * resolution)
        if SMALL < (gap := way.length * resolution) < length:
            spot = Spot(site, *way.centroid.coords[0])
            yield Finding(f"The survey breaks off for {gap:,.0f} m at {spot}.", spot)
    specks = site.parts[len(parts) :]
    _, distances = shapely.STRtree(outlines).query_nearest(
        np.array(specks, object), return_distance=True, all_matches=False
    )
    for speck, away in zip(specks, distances * resolution, strict=True):
        if away > _FAR:
            spot = Spot.within(site, speck)
            yield Finding(f"Stray points at {spot} lie {away / 1000:,.1f} km off the survey.", spot)


def gaps(sites: Sequence[Site]) -> Check:
    found = [each for site in sites for each in _holes(site)]
    found += [each for site in sites if site.boundary is None for each in _breaks(site)]
    examined = "All the land within the survey's outline, for gaps that are not water"
    return Check("Gaps in the points", examined, f"{2 * SMALL} m across", found)


def boundary(sites: Sequence[Site]) -> Check:
    if (site := sites[0]).boundary is None:
        examined = "No boundary was given, so a tile that is missing at the edge cannot show"
        return Check("Boundary", examined, applies=False)
    # The outermost points lie a little inside it, and cells have corners.
    loose = site.frame.cells(2 * site.frame.spacing) + 1
    lacking = site.boundary.difference(shapely.union_all(site.parts))
    lacking = lacking.buffer(-loose, join_style="mitre").buffer(loose, join_style="mitre")
    found = []
    for shape in sorted(parts_of(lacking), key=lambda shape: -shape.area):
        if (area := _area(site, shape)) > _LEAST_HOLE:
            spot = Spot.within(site, shape)
            found.append(
                Finding(f"The survey lacks {area:,.0f} m² of its boundary, at {spot}.", spot)
            )
    examined = f"Its {_area(site, site.boundary) / 1e4:,.2f} ha, for land without points"
    return Check("Boundary", examined, f"{_LEAST_HOLE} m²", found)


def _far_from_ground(site: Site) -> Iterator[tuple[float, Spot]]:
    """Of each large gap that is not a roof's or a deck's: how far its middle is from the ground."""
    step = site.frame.cells(4)
    for shape in site.low_confidence:
        if _area(site, shape) < _FARTHEST_GROUND**2:
            continue
        places = np.concatenate([window.centers(mask) for window, mask in masks_of(shape)])
        places = places[(np.floor(places) % step == 0).all(1)]
        places = places[site.terrain.solid.at(places)]  # gaps without points have their own check
        away = site.terrain.nearest_ground(places)[1]
        places, away = places[away > _FARTHEST_GROUND], away[away > _FARTHEST_GROUND]
        codes = site.surface.top_codes.at(places)
        is_roof = np.isin(site.meaning.kinds(codes), (legend.BUILDING, legend.BRIDGE))
        is_land = (codes >= 0) & ~is_roof
        if is_land.sum() > min(is_roof.sum(), 1000 / (step * site.frame.resolution) ** 2):
            farthest = np.where(is_land, away, 0).argmax()
            yield float(away[farthest]), Spot(site, *places[farthest])


def _files_without_ground(site: Site) -> Iterator[tuple[Tile, Spot]]:
    """Not a layer of roofs or trees, whose ground another file has."""
    for tile in (t for t in site.tiles if not site.share(t, (legend.GROUND, legend.WATER))):
        cells = tile.outline.cells
        others = {tuple(cell) for other in tile.neighbors for cell in other.outline.cells.tolist()}
        is_shared = np.mean([tuple(cell) in others for cell in cells.tolist()]) > _LAYERED
        if is_shared and site.share(tile, (legend.UNCLASSIFIED,)) < 0.5:
            continue
        places = (cells + 0.5) * CELL / site.frame.resolution
        places = places[site.inside(places)]
        is_unknown = site.terrain.spanned.at(places) | ~site.covered.at(places)
        if len(places) and is_unknown.mean() > 0.5:
            yield tile, Spot(site, *places[is_unknown][is_unknown.sum() // 2])


def ground(sites: Sequence[Site], names: Mapping[Tile, str]) -> Check:
    examined = "Each cell's distance from the nearest ground point, but for roofs and water"
    check = Check("Gaps in the ground", examined, f"{_FARTHEST_GROUND} m")
    for site in sites:
        if not site.dtm.tiles:
            check.obstacle = "No ground was found, so there is no terrain to check."
            continue
        for tile, spot in _files_without_ground(site):
            text = f"{names[tile]} has no ground points, so the terrain at {spot} is not known."
            check.findings.append(Finding(text, spot))
        for away, spot in sorted(_far_from_ground(site), key=lambda pair: -pair[0]):
            text = (
                f"At {spot}, the terrain is filled in {away:,.0f} m from the nearest ground point."
            )
            check.findings.append(Finding(text, spot))
    return check


def density(measured: Sequence[tuple[Site, Densities]], least: float | None) -> Check:
    mean = sum(d.pulses for _, d in measured) / max(sum(d.area for _, d in measured), 1e-9)
    examined = f"{mean:,.2f} first returns per m² of land"
    if least is None:
        return Check("Density", f"{examined}. No limit was set", applies=False)
    limit = f"at least {least:g}, and {_THIN * least:g} on {1 - _MOST_THIN:.0%} of the land"
    check = Check("Density", examined, limit)
    if mean < least:
        text = f"The survey has {mean:,.2f} first returns per m², and should have {least:g}."
        check.findings.append(Finding(text))
        return check
    for site, densities in measured:
        thin = densities.squares[densities.squares[:, 2] < _THIN * least]
        if len(thin) > _MOST_THIN * len(densities.squares):
            spot = Spot(site, *thin[thin[:, 2].argmin(), :2])
            share = len(thin) / len(densities.squares)
            text = f"{share:.0%} of the land has under {_THIN * least:g} first returns per m²"
            text += f", as at {spot}."
            check.findings.append(Finding(text, spot))
    return check
