"""Photos with traps in them."""

import io
import shutil
import struct
from xml.dom import minidom

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import skimage
import tifffile

import flexnet
from flexnet.data import Image, ImagePairs, read_image, write_image
from flexnet.errors import InputError
from flexnet.formats.images import color
from tests.commands import AWKWARD


@pytest.fixture
def enhanced(photo_run, tmp_path):
    def enhance(source, suffix=None):
        target = tmp_path / f"out{suffix or source.suffix}"
        flexnet.load(photo_run).predict_file(source, target)
        return target

    return enhance


@pytest.mark.parametrize("suffix", [".tif", ".jpg"])
def test_a_raw_files_preview_is_not_taken_for_the_picture(tmp_path, suffix):
    with pytest.raises(InputError, match="camera RAW"):
        read_image(shutil.copy(AWKWARD / "preview_first.dng", tmp_path / f"a{suffix}"))


def test_a_tiff_that_starts_with_its_preview(tmp_path):
    photo = skimage.data.coffee()[:40, :60]
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(photo[::4, ::4], subfiletype=1, subifds=1)
        file.write(photo)
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif").data, photo)


@pytest.mark.parametrize("nodata", [0, 255])
def test_no_data_stays_and_no_valid_pixel_becomes_it(enhanced, tmp_path, nodata):
    before = tifffile.imread(AWKWARD / "ortho_nodata.tif")
    before = np.where(before.any(2, keepdims=True), before.clip(1, 254), np.uint8(nodata))
    before[40:50, 40:50] = 254 if nodata else 1
    tifffile.imwrite(tmp_path / "a.tif", before, extratags=[(42113, "s", 0, str(nodata))])
    with tifffile.TiffFile(enhanced(tmp_path / "a.tif")) as file:
        after, tag = file.asarray(), file.pages.first.tags[42113].value
    assert tag == str(nodata) and np.mean(after != before) > 0.3
    np.testing.assert_array_equal(after == nodata, before == nodata)


def test_a_mask_and_the_georeference_stay(enhanced):
    source = AWKWARD / "ortho_mask.tif"
    with tifffile.TiffFile(source) as old, tifffile.TiffFile(enhanced(source)) as new:
        mask = old.pages[1].asarray()
        np.testing.assert_array_equal(new.pages[1].asarray(), mask)
        assert new.pages[1].is_mask and new.geotiff_metadata == old.geotiff_metadata
        changed = (new.pages[0].asarray() != old.pages[0].asarray()).any(2)
    assert changed[mask].mean() > 0.9 and not changed[~mask].any()


def test_extra_bands_stay_what_they_are(enhanced, tmp_path):
    five = np.random.default_rng(0).integers(2**16, size=(9, 8, 5), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "five.tif", five, photometric="rgb", extrasamples=[0, 2])
    for source in (AWKWARD / "ortho_rgb_nir.tif", tmp_path / "five.tif"):
        with tifffile.TiffFile(source) as old, tifffile.TiffFile(enhanced(source)) as new:
            assert new.pages.first.extrasamples == old.pages.first.extrasamples
            np.testing.assert_array_equal(new.asarray()[..., 3:], old.asarray()[..., 3:])
    with pytest.raises(InputError, match="extra bands"):
        enhanced(AWKWARD / "ortho_rgb_nir.tif", ".png")


@pytest.mark.parametrize(
    ("name", "lost"), [("ultra_hdr.jpg", "gain map"), ("motion.MP.jpg", "video")]
)
def test_an_attachment_that_is_discarded_is_unlisted(tmp_path, name, lost):
    image = read_image(AWKWARD / name)
    assert image.companions.names == [lost]
    write_image(tmp_path / "a.webp", image, discard=True)
    xmp = PIL.Image.open(tmp_path / "a.webp").info["xmp"]
    assert minidom.parseString(xmp).getElementsByTagName("rdf:Description")
    assert not [
        word for word in (b"GainMap", b"hdrgm", b"MotionPhoto", b"Container") if word in xmp
    ]


def in_srgb(image):
    return color.convert(image.data, image.icc_profile, None) / 257


def test_adobe_rgb_that_only_exif_names():
    photo = read_image(AWKWARD / "adobe_rgb_by_exif.jpg")
    expected = color.convert(photo.data, imagecodecs.cms_profile("adobergb"), None) / 257
    assert np.abs(in_srgb(photo) - expected).max() < 1.5 < np.abs(expected - photo.data).mean()


def test_a_linear_png_and_an_hdr_one(tmp_path):
    photo = read_image(AWKWARD / "linear.png")
    write_image(tmp_path / "a.jpg", photo)
    assert (
        in_srgb(photo).mean()
        == pytest.approx(128, abs=1)
        == in_srgb(read_image(tmp_path / "a.jpg")).mean()
    )
    with pytest.raises(InputError, match="HDR"):
        read_image(AWKWARD / "pq.png")


