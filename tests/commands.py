"""Runs flexnet's commands on small data, in this process or as a user would."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import skimage
import torch

from flexnet import cli
from flexnet.data import Cloud, Image, write_cloud, write_image
from flexnet.data.clouds.streets import street_scene
from flexnet.data.pairs.toned import badly_lit, lift_shadows
from flexnet.report import clouds as scan_pictures
from flexnet.report import pictures
from flexnet.report.clouds import render_points
from flexnet.report.pictures import drawn

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
AWKWARD = ROOT / "tests/awkward"
FAULTS = ROOT / "tests/faults"
SHORT = ["trainer=cpu", "trainer.max_epochs=1", "data.steps_per_epoch=3"]
SCANS = [
    *SHORT,
    "data=clouds",
    "model=flexconv_small",
    "data.crop_points=1500",
    "data.batch_size=2",
]
PHOTOS = [
    *SHORT,
    "task=enhancement",
    "data=image_pairs",
    "data.thumbnail_size=32",
    "model.grid_size=4",
]
CODES = np.uint8([0, 2, 6, 65, 9, 255])  # for the street's classes: the poles are ignored


def run(command, *arguments, status=0):
    """Returns what the command printed."""
    printed, code = io.StringIO(), 0
    with (
        mock.patch.object(sys, "argv", ["flexnet", *map(str, arguments)]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            getattr(cli, command)()
        except SystemExit as stop:
            code = stop.code
    assert code == status, printed.getvalue()
    return printed.getvalue()


@contextlib.contextmanager
def drawing(is_on):
    """When it is off, a report's figures are put together, but come out blank."""

    def blank(*_):
        return np.full((8, 8, 3), 255, np.uint8)

    with (
        mock.patch.object(pictures, "drawn", drawn if is_on else blank),
        mock.patch.object(scan_pictures, "render_points", render_points if is_on else blank),
    ):
        yield


def installed(command, *arguments):
    return [str(Path(sys.executable).with_name(command)), *map(str, arguments)]


def run_installed(command, *arguments, status=0, **options):
    ended = subprocess.run(
        installed(command, *arguments), capture_output=True, text=True, timeout=240, **options
    )
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended.stdout + ended.stderr


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def last_checkpoint(folder):
    return torch.load(folder / "checkpoints/last.ckpt", weights_only=True)


def street(seed, density=4):
    cloud = street_scene(seed, density)
    return Cloud(cloud.xyz.round(3), cloud.rgb, {"label": CODES[cloud.label]})


def write_scans(root):
    for seed, split in enumerate(["train", "train", "val", "test", "test", "test"]):
        write_cloud(root / split / f"{seed}.ply", street(seed))
    return root


def write_pairs(root):
    random, photo = np.random.default_rng(0), skimage.data.astronaut()[::2, ::2]
    for number, split in enumerate(["train"] * 6 + ["val", "test", "test"]):
        before = badly_lit(photo, random)[:: 2 + number % 2, ::3]
        for side, pixels in (("input", before), ("target", lift_shadows(before))):
            write_image(root / split / side / f"{number}.png", Image(skimage.img_as_ubyte(pixels)))
    return root
