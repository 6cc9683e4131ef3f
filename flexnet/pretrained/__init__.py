"""The models that ship with flexnet. Each has a card beside it."""

from pathlib import Path
from typing import Any

# For each model, the schedule by which `init=NAME` adapts it, unless the command sets another.
READY: dict[str, dict[str, Any]] = {
    "airborne": {
        "trainer.max_epochs": 3,
        "trainer.check_val_every_n_epoch": 3,
        "data.steps_per_epoch": 50,
        "data.crop_points": 9000,
        "data.input_dropout": 0.05,
        "data.augment": {"scale": 0.1, "stretch": 0.1, "slope": 0.0, "thin": 0.2, "jitter": 0.0},
        "task.class_balance": 0.0,
        "task.lovasz": 0.0,
        "task.lr": 0.001,
        "task.average_decay": 0.95,
    },
}


def ready_model(name: object) -> Path | None:
    """The file of the model with this name, unless a model of the user's own has that path."""
    if name not in READY:
        return None
    own = Path(str(name))
    is_own = (
        own.is_file() or (own / "checkpoints").is_dir() or (own / "model.safetensors").is_file()
    )
    return None if is_own else Path(__file__).with_name(f"{name}.safetensors")
