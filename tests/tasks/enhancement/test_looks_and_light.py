"""Brightness and exposure, looks from few pairs, LUTs, low light and RAW files."""

import csv
import functools
import itertools
import shutil

import numpy as np
import onnxruntime
import pytest
import skimage
import tifffile
import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback

import flexnet
from benchmarks.photos import graded
from flexnet import ops
from flexnet.data import Image, ImagePairs, read_image, write_image
from flexnet.data.pairs.spec import PhotoSpec
from flexnet.data.pairs.toned import badly_lit
from flexnet.errors import InputError
from flexnet.formats.images import color
from flexnet.models import HDRNet, low_light
from flexnet.models.low_light import LowLightNet
from flexnet.ops.reference.bilateral import apply_look, tone_curve
from flexnet.tasks import Enhancement
from flexnet.tasks.enhancement.color_fit import Photo, fitted_look
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer
from flexnet.tasks.enhancement.scores import psnr
from tests.commands import AWKWARD, PHOTOS, SHORT, metrics, run
from tests.looks import disturbed

pytestmark = pytest.mark.usefixtures("undrawn")

ASTRONAUT = skimage.data.astronaut()[::2, ::2].copy()
COFFEE = skimage.data.coffee()[::3, ::3].copy()


def noisy_net():
    model = LowLightNet(8)
    for weights in (
        model.denoiser.leave.weight,
        model.denoiser.linear.weight,
        model.matrices.weight,
    ):
        weights.data += 0.05 * torch.randn_like(weights)
    return model.eval()


def linear(levels):
    return skimage.color.rgb2xyz(levels)[..., 1]


@pytest.mark.parametrize("make", [disturbed, lambda: disturbed(levels=2), noisy_net])
def test_brightness_and_exposure_on_every_model_and_kind_of_array(make):
    enhancer, dark = PhotoEnhancer(make(), PhotoSpec()), ASTRONAUT // 3
    floats = torch.from_numpy(dark / 255).permute(2, 0, 1)[None].float()
    for pixels, top in [(dark, 255), (dark * np.uint16(257), 65535), (dark / 255, 1), (floats, 1)]:
        for wanted in (0.1, 0.6):
            assert enhancer(pixels, brightness=wanted).mean() / top == pytest.approx(
                wanted, abs=0.004
            )
    plain, changed = (enhancer(dark / 255, exposure=stops) for stops in (0, -1.5))
    np.testing.assert_allclose(linear(changed), linear(plain) * 2**-1.5, atol=2e-4)


@pytest.mark.parametrize("light", [{"exposure": 0.5}, {"exposure": 2}, {"brightness": 0.7}])
def test_more_light_rolls_highlights_off(light):
    enhancer = PhotoEnhancer(HDRNet(), PhotoSpec(), strength=0, **light)
    ramp = np.arange(256, dtype=np.uint8)[None, :, None].repeat(3, 2)
    for found in (enhancer(ramp)[0, :, 0], (255 * enhancer(ramp / 255)[0, :, 0]).round()):
        assert found[230] < 254 and found[255] == 255 and (np.diff(found.astype(int)) >= 0).all()
    if "exposure" in light:  # the shadows get the whole gain
        shadows = ramp[:, :80] / 255
        gained = linear(shadows) * 2 ** light["exposure"]
        np.testing.assert_allclose(linear(enhancer(shadows)), gained, atol=2e-4)


@pytest.mark.parametrize("wanted", [0.01, 0.03, 0.5, 0.95])
def test_any_brightness_is_reached_or_said_to_be_out_of_reach(wanted, caplog):
    enhancer = PhotoEnhancer(HDRNet(), PhotoSpec(), strength=0, brightness=wanted)
    for pixels in (np.ones((8, 8, 3)), np.full((8, 8, 3), 0.5), COFFEE / 260 + 0.01):
        assert enhancer(pixels).mean() == pytest.approx(wanted, abs=0.001)
    assert not caplog.text
    enhancer(np.eye(8)[..., None].repeat(3, 2))
    assert ("pure black" in caplog.text) == (wanted > 1 / 8)
    with pytest.raises(InputError, match="between 0 and 1"):
        enhancer(COFFEE, brightness=torch.tensor([wanted, wanted]))


