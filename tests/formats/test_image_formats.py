import io
import struct
from dataclasses import replace

import imagecodecs
import numpy as np
import PIL.Image
import pillow_heif
import pytest
import tifffile
from PIL import ImageCms, ImageOps

from flexnet.data import Image, read_image, write_image
from flexnet.errors import InputError
from flexnet.formats.images import color
from flexnet.formats.images.image import as_floats

pillow_heif.register_heif_opener()
RANDOM = np.random.default_rng(0)


@pytest.fixture
def images(real_data):
    return real_data / "formats/images"


def test_real_files_read_as_pillow_shows_them_and_write_back(images, tmp_path):
    paths = sorted(images.iterdir())
    assert len(paths) > 20
    for path in paths:
        image, shown = read_image(path), ImageOps.exif_transpose(PIL.Image.open(path))
        expected = (
            np.asarray(shown)[..., None] / 65535
            if shown.mode == "I;16"
            else np.asarray(shown.convert("RGB")) / 255
        )
        if path.suffix == ".heif":  # 10 bits, which Pillow would cut before it converts them to RGB
            expected = np.asarray(pillow_heif.open_heif(path, convert_hdr_to_8bit=False)) / 65472
        assert image.pixels.dtype == np.float32 and image.pixels.shape == (
            shown.height,
            shown.width,
            3,
        )
        assert np.abs(image.pixels - expected).max() <= 2.01 / 255, path
        assert (image.bit_depth == 16) == ("16" in path.name or "10" in path.name), path
        assert (image.alpha is not None) == ("alpha" in path.name), path
        image.data = image.data[:400, :400].copy()
        for suffix in {path.suffix, ".png", ".tif"}:
            write_image(tmp_path / f"out{suffix}", image, discard="cmyk" in path.name)
            again = read_image(tmp_path / f"out{suffix}")
            exact = suffix in (".png", ".tif", ".tiff")
            assert np.abs(again.pixels - image.pixels).mean() <= (0 if exact else 0.012), (
                path,
                suffix,
            )
            assert (again.icc_profile, again.bit_depth, again.xmp) == (
                image.icc_profile,
                image.bit_depth,
                image.xmp,
            ), (path, suffix)
            np.testing.assert_array_equal(again.alpha, image.alpha)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic"])
def test_orientation_is_honoured_once(images, tmp_path, suffix):
    upright = read_image(images / "exif_orientation_1.jpg").pixels
    for turn in range(2, 9):
        write_image(tmp_path / f"a{suffix}", read_image(images / f"exif_orientation_{turn}.jpg"))
        shown = ImageOps.exif_transpose(PIL.Image.open(tmp_path / f"a{suffix}"))
        assert np.abs(np.asarray(shown) / 255 - upright).mean() < 0.02


def test_a_cameras_exif_survives_every_format_without_its_thumbnail(images, tmp_path):
    source = images / "camera_canon_s40.jpg"
    before = PIL.Image.open(source).getexif()
    for suffix in (".png", ".webp", ".heic", ".jpg", ".tif", ".jpeg"):
        write_image(tmp_path / f"a{suffix}", read_image(source))
        after = PIL.Image.open(source := tmp_path / f"a{suffix}").getexif()
        assert after[272] == before[272] == "Canon PowerShot S40"
        for tag in set(before.get_ifd(0x8769)) - {0xA002, 0xA003, 0xA005}:
            assert after.get_ifd(0x8769)[tag] == before.get_ifd(0x8769)[tag], (suffix, tag)
        assert b"\xff\xd8\xff" not in read_image(source).exif


def test_three_colour_spaces_hold_one_picture(images):
    srgb = read_image(images / "progressive_srgb.jpg").pixels
    for name in ("display_p3.jpg", "prophoto16.tiff"):
        image = read_image(images / name)
        converted = as_floats(color.convert(image.data, image.icc_profile, None))
        assert np.abs(converted - srgb).mean() < min(0.012, np.abs(image.pixels - srgb).mean())


@pytest.mark.parametrize("name", ["display_p3.jpg", "prophoto16.tiff", "adobe_rgb.jpg"])
def test_conversion_agrees_with_littlecms_and_comes_back(images, name):
    profile = read_image(images / name).icc_profile
    data = RANDOM.integers(65536, size=(50, 50, 3), dtype=np.uint16)
    flags = {
        "intent": 1,
        "flags": imagecodecs.CMS.FLAGS.NOOPTIMIZE,
        "colorspace": "rgb",
        "outcolorspace": "rgb",
    }
    converted = color.convert(data, profile, None)
    expected = imagecodecs.cms_transform(data, profile, color.srgb_profile(), **flags)
    assert np.abs(as_floats(converted) - as_floats(expected)).max() < 1e-3
    back = data.copy()
    assert color.convert_back(converted, None, back, profile)
    assert np.abs(back.astype(int) - data).mean() < 3  # colours beyond sRGB included
    assert not color.same_space(profile, None)
    assert color.same_space(
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), None
    )


