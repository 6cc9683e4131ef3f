import http.server
import io
import sys
import threading

import laspy
import numpy as np
import PIL.Image
import pytest
import yaml

from flexnet.data.download import download
from flexnet.errors import InputError
from flexnet.report.clouds import WRONG
from tests.commands import FIXTURES, ROOT, SCANS, run

LABELLED = f"input={FIXTURES}/labelled.ply"


@pytest.mark.parametrize("color", ["prediction", "truth", "error", "confidence", "rgb", "height"])
def test_view_draws_a_png_without_open3d(tmp_path, monkeypatch, color):
    monkeypatch.setitem(sys.modules, "open3d", None)
    run("view", LABELLED, f"color={color}", f"output={tmp_path}/a.png")
    picture = np.asarray(PIL.Image.open(tmp_path / "a.png"))[60:-60]
    assert (picture < 250).any(2).mean() > 0.01
    assert (picture == WRONG).all(2).any() == (color == "error")


def test_view_says_what_to_do(scans, monkeypatch):
    monkeypatch.setitem(sys.modules, "open3d", None)
    monkeypatch.setenv("DISPLAY", ":99")
    assert "pip install open3d" in run("view", LABELLED, status=1)
    monkeypatch.delenv("DISPLAY")
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    assert "add output=view.png" in run("view", LABELLED, status=1)
    assert "flexnet-predict" in run("view", f"input={scans}/val/2.ply", "color=error", status=1)


def test_info_checks_each_backend():
    printed = run("info")
    assert (
        "CPU, baseline" in printed and "agrees with the reference" in printed and "CUDA" in printed
    )


@pytest.fixture
def mirror(real_data):
    entries = yaml.safe_load((ROOT / "configs/dataset/lidarhd.yaml").read_text())["files"]
    files = {
        f"/{entry['path']}": (real_data / "lidarhd" / entry["name"]).read_bytes()
        for entry in entries
    }

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path, b""))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"mirror=http://127.0.0.1:{server.server_port}", files
        server.shutdown()


def test_download_verifies_and_goes_on(mirror, real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (address, files), output = mirror, f"output={tmp_path}"
    third = list(files)[2]
    sound = files.pop(third)
    assert "could not be fetched" in run("download", address, output, status=1)
    files[third] = sound[:-1]
    assert "does not match its checksum" in run("download", address, output, status=1)
    assert len(list((tmp_path / "train").iterdir())) == 2
    files[third] = sound
    run("download", address, output)
    originals = list((real_data / "lidarhd").glob("*/*"))
    assert len(originals) == len(files)
    for path in originals:
        assert (tmp_path / path.parent.name / path.name).read_bytes() == path.read_bytes()


def test_download_joins_and_compresses_the_airborne_files(mirror, real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    address, files = mirror
    dataset = yaml.safe_load((ROOT / "configs/dataset/airborne.yaml").read_text())
    experiment = yaml.safe_load((ROOT / "configs/experiment/airborne.yaml").read_text())
    learnt_from = [
        f"train/{path.name}"
        for name, source in experiment["data"]["sources"].items()
        for pattern in source["splits"]["train"]
        for path in (real_data / source["root"]).glob(pattern)
        if source["root"] == "airborne/train" and name != "summit"  # which has no single address
    ]
    assert sorted(entry["name"] for entry in dataset["files"]) == sorted(learnt_from)
    (entry,) = (each for each in dataset["files"] if "0792" in each["name"])
    scan = laspy.read(real_data / "airborne" / entry["name"])
    for path, half in zip(entry["parts"], (scan[:9000], scan[9000:]), strict=True):
        half.change_scaling(offsets=half.header.mins.round())
        half.write(buffer := io.BytesIO())
        files[f"/{path}"] = buffer.getvalue()
    arguments = dataset | {"files": [entry]}, address.removeprefix("mirror=")
    download(*arguments, tmp_path)
    scan = laspy.read(real_data / "airborne" / entry["name"])
    np.testing.assert_allclose(
        laspy.read(tmp_path / entry["name"]).xyz, scan.xyz, rtol=0, atol=1e-6
    )
    files[f"/{path}"] = b"version https://git-lfs.github.com/spec/v1"
    with pytest.raises(InputError, match="does not match"):
        download(*arguments, tmp_path / "other")
    assert not list((tmp_path / "other/train").iterdir())


@pytest.mark.usefixtures("undrawn")
def test_eval_scores_a_folder_that_the_training_splits_do_not_fit(scans, tmp_path):
    splits = "data.splits={train:'train/*',val:'val/*'}"
    run("train", *SCANS, splits, f"data.root={scans}", f"output_dir={tmp_path}/run")
    printed = run(
        "evaluate",
        f"ckpt={tmp_path}/run/checkpoints/best.ckpt",
        f"data.root={scans}/test",
        f"output_dir={tmp_path}/eval",
    )
    assert "Ignoring them" in printed and "all, 3 files" in printed
