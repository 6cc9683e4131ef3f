"""What a clip came with is in its copy, or the clip is refused. FFmpeg's programs are the judge."""

import struct

import numpy as np
import pytest
import torch

from flexnet.data import Image, read_image, write_image
from flexnet.data.pairs.spec import PhotoSpec
from flexnet.errors import InputError
from flexnet.models import HDRNet
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer
from flexnet.tasks.enhancement.fades import dimming
from tests.clips import PLAIN, SCENE, levels, probed, warm

X265 = "-c:v libx265 -pix_fmt yuv420p10le -tag:v hvc1 -x265-params log-level=error"
WIDE = "-color_primaries bt2020 -colorspace bt2020nc"
MASTERED = ":master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
KEYS = "-movflags use_metadata_tags -metadata com.apple.quicktime.location.ISO6709=+48.8+002.3/"
KEYS += " -metadata com.apple.quicktime.model=Phone -metadata creation_time=2020-01-02T03:04:05Z"
SAME = "codec_name profile pix_fmt color_range color_space color_transfer"
SAME += " color_primaries field_order side_data_list nb_read_frames"


def described(path):
    def tags(part):
        of_the_writer = (
            "encoder",
            "software",
            "duration",
            "vendor_id",
            "minor_version",
            "compatible_brands",
        )
        return {k: v for k, v in part.get("tags", {}).items() if k.lower() not in of_the_writer}

    first = probed(path, "-select_streams v -read_intervals %+#1 -show_frames")[0]
    attached = [d for d in first.get("side_data_list", []) if "Unregistered" not in str(d)]
    same = SAME.split() + ["codec_tag_string"] * (path.suffix != ".mkv")  # Matroska has none
    streams = [{k: s.get(k) for k in same} | tags(s) for s in probed(path)]
    return (
        streams,
        attached,
        first["interlaced_frame"],
        tags(probed(path, "-show_format")) | {"major_brand": 0},
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("hlg.mov", f"{X265} {WIDE} -color_trc arib-std-b67 {KEYS}"),
        ("pq.mp4", f"{X265}{MASTERED}:max-cll=900,400 {WIDE} -color_trc smpte2084"),
        ("deep.mp4", f"{X265} -metadata title=Day -metadata location=+48.8+002.3/"),
        ("prores.mov", "-c:v prores_ks -profile:v hq -timecode 01:02:03:04"),
        ("prores4444.mov", "-c:v prores_ks -profile:v 4444 -pix_fmt yuv444p10le"),
        ("ffv1.mkv", "-c:v ffv1 -pix_fmt yuv422p10le"),
        ("rgb.mkv", "-c:v ffv1 -pix_fmt bgr0"),
        ("baseline.mp4", "-profile:v baseline"),
        ("fields.mp4", "-vf setfield=tff -flags +ildct+ilme"),
        ("jpeg.avi", "-c:v mjpeg -q:v 2"),
    ],
)
def test_the_codec_and_all_that_describes_it_stay(ffmpeg, clip, tmp_path, caplog, name, options):
    source, target = clip(name, options), tmp_path / f"out_{name}"
    if name == "hlg.mov":
        turning = "-c copy -movflags use_metadata_tags -map_metadata 0 -metadata:s:v rotate=90"
        ffmpeg("-i", source, turning, source := tmp_path / "turned.mov")
    PLAIN.changed(crf=2).predict_file(source, target)
    assert described(target) == described(source) and not caplog.text
    errors = np.abs(levels(ffmpeg, target) - levels(ffmpeg, source))
    assert errors.max() == 0 if name.endswith(".mkv") else errors.mean() < 1.5


def test_a_title_that_is_not_utf_8_stays(clip, tmp_path):
    data = clip("plain.mkv", "-metadata title=CafX").read_bytes()
    (source := tmp_path / "latin.mkv").write_bytes(data.replace(b"CafX", b"Caf\xe9"))
    PLAIN.predict_file(source, tmp_path / "out.mkv")
    assert b"Caf\xe9" in (tmp_path / "out.mkv").read_bytes()


def test_a_360_degree_clip_stays_one(clip, tmp_path):
    def box(name, body):
        return struct.pack(">I4s", 8 + len(body), name) + body

    data = bytearray(clip("flat.mp4").read_bytes())
    projection = box(b"proj", box(b"prhd", bytes(16)) + box(b"equi", bytes(20)))
    sphere, entry = box(b"sv3d", box(b"svhd", bytes(5)) + projection), data.index(b"avcC") - 4
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.rindex(name, 0, entry) - 4
        struct.pack_into(">I", data, at, struct.unpack_from(">I", data, at)[0] + len(sphere))
    (source := tmp_path / "round.mp4").write_bytes(data[:entry] + sphere + data[entry:])
    assert "equirectangular" in str(described(source))
    PLAIN.predict_file(source, tmp_path / "out.mp4")
    assert described(tmp_path / "out.mp4") == described(source)
    with pytest.raises(InputError, match="360-degree"):
        PLAIN.changed(codec="mpeg4").predict_file(source, tmp_path / "other.mp4")


