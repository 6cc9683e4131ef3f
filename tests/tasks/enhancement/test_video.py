"""Clips in and out. FFmpeg's own programs make them, and say what came back."""

import resource
import shutil
import sys

import numpy as np
import pytest
import torch

import flexnet
from flexnet.data import Image, read_image, write_image
from flexnet.data.pairs.spec import PhotoSpec
from flexnet.errors import InputError
from flexnet.models import HDRNet
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer
from flexnet.tasks.enhancement.temporal_smoothing import TemporalSmoother
from tests.clips import PLAIN, SCENE, levels, probed
from tests.commands import run
from tests.looks import disturbed

KEPT = "codec_type width height pix_fmt color_range color_space color_transfer color_primaries"
KEPT += " sample_aspect_ratio side_data_list nb_read_frames"


def times(path):
    frames = probed(path, "-select_streams v -show_frames")
    return [float(frame["best_effort_timestamp_time"]) for frame in frames]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-colorspace bt709 -color_primaries bt709 -color_trc bt709 -vf setsar=4/3"),
        ("a.mov", "-pix_fmt yuv422p10le -colorspace bt2020nc -color_trc arib-std-b67"),
        ("a.mkv", "-pix_fmt yuvj420p -vf select='lt(n,4)+not(mod(n,5))' -vsync vfr -c:a flac"),
        ("a.mp4", "-vf scale=95:63 -pix_fmt yuv444p -color_range tv"),
        ("a.webm", "-deadline realtime"),
    ],
)
def test_everything_but_the_look_is_kept(ffmpeg, clip, tmp_path, name, options):
    source, target = clip(name, options), tmp_path / f"out{name[1:]}"
    if "setsar" in options:
        ffmpeg("-i", source, "-c copy -metadata:s:v rotate=90", source := tmp_path / "turned.mp4")
    PhotoEnhancer(HDRNet(), PhotoSpec(), crf=2).predict_file(source, target)
    for before, after in zip(probed(source), probed(target), strict=True):
        assert {k: after.get(k) for k in KEPT.split()} == {k: before.get(k) for k in KEPT.split()}
    np.testing.assert_allclose(times(target), times(source), atol=1e-3)
    sounds = [ffmpeg("-i", path, "-map a -c copy -f data -") for path in (source, target)]
    assert sounds[0] and sounds[0] == sounds[1]
    errors = levels(ffmpeg, target) - levels(ffmpeg, source)
    assert abs(errors.mean()) < 0.3 and np.abs(errors).mean() < 1.5


# With whole chroma, since halving it would change the result.
@pytest.mark.parametrize(
    "options", ["-colorspace bt709 -pix_fmt yuv444p", "-c:v png", "-c:v mjpeg -pix_fmt yuvj444p"]
)
def test_frames_get_the_look_that_photos_get(ffmpeg, clip, tmp_path, options):
    source = clip("a.avi" if "mjpeg" in options else "a.mov", options)
    enhancer = PhotoEnhancer(disturbed(), PhotoSpec(), exposure=-0.5, smoothing=0, crf=1)
    assert enhancer.predict_file(source, tmp_path / "out.mkv") == 21
    for name, path in {"before": source, "after": tmp_path / "out.mkv"}.items():
        exact = "-sws_flags neighbor+accurate_rnd+full_chroma_int -pix_fmt rgb24"
        ffmpeg("-i", path, "-frames:v 1", exact, tmp_path / f"{name}.png")
    before, after = (read_image(tmp_path / f"{name}.png").data for name in ("before", "after"))
    assert (
        np.abs(after - 1.0 * enhancer(before)).mean() < 2 < np.abs(after - 1.0 * before).mean() / 4
    )


