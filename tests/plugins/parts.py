"""Parts that a researcher would bring."""

import numpy as np
import torch

from flexnet.data import CloudData
from flexnet.formats import CloudFile

calls = []


class PerPoint(torch.nn.Linear):
    def __init__(self, in_channels, num_classes):
        super().__init__(in_channels, num_classes)

    def forward(self, points, features, offsets):
        return super().forward(features)


def marked(sample, mark):
    calls.append((mark, float(torch.rand(()))))
    return sample


class Scaled(torch.nn.Module):
    """A loss with a weight of its own, which must be trained too."""

    def __init__(self):
        super().__init__()
        self.log_scale = torch.nn.Parameter(torch.zeros(()))

    def forward(self, output, target):
        return (output - target).abs().mean() / self.log_scale.exp() + self.log_scale


class Archive(CloudFile):
    def __init__(self, path):
        super().__init__(path)
        self.fields = list(np.load(path))

    def chunks(self):
        yield dict(np.load(self.path))


class Archives(CloudData):
    def files(self):
        return {split: sorted(self.folder.glob(f"{split}/*.npz")) for split in ("train", "val")}

    def open(self, path):
        return Archive(path)


class OtherLayout(CloudData):
    def files(self):
        return {"train": super().files()["test"], "val": super().files()["val"]}
