"""Runs the examples in the docs, with training cut to a few steps."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from flexnet.data import Cloud, read_image, write_cloud, write_image
from flexnet.formats import table
from flexnet.training.task_table import TASKS
from tests.commands import ROOT, run, street
from tests.objects import yard

PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("datasets/*.md")),
    *sorted(ROOT.glob("flexnet/pretrained/*.md")),
]
pytestmark = pytest.mark.usefixtures("undrawn")
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.S | re.M)


def run_line(line, request):
    line = re.sub(r"^python (train|eval)\.py", r"flexnet-\1", line)
    program, *arguments = shlex.split(line, comments=True)
    if program == "make":
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
    if program == "pdal":
        request.getfixturevalue("pdal")(*arguments)
        assert Path(arguments[2]).stat().st_size > 1000
    if not program.startswith("flexnet-"):
        return
    command = program.removeprefix("flexnet-").replace("eval", "evaluate")
    # What needs the network, a public data set or a window is only composed.
    if (
        command == "download"
        or "datasets/" in line
        or (command == "view" and "output=" not in line)
    ):
        arguments += ["--cfg", "job"]
    elif command == "train" and "--cfg" not in arguments:
        arguments += ["trainer.max_epochs=1", "data.steps_per_epoch=2"]
    run(command, *arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_examples(page, scans, shapes, pairs, tmp_path, monkeypatch, request):
    text, names = page.read_text(), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    if not BLOCK.search(text):
        return
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(table, "_FORMATS", list(table._FORMATS))  # an example registers one
    request.addfinalizer(lambda: (TASKS.pop("colors", None), sys.modules.pop("colors", None)))
    for name, source in {"scans": scans, "pairs": pairs, "photos": pairs / "test/input"}.items():
        shutil.copytree(source, name)
    shutil.copytree(shapes, "shapes")
    site = street(7)
    write_cloud("soundings/1.ply", Cloud(site.xyz, None, {"depth": 9 - site.xyz[:, 2]}))
    write_cloud("plots/1.ply", yard(0))
    site.fields = {"classification": site.label}
    write_cloud("site.laz", site)
    Path("tiles").mkdir()
    shutil.copy("site.laz", "tiles")
    write_image("photo.jpg", read_image("photos/7.png"))
    if "clip.mp4" in text:
        request.getfixturevalue("ffmpeg")("-f lavfi -i testsrc2=size=64x48:duration=0.2 clip.mp4")
    for language, code in BLOCK.findall(text):
        if file := re.match(r"# (mine/\S+)\n(.*)", code, re.S):
            Path(file[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(file[1]).write_text(file[2])
        elif language == "python":
            exec(code, names)
        elif language == "sh":
            for line in filter(None, code.splitlines()):
                run_line(line, request)