def test_mistakes_leave_nothing_behind(clip, photo_run, tmp_path):
    enhancer, source = flexnet.load(photo_run), clip("a.mp4", "-movflags faststart")
    for whole in (source, clip("b.mkv", "-g 3")):
        cut = whole.with_stem("cut")
        cut.write_bytes(whole.read_bytes()[: whole.stat().st_size // 2])
        with pytest.raises(InputError, match=r"cut\.m.. is damaged"):
            enhancer.predict_file(cut, tmp_path / "out.mkv")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile a.mp4\n")
    for given, name, settings, message in [
        (tmp_path / "list.mp4", "out.mp4", {}, "no video"),
        (source, "out.webm", {}, "cannot hold the aac sound"),
        (source, "out.jpg", {}, "must end in"),
        (source, "a.mp4", {}, "never overwritten"),
        (source, "out.mp4", {"codec": "x266"}, "no encoder"),
        (source, "out.mp4", {"codec": "aac"}, "not for video"),
        (source, "out.avi", {"codec": "h263"}, "does not start"),
        (source, "out.mp4", {"preset": "quick"}, "preset"),
    ]:
        with pytest.raises(InputError, match=message):
            enhancer.changed(**settings).predict_file(given, tmp_path / name)
    assert not [*tmp_path.glob("out*"), *tmp_path.glob(".*")]


@pytest.mark.parametrize("sound", ["aac", "ac3", "mp3", "pcm_bluray", "pcm_s16le", "flac"])
def test_a_transport_stream_has_its_sound_or_is_refused(clip, tmp_path, sound):
    source = clip("a.m2ts" if "blu" in sound else "a.mkv", f"-c:a {sound} -ar 48000")
    if sound in ("pcm_s16le", "flac"):
        with pytest.raises(InputError, match=f"cannot hold the {sound} sound"):
            PLAIN.predict_file(source, tmp_path / "out.mts")
        return
    for name in ("out.mts", "out.m2ts"):
        PLAIN.predict_file(source, tmp_path / name)
        assert [track["codec_name"] for track in probed(tmp_path / name)] == [
            probed(source)[0]["codec_name"],
            sound,
        ]


@pytest.mark.parametrize("options", ["", "-vf select='lt(n,9)+not(mod(n,4))' -vsync vfr"])
@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_an_avi_keeps_the_rate_and_the_times(clip, tmp_path, name, options):
    PLAIN.predict_file(source := clip(name, f"{options} -an"), target := tmp_path / "out.avi")
    assert probed(target)[0]["avg_frame_rate"] == "30000/1001"
    np.testing.assert_allclose(times(target), times(source), atol=1e-3)


def test_an_avi_that_ends_between_two_frames_is_refused(ffmpeg, tmp_path):
    ffmpeg("-f lavfi -i testsrc2=size=96x64:duration=4", source := tmp_path / "a.avi")
    end = int(probed(source, "-show_packets")[50]["pos"]) - 8  # before its chunk's header
    source.write_bytes(source.read_bytes()[:end])
    with pytest.raises(InputError, match=r"ends after 2\.0 of 4\.0 s"):
        PLAIN.predict_file(source, tmp_path / "out.mp4")


def test_sound_that_was_trimmed_off_stays_off(ffmpeg, clip, tmp_path):
    ffmpeg("-ss 0.5 -i", clip("a.mp4"), "-c copy", source := tmp_path / "trimmed.mp4")
    PLAIN.predict_file(source, tmp_path / "out.mkv")
    assert len(times(tmp_path / "out.mkv")) == len(times(source))
    assert times(tmp_path / "out.mkv")[0] < 0.15


def test_a_missing_extra_is_named(clip, photo_run, tmp_path, monkeypatch):
    source = clip("a.mp4")
    shutil.copy(source, tmp_path / "b.nef"), write_image(tmp_path / "c.png", Image(SCENE))
    for library in ("av", "rawpy"):
        monkeypatch.setitem(sys.modules, library, None)
    common = f"ckpt={photo_run}", f"output={tmp_path}/out"
    assert "pip install av" in run("predict", *common, f"input={source}", status=1)
    assert "pip install rawpy" in run("predict", *common, f"input={tmp_path}/b.nef", status=1)
    printed = run("predict", *common, f"input={tmp_path}", status=1)
    assert all(
        text in printed
        for text in ("1 written, 0 skipped, 2 failed", "install av", "install rawpy")
    )


@pytest.mark.parametrize("settings", [{"color_fit": True}, {"levels": 2}])
def test_a_sequence_is_steady_starts_anew_at_a_cut_and_resumes(tmp_path, settings):
    random, model = np.random.default_rng(0), disturbed(grid_size=4, thumbnail_size=32, **settings)
    shots = [SCENE[:64, n : n + 96] for n in range(24)] + [2 * SCENE[64:, :96]] * 2
    for number, shot in enumerate(shots):
        noisy = (shot + random.normal(0, 4, shot.shape)).clip(0, 255).astype(np.uint8)
        write_image(tmp_path / f"in/frame_{number}.png", Image(noisy))

    def frames(name, **more):
        enhancer = PhotoEnhancer(model, PhotoSpec(), **more)
        assert not enhancer.predict_files(tmp_path / "in", tmp_path / name).failed
        return np.stack([read_image(tmp_path / name / f"frame_{n}.png").data for n in range(26)])

    def flicker(clip):
        return (clip[1:24, :, :-1].mean((1, 2)) - clip[:23, :, 1:].mean((1, 2))).std(0).mean()

    alone, steady = frames("alone"), frames("steady", sequence=True)
    assert flicker(steady) < flicker(alone)
    assert (
        np.abs(steady[24] - 1.0 * alone[24]).max() <= 1 < np.abs(steady[23] - 1.0 * alone[23]).max()
    )
    (tmp_path / "steady/frame_20.png").unlink()
    np.testing.assert_array_equal(frames("steady", sequence=True), steady)
    write_image(tmp_path / "in/frame_0.png", Image(shots[0] + 3))
    np.testing.assert_array_equal(frames("steady", sequence=True), frames("new", sequence=True))


def test_a_turned_clip_gets_the_grid_of_the_upright_picture():
    enhancer = PhotoEnhancer(disturbed(grid_size=4, thumbnail_size=32), PhotoSpec())
    images = torch.rand(1, 3, 40, 60)
    turned = enhancer.with_smoother(TemporalSmoother(1, turns=1))(images)
    torch.testing.assert_close(turned.rot90(1, (2, 3)), enhancer(images.rot90(1, (2, 3))))


def test_a_full_disk_gives_one_line(clip, tmp_path):
    source, usual = clip("a.mp4"), resource.getrlimit(resource.RLIMIT_FSIZE)
    paths = f"input={source}", f"output={tmp_path}/b.mp4"
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, usual[1]))
    try:
        printed = run("predict", "ckpt=low_light", *paths, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "b.mp4: File too large. Free some disk space" in printed
