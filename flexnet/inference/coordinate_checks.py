"""Checks a scan's unit and up axis against a model's, and refuses one that would be misread."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.clouds.measures import Shape, check_fit, check_up_axis, shape_of
from ..data.clouds.spec import ScanSpec
from ..errors import InputError
from ..formats.clouds.base import CloudFile
from ..formats.clouds.coordinates import (
    UP_AXES,
    CoordinateSystem,
    UnitsSetting,
    checked_axis,
    seems_in_degrees,
)
from ..survey.envelopes import doubt_of_metres
from ..survey.tiles import Tile
from .up_axis import is_upside_down, up_axis_of

_SOUND_ENOUGH = 20

log = logging.getLogger(__name__)


class CoordinateChecker:
    """For one job. `units` and `up_axis` are the user's settings."""

    def __init__(
        self, spec: ScanSpec, units: UnitsSetting, up_axis: str | None, doubts_metres: bool = True
    ) -> None:
        """Arrays are in metres unless the caller says otherwise, so there is no doubt of them."""
        self.doubts_metres = doubts_metres and spec.is_airborne
        self.spec, self.units, self.up_axis = spec, units, checked_axis(up_axis or spec.up_axis)
        is_of_land = spec.is_airborne or spec.is_of_land
        self.finds_up_axis = up_axis is None and is_of_land and self.up_axis == "z"
        self.is_told_up_axis = up_axis is not None
        self.shapes: dict[Tile, Shape] = {}
        self.sound_files = 0  # in a row

    def system_of(self, file: CloudFile) -> CoordinateSystem:
        spec = self.spec
        return CoordinateSystem.of(file, self.units, self.up_axis, spec.metric, spec.true_metres)

    def _seems_in_another_unit(self, shape: Shape) -> bool:
        """Than the model's. A small or thin tile is unusual too, but not in all these ways."""
        if not self.spec.spacings:
            return False
        (least, most), narrowest = self.spec.spacings, self.spec.extents[0]
        if not self.spec.is_airborne:
            is_larger = shape.spacing > 20 * most and shape.extent > 20 * narrowest
            return is_larger or (shape.spacing < least / 50 and shape.extent < narrowest / 50)
        is_sparse = shape.spacing > 2.5 * most and shape.extent > 1500 and shape.relief > 100
        return is_sparse or shape.tallest > 200 or shape.extent < 1

    def _upright(self, tile: Tile, xyz: np.ndarray) -> str:
        axis = up_axis_of(xyz) if self.finds_up_axis else self.up_axis
        if axis is None:
            raise InputError(
                f"{tile.path} seems to lie on its side, or upside down. Pass up_axis=x, y or z to "
                "say which axis points up. If that one points down, turn the scan first."
            )
        if axis != self.up_axis:
            log.info(f"{tile.path} has {axis} up, and is read so. To change that, pass up_axis=z.")
        return axis

    def examine(self, tile: Tile) -> CoordinateSystem:
        """The system in which to read a file, going by its sample. Raises if that is unclear."""
        system, xyz, name = tile.outline.system, tile.sample, tile.path
        if xyz is None or len(xyz) == 0:
            return system
        self.spec.check_inputs(str(name), tile.outline.scales)
        is_guess = system.is_assumed and not self.spec.categories
        if is_guess and seems_in_degrees(xyz):
            raise InputError(
                f"{name} has no CRS, and its x and y look like longitude and latitude. "
                "Pass units=degrees, or units=[degrees,ft] for heights in feet."
            )
        if (axis := self._upright(tile, xyz)) != system.up_axis:
            system, xyz = replace(system, up_axis=axis), xyz[:, UP_AXES[axis]]
        if shape := shape_of(xyz, tile.outline.points):
            self.shapes[tile] = shape
            if is_guess and self._seems_in_another_unit(shape):
                raise InputError(
                    f"{name} has no CRS, and does not seem to be in the model's unit: it is "
                    f"{shape.extent:,.4g} wide, with points {shape.spacing:.2g} apart. "
                    "Name its unit: pass units=cm, mm, ft, km or m."
                )
        # A survey is misread as a whole, so after many sound files a few will do.
        if self.sound_files < _SOUND_ENOUGH or self.sound_files % _SOUND_ENOUGH == 0:
            tile.outline.doubt = self._doubt(xyz, system, is_guess)
        self.sound_files = 0 if tile.outline.doubt else self.sound_files + 1
        return system

    def _doubt(self, xyz: np.ndarray, system: CoordinateSystem, is_guess: bool) -> str | None:
        if self.finds_up_axis and system.up_axis == "z" and is_upside_down(xyz):
            return (
                "seems to be upside down: the survey's trees and buildings hang below its ground. "
                "Change the sign of z, or pass up_axis=z if it is right as it is."
            )
        return doubt_of_metres(xyz) if is_guess and self.doubts_metres else None

    def report(self, tiles: Sequence[Tile]) -> None:
        """What was assumed about these files, and which are unlike what the model learnt from."""
        assumed = [tile.path for tile in tiles if tile.outline.system.is_assumed]
        if assumed and self.spec.metric:
            which = (
                f"{assumed[0]} and {len(assumed) - 1} more have"
                if assumed[1:]
                else f"{assumed[0]} has"
            )
            log.info(f"{which} no CRS. Metres are assumed. For feet, pass units=ft.")
        for tile in tiles:
            is_largest = all(tile.outline.points >= each.outline.points for each in tile.neighbors)
            if is_largest and (shape := self.shapes.get(tile)):
                is_settled = self.finds_up_axis or self.is_told_up_axis or self.spec.categories
                if is_settled or check_up_axis(str(tile.path), shape, self.up_axis, "up_axis"):
                    check_fit(str(tile.path), shape, self.spec)