def test_what_cannot_be_kept_is_refused_until_it_may_be_discarded(ffmpeg, clip, tmp_path):
    (words := tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:00,500\nHello\n")
    ffmpeg("-i", clip("plain.mp4"), "-i", words, "-c copy", subtitled := tmp_path / "words.mkv")
    for source, name, settings, lost in [
        (clip("a.webm", "-pix_fmt yuva420p -deadline realtime"), "out.webm", {}, "transparency"),
        (
            clip("b.mp4", "-flags +ildct+ilme -top 1"),
            "out.mp4",
            {"codec": "libx265"},
            "interlacing",
        ),
        (
            clip("c.mkv", "-c:v ffv1 -pix_fmt yuv444p12le"),
            "out.mkv",
            {"codec": "libx264"},
            "12 bits",
        ),
        (subtitled, "out.mts", {}, "subtitle track"),
    ]:
        with pytest.raises(InputError, match=f"{lost} .*discard=true"):
            PLAIN.changed(**settings).predict_file(source, tmp_path / name)
        assert not (tmp_path / name).exists()
        assert PLAIN.changed(discard=True, **settings).predict_file(source, tmp_path / name) == 21


def test_levels_above_white_stay(ffmpeg, clip, tmp_path):
    source = clip("a.mkv", "-vf geq=lum=200+55*X/W:cb=128:cr=128 -c:v ffv1")

    def luma(enhancer):
        enhancer.predict_file(source, tmp_path / "out.mkv")
        data = ffmpeg("-i", tmp_path / "out.mkv", "-frames:v 1 -f rawvideo -pix_fmt yuv420p -")
        return np.frombuffer(data, np.uint8)[:96].astype(int)

    assert luma(PLAIN.changed(strength=0)).tolist() == [200 + 55 * x // 96 for x in range(96)]
    darker = luma(PLAIN.changed(exposure=-1))
    assert darker[-1] < 200 and darker[-1] - darker[62] >= 18


@pytest.mark.parametrize("curve", ["smpte2084", "arib-std-b67"])
def test_hdr_gets_the_look_that_its_standard_range_version_gets(ffmpeg, clip, tmp_path, curve):
    plain = clip("sdr.mkv", "-c:v ffv1 -pix_fmt yuv444p10le -colorspace bt709 -color_trc bt709")
    hdr = f"zscale=pin=709:p=2020:m=2020_ncl:t={curve}:npl=203"
    ffmpeg("-i", plain, f"-vf {hdr} -c:v ffv1", source := tmp_path / "hdr.mkv")
    warm().predict_file(plain, graded := tmp_path / "graded.mkv")
    ffmpeg("-i", graded, f"-vf {hdr} -c:v ffv1", expected := tmp_path / "expected.mkv")
    warm().predict_file(source, target := tmp_path / "out.mkv")
    before, wanted, after = (levels(ffmpeg, path) for path in (source, expected, target))
    assert np.abs(after - wanted).mean() < np.abs(before - wanted).mean() / 8


def test_hdr_highlights_keep_their_order(ffmpeg, clip, tmp_path):
    ramp = "-vf format=yuv444p10le,geq=lum=600+300*X/W:cb=512:cr=512"
    source = clip("a.mkv", f"{ramp} -c:v ffv1 {WIDE} -color_trc smpte2084")
    warm().predict_file(source, tmp_path / "out.mkv")
    before, after = (levels(ffmpeg, path)[:96] for path in (source, tmp_path / "out.mkv"))
    assert (np.diff(after) > 0).all() and np.abs(after - before).max() < 3


def lifting(**settings):
    """As a model for low light is: it brings any picture to one brightness, and lifts black."""
    model = HDRNet(grid_size=4, thumbnail_size=8, color_fit=True)
    model.calibrate(torch.linspace(0.01, 0.1, 50), torch.full((50,), 0.45))
    model.look.weights[:, 0] = 0.07
    return PhotoEnhancer(model, PhotoSpec(), **settings)


@pytest.mark.parametrize("settings", [{}, {"brightness": 0.5}])
@pytest.mark.parametrize("is_video", [True, False])
def test_a_fade_stays_a_fade(ffmpeg, tmp_path, settings, is_video):
    dims = np.r_[0, 0, np.arange(1, 5) / 5, np.ones(8), np.arange(7, 0, -1) / 8, 0, 0]
    for number, dim in enumerate(dims):
        dark = (SCENE[:64, number : number + 96] / 2 * dim).round().astype(np.uint8)
        write_image(tmp_path / f"in/{number}.png", Image(dark))
    if is_video:
        ffmpeg("-i", tmp_path / "in/%d.png", "-c:v ffv1 -pix_fmt yuv444p", tmp_path / "a.mkv")
        lifting(**settings).predict_file(tmp_path / "a.mkv", tmp_path / "b.mkv")
        means = levels(ffmpeg, tmp_path / "b.mkv").reshape(len(dims), -1).mean(1)
    else:
        lifting(sequence=True, **settings).predict_files(tmp_path / "in", tmp_path / "out")
        means = np.array(
            [read_image(tmp_path / f"out/{n}.png").data.mean() for n in range(len(dims))]
        )
    assert means[10] > 100 and means[dims == 0].max() < 0.5
    np.testing.assert_allclose(means / means[10], dims, atol=0.08)


def test_a_cut_or_a_darker_room_is_no_fade():
    assert dimming([0.4] * 5 + [0.03] * 5 + [0.4] * 5).tolist() == [1] * 15
    assert dimming([0.4] * 5 + [0] * 2 + [0.1] * 5).tolist() == [1] * 5 + [0] * 2 + [1] * 5
    assert dimming([0.4] * 5 + [0.3, 0.2, 0.15] + [0.15] * 9).tolist() == [1] * 17