@pytest.mark.parametrize("make", [disturbed, noisy_net])
@pytest.mark.parametrize("gap", ["alpha", "mask"])
def test_what_cannot_be_seen_has_no_say_in_the_brightness(make, gap):
    enhancer, results = PhotoEnhancer(make(), PhotoSpec(), brightness=0.45), []
    seen = np.indices(COFFEE.shape[:2])[1] < 60
    for hidden in (0, 255):
        data = np.where(seen[..., None], COFFEE // 2, np.uint8(hidden))
        image = Image(data, **{gap: seen if gap == "mask" else np.uint8(255 * seen)})
        enhancer.enhance(image)
        results.append(image.data[seen])
    np.testing.assert_array_equal(*results)
    assert results[0].mean() / 255 == pytest.approx(0.45, abs=0.003)


def test_brightness_is_that_of_srgb_in_any_colour_space():
    profile = color.made_profile(color.SRGB_PRIMARIES, color.D65, 1.0)
    for spec in (PhotoSpec(), PhotoSpec.of_profile(profile)):
        image = Image(color.convert(COFFEE, None, profile), icc_profile=profile)
        PhotoEnhancer(HDRNet(), spec, strength=0, brightness=0.25).enhance(image)
        assert color.convert(image.data, profile, None).mean() / 65535 == pytest.approx(
            0.25, abs=0.003
        )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("brightness=128", "between 0 and 1"),
        ("brightness=target", "is for flexnet-eval"),
        ("exposure=bright", "exposure"),
        ("exposure=1 brightness=0.4", "Pass one"),
    ],
)
def test_wrong_light_is_refused(photo_run, pairs, tmp_path, settings, message):
    paths = f"ckpt={photo_run}", f"input={pairs}/val/input/6.png", f"output={tmp_path}/a.png"
    assert message in run("predict", *paths, *settings.split(), status=1)


def write_pair(folder, name, before, after):
    for side, pixels in {"input": before, "target": after}.items():
        write_image(folder / side / f"{name}.png", Image(pixels))


def test_a_look_from_one_pair_and_its_lut(ffmpeg, tmp_path, monkeypatch):
    # As after a long training, when the grid knows how that one pair was rounded.
    scores = itertools.cycle([57, 60, 62])
    monkeypatch.setattr("flexnet.tasks.enhancement.module.psnr", lambda *_: next(scores))
    write_pair(tmp_path / "pairs", "a", ASTRONAUT, graded(ASTRONAUT))
    run(
        "train",
        *PHOTOS,
        "data.steps_per_epoch=30",
        f"data.root={tmp_path}/pairs",
        f"output_dir={tmp_path}/run",
    )
    enhancer = flexnet.load(tmp_path / "run")
    assert enhancer.model.look.grid_share == 0 and psnr(enhancer(COFFEE), graded(COFFEE)) > 46
    with (tmp_path / "run/history.csv").open() as file:
        losses = [float(row["train/loss"]) for row in csv.DictReader(file) if row["train/loss"]]
    assert losses and min(losses) > 0
    write_image(tmp_path / "coffee.png", Image(COFFEE))
    common = f"ckpt={tmp_path}/run", f"output={tmp_path}/look.cube"
    assert "Pass input=" in run("export", *common, status=1)
    assert "is a clip" in run("export", *common, "input=a.mp4", status=1)
    printed = run("export", *common, f"input={tmp_path}/pairs/input/a.png", "exposure=-0.5")
    assert float(printed.partition("the LUT is ")[2].split()[0]) < 0.3
    ffmpeg("-i coffee.png -vf lut3d=look.cube out.png", cwd=tmp_path)
    errors = read_image(tmp_path / "out.png").data - 1.0 * enhancer(COFFEE, exposure=-0.5)
    assert np.abs(errors).mean() < 1


def test_a_local_edit_keeps_its_grid_and_its_lut_says_so(photo_run, pairs, tmp_path):
    scores = metrics(photo_run)
    assert flexnet.load(photo_run).model.look.grid_share > 0
    assert scores["psnr"] > scores["fit_psnr"] > scores["input_psnr"]
    page = (photo_run / "report.html").read_text()
    assert "A global colour fit" in page and page.count("at full size") == 4
    frame = f"input={pairs}/val/input/6.png"
    assert "is local" in run("export", f"ckpt={photo_run}", f"output={tmp_path}/a.cube", frame)
    assert "does not apply" in run("export", f"ckpt={photo_run}", "output=a.onnx", frame, status=1)


