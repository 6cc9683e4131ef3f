import shutil

import pytest

from tests.commands import run, run_installed


@pytest.fixture
def photos(pairs, tmp_path):
    shutil.copytree(pairs / "train/input", tmp_path / "in/trip [1]")
    return tmp_path / "in"


def names(folder):
    return sorted(
        path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".json"
    )


def test_a_bad_file_is_listed_and_the_rest_are_done(photo_model, photos, tmp_path):
    good = names(photos)
    (photos / "0 broken.jpg").write_bytes(b"\xff\xd8 no photo")
    printed = run(
        "predict", f"ckpt={photo_model}", f"input={photos}", f"output={tmp_path}/out", status=1
    )
    assert "6 written, 0 skipped, 1 failed" in printed and "0 broken.jpg is damaged" in printed
    assert names(tmp_path / "out/trip [1]") == names(tmp_path / "out") == good


def test_a_rerun_does_only_what_is_missing_or_stale(photo_model, photos):
    arguments = f"ckpt={photo_model}", f"input={photos}", f"output={photos}/out"
    run("predict", *arguments)
    (photos / "out/trip [1]/0.png").unlink()
    (edited := photos / "out/trip [1]/1.png").write_bytes(b"edited by hand")
    assert "1 written, 4 skipped, 1 failed" in run("predict", *arguments, status=1)
    assert "5 written, 0 skipped" in run("predict", *arguments, "strength=0.5", status=1)
    assert edited.read_bytes() == b"edited by hand"
    assert "6 written" in run("predict", *arguments, "overwrite=true")


def test_patterns(photo_model, photos, tmp_path):
    run(
        "predict", f"ckpt={photo_model}", f"input={photos}/trip [1]/*.png", f"output={tmp_path}/all"
    )
    run("predict", f"ckpt={photo_model}", f"input={photos}/*/[01].png", f"output={tmp_path}/two")
    assert len(names(tmp_path / "all")) == 6 and names(tmp_path / "two") == [
        "0.png",
        "1.png",
    ]


def test_inputs_and_other_files_are_never_overwritten(photo_model, photos, tmp_path):
    first, second = photos / "trip [1]/0.png", photos / "trip [1]/1.png"
    (tmp_path / "link.png").symlink_to(first)
    before = [path.read_bytes() for path in (first, second)]
    for source, target in [
        (first, first),
        (first, tmp_path / "link.png"),
        (first, first.parent),
        (photos, photos),
    ]:
        arguments = f"ckpt={photo_model}", f"input={source}", f"output={target}", "overwrite=true"
        assert "never overwritten" in run("predict", *arguments, status=1)
    assert "overwrite=true" in run(
        "predict", f"ckpt={photo_model}", f"input={first}", f"output={second}", status=1
    )
    assert [path.read_bytes() for path in (first, second)] == before


def test_the_wrong_kind_of_file(photo_model, scan_model, photos, scans, tmp_path):
    for model, source, target, message in [
        (scan_model, photos, "out", "has no files for this model"),
        (photo_model, scans / "val/2.ply", "out.png", "is not a JPEG"),
        (scan_model, scans / "val/2.ply", "out.obj", "cannot write this format"),
        (scan_model, scans / "absent.ply", "out.ply", "does not exist"),
    ]:
        assert message in run(
            "predict", f"ckpt={model}", f"input={source}", f"output={tmp_path / target}", status=1
        )
    assert "one for enhancement" in run(
        "export", f"ckpt={scan_model}", f"output={tmp_path}/a.cube", status=1
    )
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_ranks_share_the_files(scan_model, scans, tmp_path):
    printed = run_installed(
        "flexnet-predict",
        f"ckpt={scan_model}",
        f"input={scans}/test",
        f"output={tmp_path}",
        "trainer=ddp_cpu",
    )
    assert "Rank 0: 2 written" in printed and "Rank 1: 1 written" in printed
    assert names(tmp_path) == names(scans / "test")


def test_a_folder_with_a_report_is_read_but_for_our_own_pictures(
    photo_model, photo_run, photos, tmp_path
):
    expected = names(photos)
    (photos / "trip [1]/report.html").write_text("Another program's")
    shutil.copytree(photo_run, photos / "run")
    assert any((photos / "run/pictures").glob("*.png"))
    run("predict", f"ckpt={photo_model}", f"input={photos}", f"output={tmp_path}/out")
    assert names(tmp_path / "out") == expected
