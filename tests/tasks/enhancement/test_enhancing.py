import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import skimage
import torch

from flexnet.data import Image, read_image, write_image
from flexnet.formats.images import color, image
from flexnet.formats.images.image import as_floats
from flexnet.store.checkpoint import load_checkpoint
from flexnet.tasks.enhancement import scores as photo_scores
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer
from flexnet.tasks.enhancement.onnx_export import export_onnx
from tests.commands import PHOTOS, drawing, metrics, run
from tests.looks import write_look

pytestmark = pytest.mark.usefixtures("undrawn")

ONNX_CHECK = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
(source,), (_,) = session.get_inputs(), session.get_outputs()
for path in sys.argv[2:]:
    given, expected = numpy.load(path)
    assert numpy.abs(session.run(None, {source.name: given})[0] - expected).max() < 1e-4, path
assert "flexnet" not in sys.modules
"""


@pytest.fixture
def enhancer(photo_model):
    return PhotoEnhancer.from_checkpoint(load_checkpoint(photo_model))


def test_training_improves_on_the_input(photo_run):
    scores = metrics(photo_run)
    assert (
        scores["psnr"] > scores["input_psnr"] + 8
        and scores["ciede2000"] < scores["input_ciede2000"]
    )


def test_scores_equal_scikit_images_on_whole_photos(monkeypatch):
    monkeypatch.setattr(image, "_BAND_PIXELS", 5000)
    photo = skimage.data.chelsea()
    other = (np.roll(photo, 2, 0).astype(np.uint16) * 200)[..., ::-1].copy()
    a, b = photo / 255, other / 65535
    assert photo_scores.psnr(photo, other) == pytest.approx(
        skimage.metrics.peak_signal_noise_ratio(b, a), 1e-5
    )
    assert photo_scores.ssim(photo, other) == pytest.approx(
        skimage.metrics.structural_similarity(a, b, data_range=1, channel_axis=2), 1e-4
    )
    expected = skimage.color.deltaE_ciede2000(
        skimage.color.rgb2lab(a), skimage.color.rgb2lab(b)
    ).mean()
    assert photo_scores.ciede2000(photo, other) == pytest.approx(expected, 1e-4)
    assert photo_scores.ssim(photo[:2, :3], photo[:2, :3]) == pytest.approx(1)


def test_scoring_what_predict_wrote_gives_evals_psnr(photo_model, photo_run, pairs, tmp_path):
    run("predict", f"ckpt={photo_model}", f"input={pairs}/test/input", f"output={tmp_path}")
    sides = [
        [np.asarray(PIL.Image.open(f / p.name)) for f in (pairs / "test/target", tmp_path)]
        for p in tmp_path.glob("*.png")
    ]
    assert np.mean(
        [skimage.metrics.peak_signal_noise_ratio(*pair) for pair in sides]
    ) == pytest.approx(metrics(photo_run)["psnr"])


def test_strength_blends_and_depth_and_alpha_stay(enhancer, tmp_path):
    data = skimage.data.coffee()[::4, ::4].astype(np.uint16) * 100
    write_image(tmp_path / "in.png", Image(data, data[..., 0].copy()))
    results = []
    for strength in (0, 0.5, 1):
        enhancer.changed(strength=strength).predict_file(tmp_path / "in.png", tmp_path / "out.tif")
        out = read_image(tmp_path / "out.tif")
        np.testing.assert_array_equal(out.alpha, data[..., 0])
        results.append(out.data.astype(int))
    np.testing.assert_array_equal(results[0], data)
    assert np.abs(2 * results[1] - results[0] - results[2]).max() <= 2
    assert len(np.unique(results[2])) > 5000 and results[2].mean() > 1.2 * data.mean()


def test_a_photo_in_another_colour_space_gets_the_same_look(enhancer, real_data):
    wide = read_image(real_data / "formats/images/prophoto16.tiff")
    profile, plain = wide.icc_profile, Image(color.convert(wide.data, wide.icc_profile, None))
    enhancer.enhance(wide)
    enhancer.enhance(plain)
    assert wide.icc_profile == profile
    assert np.abs(as_floats(color.convert(wide.data, profile, None)) - plain.pixels).mean() < 1e-3


def test_every_real_file_is_enhanced_into_its_own_format(photo_model, real_data, tmp_path):
    folder = real_data / "formats/images"
    run("predict", f"ckpt={photo_model}", f"input={folder}", f"output={tmp_path}", "discard=true")
    for path in folder.iterdir():
        before, after = read_image(path), read_image(tmp_path / path.name)
        assert (after.data.shape, after.bit_depth, after.icc_profile) == (
            before.data.shape,
            before.bit_depth,
            before.icc_profile,
        )
        assert bool(after.exif) == bool(before.exif) and not np.array_equal(
            after.data, before.data
        ), path


@drawing(True)
def test_the_training_photos_colour_space_is_stored(pairs, real_data, tmp_path):
    profile = read_image(real_data / "formats/images/display_p3.jpg").icc_profile
    for path in pairs.glob("train/*/*.png"):
        write_image(
            tmp_path / "p3" / path.relative_to(pairs),
            Image(read_image(path).data, icc_profile=profile),
        )
    assert "Display P3" in run(
        "train", *PHOTOS, f"data.root={tmp_path}/p3", f"output_dir={tmp_path}/run"
    )
    assert (
        PhotoEnhancer.from_checkpoint(
            load_checkpoint(tmp_path / "run/checkpoints/best.ckpt")
        ).profile
        == profile
    )


@pytest.mark.parametrize("variant", ["default", "pyramid"])
def test_onnx_runs_without_flexnet_at_any_size(photo_model, tmp_path, variant):
    checkpoint = load_checkpoint(write_look(tmp_path / "look.safetensors", photo_model, variant))
    export_onnx(checkpoint, tmp_path / "model.onnx")
    cases = []
    for size in ((203, 3001), (517, 64), (1, 2)):
        given = torch.rand(1, 3, *size) ** 2
        expected = checkpoint.build_model()(given).detach().clamp(0, 1)
        np.save(path := tmp_path / f"{size[0]}.npy", torch.stack([given, expected]))
        cases.append(path)
    subprocess.run([sys.executable, "-c", ONNX_CHECK, tmp_path / "model.onnx", *cases], check=True)
    assert b"flexnet" not in (tmp_path / "model.onnx").read_bytes()
