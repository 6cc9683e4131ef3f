"""Trains both models on generated data: `python -m benchmarks.training DEVICE STEPS`.

It needs no Hydra and no format library, and fails if a model does not learn.
"""

import logging
import sys
import tempfile
import time
import warnings
from typing import Any

import torch
from pytorch_lightning import Trainer

from flexnet.data.clouds.streets import StreetScenes
from flexnet.models import FlexConvNet, HDRNet
from flexnet.tasks import Enhancement, Segmentation
from flexnet.training import hardware
from flexnet.training.callbacks import Progress

from .painted import PaintedPairs


def trained(task: Any, device: str, folder: str) -> None:
    def score() -> float:
        task.to(device)
        return task.evaluate(task.data.held_out["val"], final=False).scores[task.primary_metric]

    before, progress, start = score(), Progress(), time.perf_counter()
    unused: Any = dict.fromkeys(
        ["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False
    )
    Trainer(
        accelerator=device,
        devices=1,
        max_epochs=2,
        limit_val_batches=0,
        callbacks=progress,
        default_root_dir=folder,
        **unused,
    ).fit(task, datamodule=task.data)
    seconds, after = time.perf_counter() - start, score()
    print(
        f"{task.name}: validation {task.primary_metric} from {before:.1f} to {after:.1f} in "
        f"{seconds:.0f} s, at {progress.rate:,.0f} {progress.unit}/s",
        flush=True,
    )
    if not after > before + 1:
        raise SystemExit(f"{task.name} did not learn.")


def main(device: str, steps: int) -> None:
    hardware.set_tf32(hardware.chosen_device(device), "32")
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:

        def data(kind: Any, **settings: Any) -> Any:
            if device == "cuda":
                workers = min(8, hardware.spare_cores({"accelerator": device, "devices": 1}))
                settings = {"batch_size": kind.gpu_batch_size, "num_workers": workers}
            return kind(steps_per_epoch=steps // 2, cache_dir=folder, **settings)

        scans = data(StreetScenes, crop_points=1500)
        network = FlexConvNet(**scans.model_arguments)
        trained(Segmentation(model=network, data=scans, optimizer="muon", lr=0.012), device, folder)
        photos = data(PaintedPairs, sample_size=32, thumbnail_size=64)
        # Without its calibrated exposure, so that all it gains is learnt.
        model = HDRNet(**photos.model_arguments, auto_exposure=False)
        trained(Enhancement(model=model, data=photos), device, folder)


if __name__ == "__main__":
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    main(sys.argv[1], int(sys.argv[2]))
