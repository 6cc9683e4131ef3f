"""A linear classifier on the ready model's features: `python -m benchmarks.features`.

It learns Lidar HD's classes from a few points of one tile, and is scored on another.
"""

import numpy as np
import torch

import flexnet
from flexnet.data import read_cloud

from .timing import required_data

CODES = [2, 3, 4, 5, 6]  # ground; low, medium and high vegetation; building


def fitted(vectors: np.ndarray, labels: np.ndarray) -> torch.nn.Module:
    """As in the guide."""
    head = torch.nn.Linear(vectors.shape[1], len(CODES))
    optimizer = torch.optim.AdamW(head.parameters(), lr=0.02, weight_decay=3)
    for _ in range(300):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(
            head(torch.tensor(vectors)), torch.tensor(labels)
        ).backward()
        optimizer.step()
    return head


def main() -> None:
    model, tiles = flexnet.load("airborne"), []
    for path in sorted(required_data().glob("lidarhd/test/*.laz")):
        cloud = read_cloud(path)
        returns = {name: cloud[name] for name in ("return_number", "number_of_returns")}
        is_known = np.isin(cloud["classification"], CODES)
        labels = np.searchsorted(CODES, cloud["classification"][is_known])
        tiles.append((model.features(cloud.xyz, **returns)[is_known], labels))
    (vectors, labels), (others, truth) = tiles
    for count in (5, 20, 100):
        scores = []
        for seed in range(5):
            torch.manual_seed(seed)
            random = np.random.default_rng(seed)
            few = np.concatenate(
                [random.choice(np.flatnonzero(labels == c), count) for c in range(len(CODES))]
            )
            found = fitted(vectors[few], labels[few])(torch.tensor(others)).argmax(1).numpy()
            ious = [
                ((found == c) & (truth == c)).sum() / ((found == c) | (truth == c)).sum()
                for c in range(len(CODES))
            ]
            scores.append([(found == truth).mean(), np.mean(ious), *ious])
        right, mean, *each = (100 * np.mean(scores, 0)).round(1).tolist()
        print(f"{count} points a class: {right}% right, {mean} mIoU, by class {each}")


if __name__ == "__main__":
    main()
