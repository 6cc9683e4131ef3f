"""Matches found objects with true ones, from how many points each pair shares."""

from typing import Any

import numpy as np

OUTCOMES = "found", "missed", "split", "merged"
FOUND, MISSED, SPLIT, MERGED = range(4)
_LARGE_PART = 0.2  # of a true object, in a found one that lies mostly within it


def tally(*columns: np.ndarray) -> np.ndarray:
    """(M, len(columns) + 1): the distinct rows of whole numbers, each with how often it comes."""
    keys = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        distinct, places = np.unique(column, return_inverse=True)
        keys = keys * len(distinct) + places
    _, firsts, counts = np.unique(keys, return_index=True, return_counts=True)
    return np.column_stack([*(column[firsts] for column in columns), counts]).astype(np.int64)


def _commonest(objects: np.ndarray, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    votes = np.zeros((objects.max() + 1, classes.max() + 2))
    np.add.at(votes, (objects, classes + 1), counts * (classes >= 0))
    return votes.argmax(1) - 1


class Matching:
    """Of one scan. Its arrays have an entry for each true or found object, after one for none.

    Args:
        rows: (M, 5), of a true id, a found id, a true and a found class, and their points.
    """

    def __init__(self, rows: np.ndarray) -> None:
        rows = np.vstack([[0, 0, -1, -1, 0], rows])
        (self.true_ids, true), (self.found_ids, found) = (
            np.unique(column, return_inverse=True) for column in rows.T[:2]
        )
        counts, width = rows[:, 4], len(self.found_ids)
        self.true_classes = _commonest(true, rows[:, 2], counts)
        self.found_classes = _commonest(found, rows[:, 3], counts)
        true_sizes, found_sizes = np.bincount(true, counts), np.bincount(found, counts)
        # What lies mostly on unlabelled points may be an object that nobody labelled.
        self.counts = np.bincount(found, counts * (true > 0)) > found_sizes / 2
        self.counts[0] = False
        is_pair = (true > 0) & (found > 0)
        pairs, places = np.unique((true * width + found)[is_pair], return_inverse=True)
        shared, (true, found) = np.bincount(places, counts[is_pair]), np.divmod(pairs, width)
        ious = shared / (true_sizes[true] + found_sizes[found] - shared)
        self.best_ious, self.partners = np.zeros(len(true_sizes)), np.zeros(len(true_sizes), int)
        np.maximum.at(self.best_ious, true, ious)
        self.partners[true[ious > 0.5]] = found[ious > 0.5]

        of_true, of_found = shared / true_sizes[true], shared / found_sizes[found]
        parts = np.bincount(true[(of_found > 0.5) & (of_true > _LARGE_PART)], None, len(true_sizes))
        swallowed = np.bincount(found[of_true > 0.5], None, width)
        self.outcomes = np.where(parts > 1, SPLIT, MISSED)
        self.outcomes[true[(of_true > 0.5) & (swallowed[found] > 1)]] = MERGED
        self.outcomes[self.partners > 0] = FOUND

    def sums(self, kind: int | None = None) -> np.ndarray:
        """What `scores_of` takes. They add up over scans. With `kind`, for that class alone."""
        is_true, is_found = self.true_ids > 0, self.counts
        is_match = self.partners > 0
        if kind is not None:
            is_true, is_found = is_true & (self.true_classes == kind), self.found_classes == kind
            is_match, is_found = is_match & is_found[self.partners], is_found & self.counts
        is_match, ious = is_match & is_true, self.best_ious
        totals = is_true.sum(), is_found.sum(), is_match.sum()
        outcomes = np.bincount(self.outcomes[is_true], None, len(OUTCOMES))
        return np.array([*totals, ious[is_match].sum(), ious[is_true].sum(), *outcomes])


def scores_of(sums: np.ndarray) -> dict[str, Any]:
    """None where there is no true object."""
    true, found, matches, matched_ious, best_ious = sums[:5].tolist()
    if not true:
        return dict.fromkeys(["f1", "pq", "mean_iou"])
    mean = (true + found) / 2
    return {"f1": matches / mean, "pq": matched_ious / mean, "mean_iou": best_ious / true}


def counts_of(sums: np.ndarray) -> dict[str, int]:
    outcomes = dict(zip(OUTCOMES, map(int, sums[5:]), strict=True))
    return {"objects": int(sums[0]), "predicted": int(sums[1])} | outcomes
