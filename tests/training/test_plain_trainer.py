"""The modules under Lightning's own Trainer, with none of flexnet's callbacks."""

import functools

import numpy as np
import pytest
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torch.utils.data import DataLoader

import flexnet
from flexnet.data import CloudData, ImagePairs, read_cloud
from flexnet.errors import InputError
from flexnet.models import FlexConvNet, HDRNet
from flexnet.tasks import Enhancement, Segmentation

pytestmark = pytest.mark.filterwarnings(
    "ignore::pytorch_lightning.utilities.warnings.PossibleUserWarning"
)


def scan_data(root, **settings):
    return CloudData(root, crop_points=1000, batch_size=2, steps_per_epoch=4, **settings)


def scan_task(root, **settings):
    data = scan_data(root)
    model = FlexConvNet(**data.model_arguments, widths=[16, 16], depths=[1, 1])
    return Segmentation(model=model, data=data, **settings)


def photo_data(root):
    return ImagePairs(root, sample_size=16, thumbnail_size=16, batch_size=2, steps_per_epoch=4)


def photo_task(root, **settings):
    return Enhancement(
        model=HDRNet(grid_size=4, thumbnail_size=16), data=photo_data(root), **settings
    )


def trainer(folder, **settings):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return Trainer(accelerator="cpu", default_root_dir=folder, **quiet, **settings)


@pytest.fixture(params=["scans", "pairs"])
def case(request):
    root = request.getfixturevalue(request.param)
    make = (scan_task, scan_data) if request.param == "scans" else (photo_task, photo_data)
    return [functools.partial(each, root) for each in make]


def test_fit_validate_test_predict_and_load(case, tmp_path):
    task = case[0](lr=0.004)
    key = f"val/{task.primary_metric}"
    saving = ModelCheckpoint(monitor=key, mode="max")
    fitting = trainer(tmp_path, max_epochs=3, callbacks=[saving])
    (before,) = fitting.validate(task, verbose=False)
    fitting.fit(task, datamodule=task.data)
    assert saving.best_model_score > before[key]

    loaded = type(task).load_from_checkpoint(saving.best_model_path)
    assert loaded.settings.lr == 0.004
    other, data = trainer(tmp_path), case[1]()
    assert other.validate(loaded, datamodule=data, verbose=False)[0][key] == saving.best_model_score
    (tested,) = other.test(loaded, datamodule=data, verbose=False)
    expected = flexnet.tasks.evaluate(saving.best_model_path)
    assert tested == pytest.approx({f"test/{k}": v for k, v in expected.scores.items()})
    (answers,) = other.predict(loaded, datamodule=data)
    assert len(answers) == len(expected.files)

    again = trainer(tmp_path, max_steps=1, num_sanity_val_steps=0)
    again.fit(loaded, datamodule=data)
    assert again.global_step == 1 and loaded.data is data


def test_predictions_are_in_the_files_order_of_points(scans, tmp_path):
    task = scan_task(scans)
    trainer(tmp_path, max_epochs=1).fit(task)
    (answers,) = trainer(tmp_path).predict(task)
    cloud = read_cloud(scans / "test/3.ply")
    np.testing.assert_array_equal(
        answers[0].codes, task.predictor()(cloud.xyz, **cloud.fields).codes
    )


def test_early_stopping_with_validation_every_second_epoch(pairs, tmp_path):
    stopping = EarlyStopping("val/psnr", mode="max", patience=1)
    fitting = trainer(tmp_path, max_epochs=20, check_val_every_n_epoch=2, callbacks=[stopping])
    fitting.fit(photo_task(pairs, lr=0))
    assert fitting.current_epoch == 4


def test_a_subclasss_own_optimiser_and_scheduler_set_the_rate(pairs, tmp_path):
    rates = []

    class Stepped(Enhancement):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)]

        def on_before_optimizer_step(self, optimizer):
            rates.append(optimizer.param_groups[0]["lr"])

    task = Stepped(model=HDRNet(grid_size=4, thumbnail_size=16), data=photo_data(pairs), loss="mse")
    trainer(tmp_path, max_epochs=2).fit(task)
    assert rates == [0.1] * 4 + [0.05] * 4


def test_loaders_of_your_own(pairs, tmp_path):
    task = photo_task(pairs)
    samples = [{"input": (x := torch.rand(3, 8, 8)), "target": x.sqrt()} for _ in range(4)]
    loader, fitting = DataLoader(samples, 2), trainer(tmp_path, max_epochs=1)
    fitting.fit(task, loader, loader)
    assert fitting.global_step == 2 and fitting.callback_metrics["val/loss"] > 0
    assert [batch.shape for batch in fitting.predict(task, loader)] == [(2, 3, 8, 8)] * 2


def test_data_with_other_classes_is_refused_for_fitting(scans, tmp_path):
    other = scan_data(scans, classes={"a": [6], "b": [2], "c": [9], "d": [65]})
    with pytest.raises(InputError, match="differs from the model's in its classes"):
        trainer(tmp_path, max_epochs=1).fit(scan_task(scans), datamodule=other)
