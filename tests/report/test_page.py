"""Opens the report in a real browser."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from flexnet.report.evaluation import Example
from flexnet.report.pictures import curves_picture, example_picture
from tests.commands import metrics, run

NAME = '=1+1, <b>"é"<img src=x onerror=alert(1)> $x^$'
PROBE = """<script>addEventListener("load", () => {
  const slider = document.querySelector(".slider input"), clips = [];
  for (const value of slider ? [20, 80] : []) {
    slider.value = value, slider.dispatchEvent(new Event("input"));
    clips.push(getComputedStyle(document.querySelector(".before")).clipPath);
  }
  document.title = JSON.stringify({clips, text: document.body.innerText,
    widths: [...document.images].map(image => image.naturalWidth),
    fetched: performance.getEntriesByType("resource").length,
    overflows: document.documentElement.scrollWidth > innerWidth});
})</script>"""


def opened(folder):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    page = (folder / "report.html").read_text()
    assert not re.search(r'(src|href)="(?!data:)', page)
    (folder / "probed.html").write_text(page + PROBE)
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
    ]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # Chromium's sandbox does not run as root
    dom = subprocess.check_output(
        [browser, *flags, "--dump-dom", (folder / "probed.html").as_uri()], text=True, timeout=120
    )
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom, re.S)[1]))
    assert (
        NAME in seen["text"]
        and all(seen["widths"])
        and not seen["fetched"]
        and not seen["overflows"]
    )
    return seen


def test_the_scan_report(scan_model, scans, tmp_path):
    (tmp_path / "scans").mkdir()
    shutil.copy(scans / "val/2.ply", tmp_path / f"scans/{NAME}.ply")
    run(
        "evaluate",
        f"ckpt={scan_model}",
        f"data.root={tmp_path}/scans",
        "votes=2",
        f"output_dir={tmp_path}",
    )
    with (tmp_path / "scores.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert row["file"] == f"'{NAME}.ply" and float(row["miou"]) == metrics(tmp_path)["miou"]
    seen = opened(tmp_path)
    assert len(seen["widths"]) == 1
    for text in (
        f"{metrics(tmp_path)['miou']:.1f}",
        "Votes\t2",
        "Split\tall",
        "best.ckpt",
        f"{metrics(tmp_path)['confusion'][0][0]:,}",
    ):
        assert text in seen["text"]


def test_the_photo_report_and_its_slider(photo_model, pairs, tmp_path):
    for side in ("input", "target"):
        (tmp_path / "pairs" / side).mkdir(parents=True)
        shutil.copy(pairs / f"val/{side}/6.png", tmp_path / f"pairs/{side}/{NAME}.png")
    run("evaluate", f"ckpt={photo_model}", f"data.root={tmp_path}/pairs", f"output_dir={tmp_path}")
    seen = opened(tmp_path)
    assert (
        len(seen["widths"]) == 3 + 6 and seen["widths"][1:7] == [100] * 6
    )  # crops, pixel for pixel
    assert "80%" in seen["clips"][0] and "20%" in seen["clips"][1]


def test_a_runs_report_has_its_curves(scan_run):
    assert "The loss and the validation scores" in (scan_run / "report.html").read_text()
    falling, rising = (
        curves_picture({step: {"train/loss": sign * step, "val/miou": 5} for step in range(9)})
        for sign in (-1, 1)
    )
    half = falling.shape[1] // 2
    assert (falling != rising)[:, :half].any(2).mean() > 0.01 and curves_picture({}) is None


def test_an_example_is_drawn_once_for_the_report_and_all_dashboards():
    asked = []

    class Counted(Example):
        def images(self):
            asked.append(self.name)
            return {"picture": np.full((8, 8, 3), 255 * self.score, np.uint8)}

    dark, light = Counted("dark", 0), Counted("light", 1)
    pictures = [example_picture(example) for example in (dark, light, dark)]
    assert asked == ["dark", "light"]
    assert pictures[0].mean() == pictures[2].mean() < pictures[1].mean()