def test_a_jpeg_needs_all_its_picture_but_no_end_marker():
    whole = np.asarray(
        PIL.Image.open(io.BytesIO((AWKWARD / "no_end_marker.jpg").read_bytes() + b"\xff\xd9"))
    )
    for name in ("no_end_marker.jpg", "no_end_marker_trailer.jpg"):
        np.testing.assert_array_equal(read_image(AWKWARD / name).data, whole)
    with pytest.raises(InputError, match="picture is missing"):
        read_image(AWKWARD / "half_missing.jpg")


@pytest.mark.parametrize("settings", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_jpegs_that_are_cut_anywhere_are_refused_and_grey_ones_are_not(tmp_path, settings, mode):
    photo = skimage.data.coffee()[:96, :128].copy()
    photo[-20:] = 128
    PIL.Image.fromarray(photo).convert(mode).save(path := tmp_path / "a.jpg", **settings)
    assert read_image(path).data.shape == photo.shape
    data = path.read_bytes()
    for share in (0.5, 0.6, 0.8):
        for ending in (b"", b"\xff\xd9"):
            path.write_bytes(data[: int(share * len(data))] + ending)
            with pytest.raises(InputError, match="damaged"):
                read_image(path)


def test_a_tiff_with_empty_strips(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", skimage.data.coffee()[:32], rowsperstrip=8, compression="zlib"
    )
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        sizes = file.pages.first.tags["StripByteCounts"]
        sizes.overwrite((*sizes.value[:2], 0, 0))
    with pytest.raises(InputError, match="picture is missing"):
        read_image(tmp_path / "a.tif")


def test_a_damaged_profile_is_refused(tmp_path):
    profile = imagecodecs.cms_profile("adobergb").replace(b"rTRC", b"none")
    PIL.Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", icc_profile=profile)
    with pytest.raises(InputError, match=r"a\.jpg is damaged"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("place", [400, 5000, 90_000])
def test_a_makers_note_stays_where_its_offsets_point(enhanced, tmp_path, place):
    note = b"MAKER" + struct.pack("<I", place + 9) + b"lens 50 mm"
    pixels, start = np.random.default_rng(0).bytes(200 * 200 * 3), 100_000
    main = {
        256: 200,
        257: 200,
        258: 8,
        259: 1,
        262: 2,
        273: start,
        277: 3,
        278: 200,
        279: len(pixels),
        34665: 200,
    }
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in main.items())
    data = (b"II*\0\x08\0\0\0" + struct.pack("<H", len(main)) + entries).ljust(200, b"\0")
    data += struct.pack("<HHHII", 1, 0x927C, 7, len(note), place)
    (tmp_path / "a.tif").write_bytes((data.ljust(place, b"\0") + note).ljust(start, b"\0") + pixels)
    target = enhanced(tmp_path / "a.tif")
    with PIL.Image.open(target) as file:
        found = file.getexif().get_ifd(0x8769)[0x927C]
        file.load()
    assert (
        found == note
        and target.read_bytes()[struct.unpack_from("<I", found, 5)[0] :][:10] == b"lens 50 mm"
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_avif_keeps_its_depth(tmp_path, dtype):
    assert (
        read_image(AWKWARD / "mixed_photos/b.avif").data.shape
        == read_image(AWKWARD / "mixed_photos/a.jpg").data.shape
    )
    ramp = (
        np.linspace(0.2, 0.4, 64 * 64).reshape(64, 64, 1).repeat(3, 2) * np.iinfo(dtype).max
    ).astype(dtype)
    write_image(tmp_path / "a.avif", Image(ramp))
    photo = read_image(tmp_path / "a.avif")
    assert photo.data.dtype == dtype and np.abs(photo.pixels - Image(ramp).pixels).mean() < 0.004
    assert (len(np.unique(photo.data)) > 100) == (dtype == np.uint16)


def test_edits_find_their_originals():
    (pairs,) = ImagePairs(AWKWARD / "edit_names").files().values()
    assert [(pair.input.name, pair.target.name) for pair in pairs] == [
        ("IMG_0.jpg", "IMG_0-Edit.tif"),
        ("IMG_1.jpg", "IMG_1-2.jpg"),
        ("IMG_2.jpg", "IMG_2-edited.jpg"),
        ("IMG_3.jpg", "IMG_E3.jpg"),
    ]


def test_misaligned_pairs_are_left_out_and_real_ones_are_not(real_data, pairs, warnings_logged):
    for root in (pairs, real_data / "lol"):
        ImagePairs(root).prepare()
    assert not warnings_logged
    (data := ImagePairs(AWKWARD / "misaligned")).prepare()
    assert len(data.reduced) == 2
    data.resumed = {"icc_profile": None}  # a run of format 2 goes on with its own pairs
    data.prepare()
    assert (len(data.reduced), len(data.held_out["val"])) == (3, 1)
    assert [f"IMG_{n}" in warnings_logged[0] for n in range(4)] == [True, True, False, False]
