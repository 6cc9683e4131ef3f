"""Whether the terrain, the water and what stands on them are plausible."""

from collections.abc import Sequence

import numpy as np

from .. import legend
from ..blunders import SERIOUS
from ..outliers import PIT, SPIKE, outliers_in
from ..review import Place
from ..site import Site
from ..verdict import Check, Finding, Spot, some

_COARSEST = 2  # metres: the largest cells in which mounds are found
_MOST_MISFIT = 0.75  # metres, of water
_BURIED, _MOST_BURIED = 1.0, 0.2  # metres under the terrain; and the share of cells that may be


def mounds(sites: Sequence[Site], places: Sequence[tuple[Place, Site]]) -> Check:
    frame = sites[0].frame
    examined = "The terrain, for places up to 40 m wide that stand out and do not look natural"
    check = Check("Mounds and pits", examined, frame.as_height(SERIOUS))
    if serious := [place for place, _ in places if place.is_serious]:
        what = some(len(serious), "mound or pit stands", "mounds or pits stand")
        tallest = frame.as_height(max(abs(place.height) for place in serious), 1)
        check.findings.append(Finding(f"{what} out from the terrain, by up to {tallest}."))
    if any(s.frame.resolution > max(1.05 * _COARSEST, 4 * s.frame.spacing) for s in sites):
        check.obstacle = (
            "The cells are too coarse to show small mounds and pits. "
            f"To check for those, make a report with resolution={_COARSEST} or finer."
        )
    return check


def _buried(site: Site) -> Finding | None:
    """Plants and roofs under the terrain show that z points down, or that classes are mixed up."""
    standing, buried, spot = 0, 0, None
    for window in site.dtm.windows():
        kinds = site.meaning.kinds(site.surface.low_codes.get(window))
        is_object = np.isin(kinds, (legend.PLANT, legend.BUILDING, legend.UNCLASSIFIED))
        depths = np.where(is_object, site.dtm.get(window) - site.surface.lows.get(window), np.nan)
        standing += int((depths < -_BURIED).sum())
        if (is_buried := depths > _BURIED).any():
            buried, spot = buried + int(is_buried.sum()), Spot(site, *window.centers(is_buried)[0])
    if buried * site.frame.resolution**2 < 100 or buried < _MOST_BURIED * (standing + buried):
        return None
    text = f"Much lies under the terrain, as at {spot}. Check that z points up, and the classes."
    return Finding(text, spot)


def outliers(sites: Sequence[Site]) -> Check:
    found = [(each, site) for site in sites for each in outliers_in(site.surface, site.dtm)]
    findings = list(filter(None, map(_buried, sites)))
    for outlier, site in sorted(found, key=lambda pair: -abs(pair[0].height)):
        spot, size = Spot(site, outlier.x, outlier.y), site.frame.as_height(abs(outlier.height), 0)
        what = (
            f"A point at {spot} lies {size} above"
            if outlier.height > 0
            else f"A ground point at {spot} lies {size} below"
        )
        findings.append(Finding(f"{what} the terrain. Classify it as noise.", spot))
    above, below = (sites[0].frame.as_height(metres, 0) for metres in (SPIKE, PIT))
    examined = "Each cell's highest and lowest point, against those around"
    return Check("Spikes", examined, f"{above}, or {below} for ground", findings)


def water(sites: Sequence[Site]) -> Check:
    bodies = [(body, site) for site in sites for body in site.bodies]
    if not bodies:
        return Check("Water", "The products have none", applies=False)
    examined = f"{some(len(bodies), 'body', 'bodies')} of water, against their returns and banks"
    check = Check("Water", examined, sites[0].frame.as_height(_MOST_MISFIT))
    for body, site in sorted(bodies, key=lambda pair: -pair[0].shape.area):
        if body.misfit > _MOST_MISFIT:
            spot = Spot.within(site, body.shape)
            size = site.frame.as_height(body.misfit, 1)
            text = f"The water at {spot} is {size} from level, or above its banks. It may be land."
            check.findings.append(Finding(text, spot))
    return check