def test_the_fit_follows_each_photo_where_the_edits_do(tmp_path):
    random, sources = np.random.default_rng(0), (ASTRONAUT[::4, ::4], COFFEE[::3, ::3])

    def tinted(photo):
        return (photo * random.uniform(0.4, 1, 3)).astype(np.uint8)

    for number in range(12):
        write_pair(tmp_path, number, tinted(sources[number % 2]), sources[number % 2])
    data = ImagePairs(tmp_path, thumbnail_size=16, sample_size=8)
    task = Enhancement(model=HDRNet(grid_size=4, thumbnail_size=16, color_fit=True), data=data)
    scores = task.evaluate(data.held_out["test"], final=True).scores
    assert scores["psnr"] > scores["fit_psnr"] + 6


def test_a_patch_reads_the_grid_where_it_lies_in_the_photo(tmp_path, monkeypatch):
    monkeypatch.setattr("flexnet.data.pairs.patches._BAND", 40)
    ramps = np.dstack([*np.indices((250, 120)), np.zeros((250, 120))]).astype(np.uint8)
    write_pair(tmp_path, "a", ramps, ramps)
    data = ImagePairs(
        tmp_path, sample_size=24, thumbnail_size=64, patches=True, augment={"turn": True}
    )
    data.prepare()
    batch = data.collate([data.samples[index] for index in range(24)])
    grids = torch.nn.functional.avg_pool2d(batch["thumbnail"], 2).permute(0, 2, 3, 1)
    part = LowLightNet.within(low_light.Plan(grids[None], None), batch["window"]).grids[0]
    expected = torch.nn.functional.avg_pool2d(batch["input"], 4).permute(0, 2, 3, 1)
    assert (part - expected).abs().max() < 2.5 / 255


