"""Names the columns of a text scan that has no header."""

import numpy as np

from .chunks import AXES


def starts_with_point_numbers(table: np.ndarray) -> bool:
    """As in a surveyor's list of number, easting, northing and height."""
    if table.shape[1] < 4 or len(table) < 3:
        return False
    is_whole = (table[:, :4] == table[:, :4].round()).all(0)
    is_distinct = len(np.unique(table[:, 0])) == len(table)
    counts_up = (np.diff(table[:, 0]) == 1).all() and table[:, 1:3].min() > 1000
    return bool(is_whole[0] and is_distinct and (counts_up or not is_whole[1:3].any()))


def guessed_names(table: np.ndarray, suffix: str) -> list[str]:
    """The columns of a file without a header, from the layouts that tools commonly write."""
    width = table.shape[1]
    names = [*AXES, *(f"column_{number + 1}" for number in range(3, width))]
    if suffix == ".pts" and width in (4, 7):
        names[3:] = ["intensity", "red", "green", "blue"][: width - 3]
        return names
    first = 3
    while first + 3 <= width:
        triple = table[:, first : first + 3]
        whole = np.all((triple == triple.round()) & (triple >= 0) & (triple < 65536))
        if "nx" not in names and np.all(np.abs(np.linalg.norm(triple, axis=1) - 1) < 0.02):
            names[first : first + 3], first = ["nx", "ny", "nz"], first + 3
        elif "red" not in names and _is_color(table, first, bool(whole)):
            names[first : first + 3], first = ["red", "green", "blue"], first + 3
        else:
            first += 1
    return names


def _is_color(table: np.ndarray, first: int, whole: bool) -> bool:
    peaks = table[:, first : first + 3].max(0)
    if not whole:
        return bool(peaks.max() <= 1 and table[:, first : first + 3].min() >= 0)
    if table.shape[1] == 6:
        return bool(peaks.max() < 256 or peaks.min() > 255)
    # Of x y z intensity r g b and x y z r g b label, the colours are the three alike in range.
    following = table[:, first + 1 : first + 4].max(0)
    spread, next_spread = ((p.max() + 1) / (p.min() + 1) for p in (peaks, following))
    return bool(spread < 4 and not (len(following) == 3 and next_spread < spread))
