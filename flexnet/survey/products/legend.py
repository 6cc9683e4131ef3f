"""What a survey's class codes mean: ASPRS's, or those of the model that labelled it."""

from collections.abc import Sequence

import numpy as np

from ...formats.clouds import classes
from ...formats.clouds.classes import ASPRS_NAMES, PointClass

# The kinds of point that products tell apart.
OTHER, GROUND, WATER, PLANT, BUILDING, BRIDGE, WIRE, NOISE, UNCLASSIFIED = range(9)
_KINDS = dict.fromkeys([0, 1], UNCLASSIFIED) | dict.fromkeys([2, 8, 11], GROUND)
_KINDS |= dict.fromkeys([3, 4, 5], PLANT) | dict.fromkeys([13, 14, 16], WIRE)
_KINDS |= {6: BUILDING, 7: NOISE, 9: WATER, 17: BRIDGE, 18: NOISE}
_CODES_OF_WORDS = {"vegetation": 5, "tree": 5, "building": 6, "roof": 6, "water": 9, "wire": 14}
_CODES_OF_WORDS |= {"bridge": 17, "noise": 7}
_COLORS = {0: "b8b8b8", 1: "9a9a9a", 2: "c9b18a", 3: "b5dd86", 4: "6fb85b", 5: "25793d"}
_COLORS |= {6: "d7352b", 7: "e0218a", 9: "2f7fd8", 14: "f2c200", 15: "222222", 17: "7a5fb0"}
_COLORS |= {8: "c9b18a", 11: "77706a", 18: "e0218a"}


def _usual_code(own: PointClass) -> int | None:
    if own.role == classes.GROUND:
        return 2
    return next((code for word, code in _CODES_OF_WORDS.items() if word in own.name.lower()), None)


class Legend:
    def __init__(self, model_classes: Sequence[PointClass] = ()) -> None:
        is_asprs = any(each.role == classes.VEGETATION_BY_HEIGHT for each in model_classes)
        own = [c for c in model_classes if not (is_asprs and c.output_code in _COLORS)]
        self.names = ASPRS_NAMES | {each.output_code: each.name for each in own}
        usual = {each.output_code: _usual_code(each) for each in own}
        self._own_codes = set(usual)
        self.colors = _COLORS | {
            c.output_code: _COLORS.get(usual[c.output_code] or -1, c.color) for c in own
        }
        kinds = _KINDS | {code: _KINDS.get(alike or -1, OTHER) for code, alike in usual.items()}
        self._kinds = np.array([kinds.get(code, OTHER) for code in range(257)], np.uint8)

    def has_class(self, code: int) -> bool:
        """Whether a user's own model writes it."""
        return code in self._own_codes

    def kinds(self, codes: np.ndarray | Sequence[int]) -> np.ndarray:
        return self._kinds.take(np.asarray(codes, np.int32).view(np.uint32), mode="clip")

    def name(self, code: int) -> str:
        return self.names.get(code, f"class {code}")

    def color(self, code: int) -> str:
        """As rrggbb."""
        return self.colors.get(code) or classes.usual_colors([""] * (code % 9 + 1))[-1]
