"""The manifest of the models that ship with flexnet. Each has its file and its card here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ReadyModel:
    """Its file holds its inputs and classes. Its card gives its data, scores and failures."""

    file: Path
    card: Path
    adapting: dict[str, Any]  # the settings of `init=NAME`, unless the command gives others


_HERE = Path(__file__).parent
MAP_FILE = _HERE / "airborne_map.safetensors"  # the network of the stage "map"
TREES_FILE = _HERE / "trees.safetensors"  # the network of trees=true
READY = {
    "airborne": ReadyModel(
        file=_HERE / "airborne.safetensors",
        card=_HERE / "airborne.md",
        adapting={
            "trainer.max_epochs": 8,
            "trainer.check_val_every_n_epoch": 8,
            "data.steps_per_epoch": 50,
            "data.crop_points": 9000,
            "data.input_dropout": 0.05,
            "data.augment": {"scale": 0.1, "stretch": 0.1, "slope": 0.0, "thin": 0.2, "jitter": 0},
            "task.class_balance": 0.4,
            "task.lovasz": 0.0,
            "task.lr": 0.001,
            "task.average_decay": 0.95,
        },
    ),
    "low_light": ReadyModel(
        file=_HERE / "low_light.safetensors",
        card=_HERE / "low_light.md",
        adapting={
            "trainer.max_epochs": 6,
            "model.well_exposed": 0.0,  # the pairs say how bright each photo should be
            "data.patches": True,
            "data.sample_size": 48,
            "data.batch_size": 12,
            "data.thumbnail_size": 64,
            "data.steps_per_epoch": 250,
            "task.optimizer": "muon",
            "task.lr": 0.0007,
            "task.weight_decay": 0.1,
            "task.loss": "structure",
        },
    ),
}


def ready_model(name: object) -> ReadyModel | None:
    """The model with this name, unless a model of the user's own has that path."""
    if not isinstance(name, str) or name not in READY:
        return None
    own = Path(name)
    is_run = (own / "checkpoints").is_dir() or (own / "model.safetensors").is_file()
    return None if own.is_file() or is_run else READY[name]
