"""A third task and a format of its own, from outside the package: which way does a series trend?"""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from flexnet.data import StepData
from flexnet.formats import CloudFile, Format, register_format
from flexnet.report import Evaluation
from flexnet.tasks import Predictor, Task, TaskEntry, register_task


class JsonCloud(CloudFile):
    """A scan as a JSON object of columns."""

    def __init__(self, path):
        super().__init__(path)
        self.columns = {name: np.array(v) for name, v in json.loads(path.read_text()).items()}
        self.fields = list(self.columns)

    def chunks(self):
        yield self.columns

    @classmethod
    def write_new(cls, target, cloud):
        chunks = list(cloud.chunks())
        columns = {name: np.concatenate([c[name] for c in chunks]).tolist() for name in chunks[0]}
        target.write(json.dumps(columns).encode())


def read_series(path):
    return np.loadtxt(path, np.float32)


@dataclass
class SeriesSpec:
    length: int


class Samples(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __getitem__(self, index):
        path = self.paths[index % len(self.paths)]
        return {"series": read_series(path), "rises": np.float32("up" in path.name)}


class SeriesData(StepData):
    task = "trend"

    def prepare(self, earlier=None):
        files = {split: self.to_score({}, split)[1] for split in ("train", "val", "test")}
        self.samples, self.held_out = Samples(files.pop("train")), files
        self.spec = SeriesSpec(len(self.samples[0]["series"]))

    def to_score(self, preprocessing, split):
        return split or "test", sorted((self.folder / (split or "test")).glob("*.series"))

    @property
    def model_arguments(self):
        return {"in_features": self.spec.length}


class Trend(Task):
    name = "trend"

    def loss(self, batch):
        logits = self.model(batch["series"])[:, 0]
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, batch["rises"])


class TrendTeller(Predictor):
    task, spec_type, file_kind = "trend", SeriesSpec, "series"

    def __init__(self, model, spec, words=("down", "up"), resolution=1, workers=1, **settings):
        super().__init__(model, spec, **settings)
        self.words, self.resolution, self.workers = words, resolution, workers

    def __call__(self, series):
        with self.network() as network:
            return self.words[bool(network(torch.as_tensor(series)) > 0)]

    def predict_file(self, source, target):
        Path(target).parent.mkdir(exist_ok=True)
        Path(target).write_text(self(read_series(source)))


def score(teller, paths):
    rows = [{"file": p.name, "hits": 100.0 * (teller(read_series(p)) in p.name)} for p in paths]
    return Evaluation({"hits": float(np.mean([row["hits"] for row in rows]))}, rows)


register_format(Format("JSON cloud", "cloud", (".jcloud",), JsonCloud))
register_format(Format("series", "series", (".series",), read_series))
register_task(TaskEntry("trend", TrendTeller, score, "hits", {"hits": ("Hits, %", ".0f")}))
