"""What a photo came with is in its enhanced copy, or the photo is refused."""

import io
import struct

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import skimage
import tifffile
from PIL import ImageOps

from flexnet.data import Image, read_image, write_image
from flexnet.errors import InputError
from tests.clips import warm
from tests.commands import AWKWARD

PHOTO = skimage.data.astronaut()[:160:2, :240:2]
PATH = b"8BIM" + struct.pack(">H", 2000) + b"\x05Cut 1" + struct.pack(">I", 26) + bytes(range(26))


def enhanced(source, target, **settings):
    warm().changed(**settings).predict_file(source, target)
    return target


@pytest.mark.parametrize("name", ["ultra_hdr.jpg", "motion.MP.jpg"])
def test_a_gain_map_and_a_video_are_carried_over(tmp_path, name):
    source, target = AWKWARD / name, enhanced(AWKWARD / name, tmp_path / name)
    trailer = read_image(source).companions.trailer
    assert (
        len(trailer) > 20
        and source.read_bytes().endswith(trailer)
        and target.read_bytes().endswith(trailer)
    )
    assert PIL.Image.open(target).info["xmp"] == PIL.Image.open(source).info["xmp"]
    with pytest.raises(InputError, match=r"(gain map|video) of .*discard=true"):
        enhanced(source, tmp_path / "a.png")
    assert b"GainMap" not in enhanced(source, tmp_path / "a.png", discard=True).read_bytes()


@pytest.mark.parametrize("turn", [1, 3, 5, 6, 8])
def test_further_pictures_stay_findable_and_lie_as_the_photo_does(tmp_path, turn):
    exif, second = PIL.Image.Exif(), PIL.Image.fromarray(PHOTO[::2, ::2, 0])
    exif[0x0112] = turn
    PIL.Image.fromarray(PHOTO).save(
        tmp_path / "a.jpg", "MPO", save_all=True, append_images=[second], exif=exif
    )
    before, after = map(
        PIL.Image.open,
        (tmp_path / "a.jpg", enhanced(tmp_path / "a.jpg", tmp_path / "b.jpg", strength=0)),
    )
    upright = [np.asarray(ImageOps.exif_transpose(each), float) for each in (before, after)]
    assert after.size == before.size and np.abs(upright[0] - upright[1]).mean() < 3
    before.seek(1), after.seek(1)
    np.testing.assert_array_equal(after, before)


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_clipping_paths_and_world_files_are_carried_over(tmp_path, suffix):
    (tmp_path / "in").mkdir()
    tifffile.imwrite(tmp_path / "in/a.tif", PHOTO, extratags=[(34377, 1, len(PATH), PATH, True)])
    (tmp_path / "in/a.TFW").write_text(world := "0.1\n0\n0\n-0.1\n500000\n4000000\n")
    assert not warm().predict_files(tmp_path / "in", tmp_path / "all").skipped
    first = enhanced(tmp_path / "all/a.tif", tmp_path / f"b{suffix}")
    assert PIL.Image.open(enhanced(first, tmp_path / "c.jpg")).info["photoshop"][2000] == bytes(
        range(26)
    )
    assert (tmp_path / "all/a.tfw").read_text() == (tmp_path / "c.jgw").read_text() == world
    with pytest.raises(InputError, match="paths"):
        enhanced(first, tmp_path / "d.webp")


@pytest.mark.parametrize("bits", [10, 12])
def test_an_avif_keeps_its_depth(tmp_path, bits):
    deep = (PHOTO * ((2**bits - 1) / 255)).astype(np.uint16)
    (tmp_path / "a.avif").write_bytes(
        imagecodecs.avif_encode(deep, 90, speed=10, bitspersample=bits)
    )
    after = imagecodecs.avif_decode(
        enhanced(tmp_path / "a.avif", tmp_path / "b.avif", strength=0).read_bytes()
    )
    assert np.abs(after - 1.0 * deep).mean() < 2**bits / 100
    with pytest.raises(InputError, match="16 bits"):
        write_image(tmp_path / "c.avif", Image(deep, xmp=b"<x/>"))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".avif"])
def test_grey_stays_grey_and_cmyk_is_refused(tmp_path, suffix):
    PIL.Image.fromarray(PHOTO[..., 1]).save(source := tmp_path / f"a{suffix}")
    target = enhanced(source, tmp_path / f"b{suffix}")
    assert read_image(target).is_grey and PIL.Image.open(target).mode == PIL.Image.open(source).mode
    assert 5 < read_image(target).data.mean() - PHOTO[..., 1].mean() < 40
    if suffix in (".jpg", ".tif"):
        PIL.Image.fromarray(PHOTO).convert("CMYK").save(source)
        with pytest.raises(InputError, match="CMYK"):
            enhanced(source, target)


def test_a_grey_photo_that_was_given_colour_keeps_it(tmp_path):
    PIL.Image.fromarray(PHOTO[..., 1]).save(tmp_path / "a.png")
    (image := read_image(tmp_path / "a.png")).data[..., 2] = 0
    write_image(tmp_path / "b.png", image)
    np.testing.assert_array_equal(
        PIL.Image.open(io.BytesIO((tmp_path / "b.png").read_bytes())), image.data
    )