@pytest.mark.parametrize(
    ("suffix", "decode"), [(".png", imagecodecs.imread), (".tif", tifffile.imread)]
)
def test_sixteen_bits_survive(tmp_path, suffix, decode):
    data = np.uint16([[[1000, 1001, 1002], [0, 65535, 1]]])
    write_image(tmp_path / f"a{suffix}", Image(data, np.uint16([[7, 60000]]), dpi=(300, 300)))
    assert decode(tmp_path / f"a{suffix}").tolist() == [
        [[1000, 1001, 1002, 7], [0, 65535, 1, 60000]]
    ]
    again = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal((again.pixels * 65535).round(), data)
    assert again.dpi == pytest.approx((300, 300), abs=0.01)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        *((m, s) for m in ("1", "L", "LA", "P", "RGBA") for s in (".png", ".tif")),
        ("CMYK", ".tif"),
        ("CMYK", ".jpg"),
    ],
)
def test_modes(tmp_path, mode, suffix):
    source = PIL.Image.fromarray(
        RANDOM.integers(256, size=(9, 12, 4 if "A" in mode else 3), dtype=np.uint8)
    )
    source.convert(mode).save(tmp_path / f"a{suffix}")
    image = read_image(tmp_path / f"a{suffix}")
    expected = np.asarray(PIL.Image.open(tmp_path / f"a{suffix}").convert("RGBA"))
    assert (
        np.abs(
            replace(image, is_grey=False).with_alpha().astype(int)
            - expected[..., : 3 + ("A" in mode)]
        ).max()
        <= 1
    )


@pytest.mark.parametrize(
    "form",
    [{"planarconfig": "separate"}, {"tile": (16, 16)}, {"byteorder": ">"}, {"bigtiff": True}],
)
def test_tiff_layouts(tmp_path, form):
    data = RANDOM.integers(65536, size=(20, 30, 3), dtype=np.uint16)
    stored = np.moveaxis(data, 2, 0) if "planarconfig" in form else data
    tifffile.imwrite(
        tmp_path / "a.tif",
        stored,
        photometric="rgb",
        compression="lzw",
        extratags=[(274, 3, 1, 6)],
        **form,
    )
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, np.rot90(data, -1))


def test_a_grey_profile_is_not_written_on_rgb_pixels(tmp_path):
    linear = imagecodecs.cms_profile("gray", whitepoint=(0.3457, 0.3585), gamma=1.0)
    PIL.Image.new("L", (4, 4), 55).save(tmp_path / "a.png", icc_profile=linear)
    write_image(tmp_path / "b.png", read_image(tmp_path / "a.png"))
    assert PIL.Image.open(tmp_path / "b.png").info["icc_profile"] == linear
    write_image(tmp_path / "b.webp", read_image(tmp_path / "a.png"))
    written = PIL.Image.open(tmp_path / "b.webp")
    assert written.getpixel((0, 0)) == (128, 128, 128) and "icc_profile" not in written.info


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic"])
def test_damaged_files_are_named(tmp_path, suffix):
    write_image(
        path := tmp_path / f"photo{suffix}",
        Image(RANDOM.integers(256, size=(64, 64, 3), dtype=np.uint8)),
    )
    whole = path.read_bytes()
    for damaged in (b"", b"<html>", whole[:30], whole[: len(whole) // 2]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=f"photo{suffix}"):
            read_image(path)


def test_huge_files_are_refused_from_their_header(tmp_path):
    for kind, marker, skip, size in (("PNG", b"IHDR", 4, ">II"), ("JPEG", b"\xff\xc0", 5, ">HH")):
        PIL.Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), kind)
        at = buffer.getvalue().index(marker) + skip
        for side in (20_000, 60_000):
            struct.pack_into(size, buffer.getbuffer(), at, side, side)
            (tmp_path / "a").write_bytes(buffer.getvalue())
            with pytest.raises(InputError, match="above the limit of 250 megapixels"):
                read_image(tmp_path / "a")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["a.jpg", "a.webp", "a.avif"])
def test_pillows_own_limit_neither_applies_nor_changes(tmp_path, monkeypatch, name):
    PIL.Image.new("RGB", (64, 512)).save(tmp_path / name)
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 8000)
    assert read_image(tmp_path / name).data.shape == (512, 64, 3)
    assert PIL.Image.MAX_IMAGE_PIXELS == 8000


def test_what_would_be_lost_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "pages.tif", np.zeros((2, 8, 8, 3), np.uint8), photometric="rgb")
    tifffile.imwrite(tmp_path / "float.tif", np.zeros((8, 8, 3), np.float32), photometric="rgb")
    for name, message in (("pages.tif", "2 frames or pages"), ("float.tif", "float32")):
        with pytest.raises(InputError, match=message):
            read_image(tmp_path / name)
    with pytest.raises(InputError, match="transparency"):
        write_image(
            tmp_path / "a.jpg", Image(np.zeros((2, 2, 3), np.uint8), np.zeros((2, 2), np.uint8))
        )
    assert len(list(tmp_path.iterdir())) == 2
