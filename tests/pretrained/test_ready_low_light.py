"""The low-light model that ships, the camera that it learnt from, and adapting it."""

import numpy as np
import onnxruntime
import pytest
import skimage

import flexnet
from benchmarks import low_light as checks
from flexnet.data import Image, read_image, write_image
from flexnet.data.pairs.camera import Camera
from flexnet.store.checkpoint import load_checkpoint
from tests.commands import FAULTS, SHORT, metrics, run

pytestmark = pytest.mark.usefixtures("undrawn")
psnr = skimage.metrics.peak_signal_noise_ratio


def test_the_camera_is_srgb_at_its_plainest_and_undoes_its_own_curve():
    values = np.random.default_rng(0).random((9, 9, 3))
    luminance = Camera(0, 1, 0, 0).light(values) @ [0.212671, 0.715160, 0.072169]
    np.testing.assert_allclose(luminance, skimage.color.rgb2xyz(values)[..., 1], atol=1e-6)
    camera = Camera.drawn(np.random.default_rng(1))
    np.testing.assert_allclose(camera.values(camera.light(values)), values, atol=1e-6)


def test_its_shot_noise_grows_with_the_root_of_the_light():
    camera = Camera(0, 1, 1e-3, 0)
    shots = (
        camera.in_the_dark(np.full((99, 99, 3), x), np.random.default_rng(0)) for x in (0.05, 0.2)
    )
    dim, bright = (camera.light(shot / 255).std((0, 1)).mean() for shot in shots)
    assert bright / dim == pytest.approx(2, rel=0.1)


def test_it_is_small_and_is_what_its_experiment_trains(tmp_path):
    shipped = load_checkpoint("low_light")
    assert shipped.path.stat().st_size < 2e6 and shipped.path.with_suffix(".md").exists()
    for name, pixels in {"a": skimage.data.coins(), "b": skimage.data.gravel()}.items():
        write_image(tmp_path / f"photos/{name}.png", Image(np.dstack([pixels] * 3)))
    settings = "experiment=darkened", *SHORT, "data.pairs=6", f"data.root={tmp_path}/photos"
    assert "has no photo sumac" in run("train", *settings, f"output_dir={tmp_path}/no", status=1)
    run("train", *settings, "data.held_out={val:[a],test:[b]}", f"output_dir={tmp_path}/run")
    assert load_checkpoint(tmp_path / "run").model == shipped.model


def test_it_brightens_real_dark_photos_and_leaves_bright_ones(real_data, tmp_path):
    model, scores = flexnet.load("low_light"), []
    for path in sorted(real_data.glob("lol_native/val/input/*"))[1:8]:
        (target,) = (
            read_image(each).data for each in path.parents[1].glob(f"target/{path.stem}.*")
        )
        scores.append(psnr(target, model(read_image(path).data, brightness=target.mean() / 255)))
    assert np.mean(scores) > 24
    run("predict", "ckpt=low_light", f"input={path}", f"output={tmp_path}/bright.jpg")
    assert 0.35 < read_image(tmp_path / "bright.jpg").data.mean() / 255 < 0.55
    for name in ("city", "dog", "house", "waves"):
        photo = read_image(real_data / f"photos/cc0/{name}.png").data
        assert np.abs(model(photo) - photo.astype(int)).max() <= 1
    for level in (0, 255):
        assert (model(np.full((64, 64, 3), level, np.uint8)) == level).all()


@pytest.mark.parametrize("kind", [*checks.KINDS, "hall"])
def test_it_lifts_the_shade_and_keeps_what_is_lit(kind):
    if kind == "hall":
        scene = checks.hall(read_image(FAULTS / "lit_parts/hall.png").data)
    else:
        photos = skimage.data.chelsea()[:, :300], skimage.data.astronaut()[:300, 100:400]
        scene = checks.lit_scene(kind, *photos, level=0.06)
    result = flexnet.load("low_light")(scene.pixels)
    clipped, lifted = checks.clipped_and_lifted(scene, result)
    assert clipped < 0.1 and lifted > 0.3
    before, after = (each[scene.light > 0.9].mean(1).std() for each in (scene.pixels, result))
    assert after > 0.6 * before  # it is not washed out either


