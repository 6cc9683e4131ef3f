"""tests/fixtures has a checkpoint of each task, in format 1. They must open in every release."""

import os

import numpy as np
import pytest
import torch

from flexnet.data import read_cloud, read_image
from flexnet.errors import InputError
from flexnet.store.checkpoint import load_checkpoint
from flexnet.store.migrations import FORMAT_VERSION
from tests.commands import FIXTURES, run


def test_format_1_labels_a_scan_as_it_did(tmp_path):
    expected = read_cloud(FIXTURES / "labelled.ply")
    run(
        "predict",
        f"ckpt={FIXTURES}/segmentation_v1.ckpt",
        f"input={FIXTURES}/labelled.ply",
        f"output={tmp_path}",
        "confidence=true",
    )
    found = read_cloud(tmp_path / "labelled.ply")
    np.testing.assert_array_equal(found.prediction, expected.prediction)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-3)


def test_format_1_enhances_a_photo_as_it_did(tmp_path):
    run(
        "predict",
        f"ckpt={FIXTURES}/enhancement_v1.ckpt",
        f"input={FIXTURES}/photo.png",
        f"output={tmp_path}",
    )
    found, expected = read_image(tmp_path / "photo.png"), read_image(FIXTURES / "enhanced.png")
    assert np.abs(found.data.astype(int) - expected.data).max() <= 1


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_newer_foreign_and_damaged_files(scan_model, tmp_path):
    content, path = torch.load(scan_model, weights_only=True), tmp_path / "odd.ckpt"
    for other, message in [
        (content | {"format_version": FORMAT_VERSION + 1}, "newer than this flexnet"),
        ({"state_dict": content["state_dict"]}, "not a flexnet checkpoint"),
        (torch.zeros(3), "not a flexnet checkpoint"),
        (content | {"extra": Payload(tmp_path / "ran")}, "not a flexnet checkpoint"),
        (content | {"format_version": 2, "preprocessing": {}}, "its settings are incomplete"),
        (content | {"weights": {}}, "do not fit its model"),
    ]:
        torch.save(other, path)
        with pytest.raises(InputError, match=f"odd.ckpt.*{message}"):
            load_checkpoint(path).build_model()
    path.write_bytes(scan_model.read_bytes()[:5000])
    with pytest.raises(InputError, match="damaged"):
        load_checkpoint(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("section", ["model", "data"])
@pytest.mark.parametrize("form", ["plain", "through flexnet", "nested", "in a list"])
def test_a_checkpoint_cannot_name_code_to_run(scan_model, tmp_path, section, form):
    content = torch.load(scan_model, weights_only=True)
    call = {
        "_target_": "os.makedirs" if form != "through flexnet" else "flexnet._files.os.makedirs",
        "name": str(tmp_path / "ran"),
    }
    inner = {"nested": call, "in a list": [[call]]}.get(form)
    content[section] = content[section] | {"voxel_size": inner} if inner else call
    torch.save(content, tmp_path / "odd.ckpt")
    assert "trust=true" in run(
        "evaluate", f"ckpt={tmp_path}/odd.ckpt", f"output_dir={tmp_path}/out", status=1
    )
    assert not (tmp_path / "ran").exists()
