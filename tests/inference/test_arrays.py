"""`flexnet.load`, and models called on arrays."""

import subprocess
import sys

import numpy as np
import pytest
import skimage
import torch

import flexnet
from flexnet.data import Image, read_cloud, read_image, write_image
from flexnet.errors import InputError
from tests.commands import SHORT, run, street

pytestmark = pytest.mark.usefixtures("undrawn")


def frozen(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_a_real_tile_gets_the_same_labels_as_arrays_and_as_a_file(real_data, tmp_path):
    settings = (
        "data.steps_per_epoch=25",
        "data.crop_points=2000",
        "model=flexconv_small",
        "logger=csv",
    )
    root, splits = real_data / "lidarhd", "data.splits={train:'train/village*',val:'val/village*'}"
    run(
        "train",
        "experiment=lidarhd",
        *SHORT,
        *settings,
        splits,
        f"data.root={root}",
        f"output_dir={tmp_path}",
    )
    model, tile = (
        flexnet.load(tmp_path, confidence=True, keep=[]),
        root / "test/south_77060_627755.laz",
    )
    model.predict_file(tile, tmp_path / "out.laz")
    cloud, written = read_cloud(tile), read_cloud(tmp_path / "out.laz")
    inputs = {n: frozen(cloud[n]) for n in ("intensity", "return_number", "number_of_returns")}
    found = model(frozen(cloud.xyz), **inputs)
    assert len(set(found.codes)) > 1
    np.testing.assert_array_equal(found.codes, written.classification)
    np.testing.assert_allclose(found.confidence, written.confidence, atol=1e-6)
    assert np.mean(model(cloud.xyz).codes == found.codes) < 0.999  # so the inputs did count


def test_scans_come_in_any_kind_of_array_and_stay_as_they_were(scan_run):
    model, cloud = flexnet.load(scan_run), street(9)
    xyz, rgb = cloud.xyz.copy(), cloud.rgb.copy()
    expected = model(xyz, rgb=rgb).codes
    assert np.array_equal(xyz, cloud.xyz) and np.array_equal(rgb, cloud.rgb)
    assert np.mean(expected == cloud.label) > 0.8
    channels = dict(zip(("Red", "Green", "Blue"), rgb.T, strict=True))
    for found in (
        model(np.asfortranarray(xyz), **channels, gps_time=xyz[:, 0], intensity=None),
        model(xyz.astype(">f8"), color=rgb.tolist()),
        model(torch.from_numpy(xyz).requires_grad_(), rgb=torch.from_numpy(rgb)),
    ):
        np.testing.assert_array_equal(found.codes, expected)
    xyz[3] = np.nan
    found = model(xyz, rgb=rgb)
    assert (found.codes[3], found.confidence[3]) == (-1, 0)
    assert model(xyz[:0], rgb=rgb[:0]).codes.shape == (0,)


def test_mistakes_with_scans_are_named(scan_run, warnings_logged):
    model, cloud = flexnet.load(scan_run), street(9)
    with pytest.raises(InputError, match=r"xyz: expected numbers of shape \(N, 3\)"):
        model(cloud.xyz.T)
    with pytest.raises(InputError, match="rgb: expected shape"):
        model(cloud.xyz, rgb=cloud.rgb[1:])
    with pytest.raises(InputError, match="Did you mean votes"):
        flexnet.load(scan_run, vote=2)
    with pytest.raises(InputError, match="holds no model"):
        flexnet.load(scan_run / "pictures")
    model(cloud.xyz + 6e6, colour=cloud.rgb)
    model(np.float32(cloud.xyz + 6e6), rgb=cloud.rgb)
    assert "has no color" in warnings_logged[0] and "float32" in warnings_logged[1]


@pytest.mark.parametrize("strength", [1, 0.5])
def test_a_photo_is_the_same_as_a_file_and_as_any_array(photo_run, tmp_path, strength):
    model, photo = flexnet.load(photo_run, strength=strength), frozen(skimage.data.chelsea() // 3)
    write_image(tmp_path / "in.png", Image(photo))
    model.predict_files(tmp_path / "in.png", tmp_path / "out.png")
    expected = read_image(tmp_path / "out.png").data
    assert expected.mean() > 1.2 * photo.mean()
    for given, top in [(photo, 255), (photo.astype(">u2") * 257, 65535), (frozen(photo / 255), 1)]:
        result = model(given)
        assert result.dtype == given.dtype and np.abs(result / top * 255 - expected).max() <= 1
    batch = torch.from_numpy(photo / 255).permute(2, 0, 1).expand(2, -1, -1, -1).requires_grad_()
    before, result = batch.clone(), model(batch)
    assert result.dtype == batch.dtype and not result.requires_grad and torch.equal(batch, before)
    assert np.abs(result[1].permute(1, 2, 0).numpy() * 255 - expected).max() <= 1
    np.testing.assert_array_equal(model(photo[::-1]), model(photo[::-1].copy()))
    np.testing.assert_array_equal(photo, skimage.data.chelsea() // 3)


def test_mistakes_with_photos_are_named(photo_run):
    model, photo = flexnet.load(photo_run), skimage.data.chelsea()[:20, :30]
    for wrong in (photo[..., 0], photo.astype(int), torch.from_numpy(photo), photo[:0]):
        with pytest.raises(InputError, match="pixels: expected a NumPy array"):
            model(wrong)
    for wrong in (photo.astype(float), np.full((2, 2, 3), np.nan)):
        with pytest.raises(InputError, match=r"expected floats in 0\.\.1"):
            model(wrong)
    with pytest.raises(InputError, match="read-only"):
        model.enhance_pixels(frozen(photo))


def test_arrays_need_no_format_library_and_no_trainer(scan_run, photo_run):
    script = (
        "import sys, numpy, flexnet\n"
        "flexnet.load(sys.argv[1])(numpy.eye(3))\n"
        "flexnet.load(sys.argv[2])(numpy.ones((4, 4, 3)))\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, scan_run, photo_run], text=True)
    heavy = {"laspy", "PIL", "tifffile", "imagecodecs", "hydra", "pytorch_lightning", "matplotlib"}
    assert "torch" in loaded.split() and not heavy & set(loaded.split())
