"""A class of points: its name, codes, role and colour. A scan model stores a table of them."""

import colorsys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ASPRS_NAMES = {
    **{0: "never classified", 1: "unclassified", 2: "ground", 3: "low vegetation"},
    **{4: "medium vegetation", 5: "high vegetation", 6: "building", 7: "low noise"},
    **{8: "model key point", 9: "water", 10: "rail", 11: "road surface", 12: "overlap"},
    **{13: "wire guard", 14: "wire conductor", 15: "transmission tower", 16: "wire connector"},
    **{17: "bridge deck", 18: "high noise", 19: "overhead structure", 20: "ignored ground"},
    **{21: "snow", 22: "temporal exclusion"},
}

ASPRS_GROUND, ASPRS_OVERLAP = 2, 12
# The roles, by which heights, stages and products find the class that they need.
GROUND = "ground"  # heights are measured from it
LOW_NOISE, HIGH_NOISE = "low noise", "high noise"  # stray points get them
VEGETATION_BY_HEIGHT = "vegetation by height"
WATER, BUILDING, BRIDGE = "water", "building", "bridge deck"

_PALETTE = "f28e2b b07aa1 76b7b2 edc948 ff9da7 17becf 6b4fbb 8c6d31 bcbd22".split()  # noqa: SIM905
_BY_NAME = {"ground": "c2a878", "vegetation": "59a14f", "building": "4e79a7", "facade": "4e79a7"}
_BY_NAME |= {"low vegetation": "a6d96a", "high vegetation": "1a7a3c", "medium vegetation": "59a14f"}
_BY_NAME |= {"other": "f28e2b", "low noise": "e0218a", "high noise": "6b4fbb", "water": "17becf"}
_BY_NAME |= {"wire": "222222", "tower": "d62728", "bridge deck": "8a8a8a"}

# For every class, in the model's order, the codes (in text, also words) that may mean it.
Codes = dict[str, list[Any]]


@dataclass(frozen=True)
class PointClass:
    name: str
    codes: list[Any]  # those that mean it, in scans that come with no label map of their own
    output_code: int
    role: str | None
    color: str  # as rrggbb


def usual_colors(names: Sequence[str]) -> list[str]:
    taken = {_BY_NAME.get(name) for name in names}
    colors, spare = [], (color for color in _PALETTE if color not in taken)
    for number, name in enumerate(names):
        spread = bytes(round(255 * v) for v in colorsys.hsv_to_rgb(number * 0.618 % 1, 0.6, 0.85))
        colors.append(_BY_NAME.get(name) or next(spare, spread.hex()))
    return colors


def class_table(
    codes: Codes,
    output_codes: Sequence[int] | None = None,
    given_roles: Mapping[str, str | None] | None = None,
    two_is_ground: bool = True,
) -> list[PointClass]:
    """Gives new classes their roles and colours.

    Ground is the class of that name; or else, if `two_is_ground`, that of code 2.
    `given_roles` adds others, by the name of their class.
    """
    written = dict(zip(codes, output_codes or [each[0] for each in codes.values()], strict=True))
    grounds = [name for name in codes if name.lower() == GROUND]
    grounds += [name for name in codes if two_is_ground and written[name] == ASPRS_GROUND]
    roles: dict[str, str] = dict.fromkeys(grounds[:1], GROUND)
    roles |= {LOW_NOISE: LOW_NOISE, HIGH_NOISE: HIGH_NOISE}
    roles |= {name: role for name, role in (given_roles or {}).items() if role}
    return [
        PointClass(name, codes[name], written[name], roles.get(name), color)
        for name, color in zip(codes, usual_colors(list(codes)), strict=True)
    ]