def test_it_leaves_no_halo_blur_or_seam():
    model, deep = flexnet.load("low_light"), read_image(FAULTS / "deep_bits/camera.png").data
    assert checks.halo(model) < 4 and checks.detail_correlation(model(deep), deep) > 0.85
    model.enhance(sphere := read_image(FAULTS / "panorama/sphere.jpg"))
    assert checks.seam(sphere.data) < 4


def test_it_still_denoises_a_noisy_photo_of_16_bits():
    noise = np.random.default_rng(0).normal(0, 80, (128, 128, 3))
    result = flexnet.load("low_light")((600 + noise).astype(np.uint16))
    assert result.std((0, 1)).max() / result.mean() < 0.15 * 80 / 600


def test_a_moving_screen_is_held_in_every_frame(tmp_path):
    for number in range(16):  # in steps too small to be taken for cuts
        frame = np.full((96, 192, 3), 14, np.uint8)
        frame[30:70, 10 + 5 * number :][:, :50] = 140
        write_image(tmp_path / f"in/{number}.png", Image(frame))
    flexnet.load("low_light", sequence=True).predict_files(tmp_path / "in", tmp_path / "out")
    first, last = (read_image(tmp_path / f"out/{n}.png").data.astype(int) for n in (0, 15))
    assert last[50, 110].max() < 215 and np.abs(last[50, 110] - first[50, 35]).max() < 12
    assert np.abs(last[50, 35] - first[50, 160]).max() < 12  # and leaves no trail


def test_its_onnx_file_gives_the_same_and_meets_a_brightness(tmp_path):
    run("export", "ckpt=low_light", f"output={tmp_path}/model.onnx")
    session, model = (
        onnxruntime.InferenceSession(tmp_path / "model.onnx"),
        flexnet.load("low_light"),
    )
    hall = read_image(FAULTS / "lit_parts/hall.png").data
    for photo in (hall[np.arange(900) % 400], hall[145:152, 100:103]):  # of several bands; tiny
        planes = {"input": (photo / np.float32(255)).transpose(2, 0, 1)[None]}
        for brightness in (None, 0.2, 0.65):
            told = {"brightness": np.float32([brightness])} if brightness else {}
            found = 255 * session.run(None, planes | told)[0][0].transpose(1, 2, 0)
            assert np.abs(found - model(photo, brightness=brightness)).max() < 1
            assert not brightness or found.mean() / 255 == pytest.approx(brightness, abs=0.002)


def test_it_is_scored_on_a_folder_of_pairs_as_they_are(tmp_path):
    photo = skimage.data.astronaut()[::4, ::4]
    for side, pixels in {"input": photo // 5, "target": photo}.items():
        write_image(tmp_path / f"pairs/{side}/a.png", Image(pixels.copy()))
    run(
        "evaluate", "ckpt=low_light", f"data.root={tmp_path}/pairs", f"output_dir={tmp_path}/scores"
    )
    result = flexnet.load("low_light")(photo // 5, brightness=photo.mean() / 255)
    assert metrics(tmp_path / "scores")["psnr"] == pytest.approx(psnr(photo, result), abs=0.05)


def test_adapting_learns_how_bright_the_pairs_are(tmp_path):
    photo = skimage.data.astronaut()[::4, ::4]
    for side, pixels in {"input": photo // 2, "target": photo // 4 * 3}.items():
        write_image(tmp_path / f"pairs/{side}/a.png", Image(pixels))
    data = "task=enhancement", "data=image_pairs", f"data.root={tmp_path}/pairs"
    run("train", *data, *SHORT, "init=low_light", f"output_dir={tmp_path}/run")
    assert flexnet.load(tmp_path / "run")(photo // 2).mean() == pytest.approx(
        0.75 * photo.mean(), rel=0.06
    )
    assert metrics(tmp_path / "run")["psnr"] > 22