def test_low_light_learns_to_denoise_and_exports(tmp_path):
    random = np.random.default_rng(0)
    for number in range(6):
        clean = 2 * badly_lit(ASTRONAUT, random)[::2, ::2].clip(max=0.5)
        dark = (
            (30 * clean / (1 - 0.8 * clean) + random.normal(0, 4, clean.shape))
            .clip(0)
            .round()
            .astype(np.uint8)
        )
        write_pair(tmp_path / "pairs", number, dark, skimage.img_as_ubyte(clean))
    short = *SHORT, "data.steps_per_epoch=250", "data.sample_size=32", "task.average_decay=0.8"
    run(
        "train",
        "experiment=low_light",
        *short,
        f"data.root={tmp_path}/pairs",
        f"output_dir={tmp_path}/run",
    )
    scores = metrics(tmp_path / "run")
    assert scores["ssim"] > scores["fit_ssim"] + 0.03 and "untold_psnr" in scores
    assert flexnet.tasks.evaluate(tmp_path / "run").scores["psnr"] == pytest.approx(scores["psnr"])
    run("export", f"ckpt={tmp_path}/run", f"output={tmp_path}/a.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "a.onnx")
    model = flexnet.load(tmp_path / "run")
    for size in [(37, 50), (64, 16)]:
        images = 0.1 * torch.rand(1, 3, *size)
        (out,) = session.run(None, {"input": images.numpy()})
        torch.testing.assert_close(torch.from_numpy(out), model(images), atol=2e-4, rtol=0)
    (out,) = session.run(None, {"input": images.numpy(), "brightness": np.float32([0.6])})
    assert abs(out.mean() - 0.6) < 0.002
    assert np.abs(out - model(images, brightness=0.6).numpy()).max() < 1 / 255


def write_dng(path, linear_srgb):
    mosaic = np.zeros(linear_srgb.shape[:2], np.uint16)
    for (y, x), channel in {(0, 0): 0, (0, 1): 1, (1, 0): 1, (1, 1): 2}.items():
        mosaic[y::2, x::2] = 65535 * linear_srgb[y::2, x::2, channel]
    from_xyz = [
        n for v in skimage.color.colorconv.rgb_from_xyz.ravel() for n in (round(1e4 * v), 10000)
    ]
    tags = [(50706, "B", 4, (1, 4, 0, 0)), (33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    tags += [(50721, "2i", 9, from_xyz), (50728, "2I", 3, [1] * 6), (50778, "H", 1, 21)]
    tags += [(271, "s", 0, "Maker"), (272, "s", 0, "Camera"), (274, "H", 1, 6)]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)


def test_raw_files_are_developed_to_16_bits(photo_run, tmp_path):
    scene = skimage.filters.gaussian(COFFEE[:128], 3, channel_axis=2)
    (tmp_path / "in").mkdir()
    write_dng(
        tmp_path / "in/a.DNG",
        np.where(scene < 0.04045, scene / 12.92, ((scene + 0.055) / 1.055) ** 2.4),
    )
    shutil.copy(AWKWARD / "preview_first.dng", tmp_path / "in/b.dng")
    write_image(tmp_path / "in/b.tif", Image(COFFEE))
    run(
        "predict",
        f"ckpt={photo_run}",
        f"input={tmp_path}/in",
        f"output={tmp_path}/out",
        "strength=0",
    )
    assert sorted(path.name for path in (tmp_path / "out").glob("[!.]*")) == [
        "a.tif",
        "b.dng.tif",
        "b.tif",
    ]
    image = read_image(tmp_path / "out/a.tif")
    assert image.bit_depth == 16 and b"Camera" in image.exif
    assert np.abs(image.pixels - np.rot90(scene, -1)).mean() < 0.01
    assert read_image(tmp_path / "out/b.dng.tif").data.shape == (96, 128, 3)
    (tmp_path / "cut.nef").write_bytes((tmp_path / "in/a.DNG").read_bytes()[:20000])
    with pytest.raises(InputError, match=r"cut\.nef is damaged"):
        read_image(tmp_path / "cut.nef")


def test_the_fit_of_a_local_look_does_not_run_away_on_an_unusual_photo(real_data, monkeypatch):
    photos = []
    for path in sorted(real_data.glob("photos/cc0/*.png")):
        before = read_image(path).data
        sides = before / 255, skimage.exposure.equalize_adapthist(before)
        pixels = (torch.from_numpy(side.reshape(-1, 3)[::113]) for side in sides)
        photos.append(
            Photo(ops.bilateral.thumbnail(torch.from_numpy(before), 64).double(), *pixels)
        )
    known, model = (
        [photo for at, photo in enumerate(photos) if at % 4 != 2],
        HDRNet(color_fit=True).double(),
    )
    model.calibrate(*(torch.stack([photo[side].mean() for photo in known]) for side in (1, 2)))
    # This look's fit is no better than no change, so it is left out.
    assert (fitted_look(known, model.usual_gain).weights == model.look.weights).all()
    monkeypatch.setattr("flexnet.tasks.enhancement.color_fit._LEAST_HELP", -99)
    fit = fitted_look(known, model.usual_gain)
    model.look.weights.copy_(fit.weights), model.exposure.mul_(fit.follows_exposure)

    def worst_loss():
        losses = []
        for thumbnail, before, after in photos[2::4]:
            toned = functools.partial(tone_curve, gain=model.usual_gain(thumbnail[None])[0])
            fitted = apply_look(toned(before)[None, None], model.look(toned(thumbnail)[None]))[0, 0]
            losses.append(
                10
                * (
                    (fitted.clamp(0, 1) - after).square().mean() / (before - after).square().mean()
                ).log10()
            )
        return max(losses)

    assert worst_loss() > 3
    model.look.bounds.copy_(fit.bounds)
    assert worst_loss() < 1


@pytest.mark.parametrize(
    ("limits", "waits"),
    [({"max_epochs": 5}, True), ({"max_epochs": 4}, False), ({"max_steps": 6}, False)],
)
def test_a_long_runs_first_epoch_trains_only_the_shared_tones(tmp_path, limits, waits):
    write_pair(tmp_path, "a", ASTRONAUT, ASTRONAUT // 2 + 30)
    model, begun = HDRNet(grid_size=4, thumbnail_size=32, local_tones=2), []
    parts = model.tones.shared, model.tones.leave.weight, model.matrices.weight
    watch = LambdaCallback(on_train_epoch_end=lambda *_: begun.append([p.any() for p in parts]))
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    data = ImagePairs(root=str(tmp_path), thumbnail_size=32, steps_per_epoch=3)
    trainer = Trainer(accelerator="cpu", limit_val_batches=0, callbacks=watch, **limits, **quiet)
    trainer.fit(Enhancement(model=model), datamodule=data)
    assert begun[:2] == [[True, not waits, not waits], [True] * 3]
