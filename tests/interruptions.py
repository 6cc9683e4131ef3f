"""A run that is long enough to be stopped halfway."""

from flexnet.tasks import Segmentation
from tests.commands import SCANS

FOUR_EPOCHS = [*SCANS, "trainer.max_epochs=4", "model.drop_path=0.1", "trainer.log_every_n_steps=1"]


def stop_in_third_epoch(monkeypatch, stop):
    loss = Segmentation.loss

    def stopping(task, batch):
        return stop(loss(task, batch)) if task.global_step == 7 else loss(task, batch)

    monkeypatch.setattr(Segmentation, "loss", stopping)
