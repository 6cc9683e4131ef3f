"""Generated objects on a map: sheds and houses differ in size alone, and trees in their form."""

import numpy as np

from flexnet.data import Cloud, write_cloud

KINDS = "house", "shed", "tree"
PLACE = np.array([7e5, 6.4e6, 300])
TRAINING = ["trainer=cpu", "task=classification", "trainer.max_epochs=1", "data.batch_size=16"]
TRAINING += ["data.points=128", "data.voxel_size=0.09"]


def generated(kind, seed, count=300):
    random = np.random.default_rng([seed, KINDS.index(kind)])
    if kind == "tree":
        xyz = random.normal(size=(count, 3))
        xyz *= (
            random.uniform(1, 5) * np.array([0.6, 0.6, 1]) / np.hypot.reduce(xyz, axis=1)[:, None]
        )
    else:
        xyz = random.uniform(-1, 1, (count, 3))
        xyz[np.arange(count), random.integers(3, size=count)] = random.choice([-1, 1], count)
        xyz *= (
            np.array([1, 0.6, 0.4]) * random.uniform(0.9, 1.1, 3) * (8 if kind == "house" else 1.5)
        )
    flat = (xyz[:, 0] + 1j * xyz[:, 1]) * np.exp(1j * random.uniform(0, 7))
    return np.column_stack([flat.real, flat.imag, xyz[:, 2]]) + PLACE + random.uniform(0, 500, 3)


def write_shape(path, xyz):
    write_cloud(path, Cloud(xyz, None, {}))


def write_shapes(root, layout="{kind}/{split}/{seed}.ply", counts=(("train", 12), ("test", 5))):
    first = 0
    for split, count in counts:
        for seed in range(first, first := first + count):
            for kind in KINDS:
                path = root / layout.format(kind=kind, split=split, seed=seed)
                write_shape(path, generated(kind, seed, 40 + 30 * seed))
    return root
