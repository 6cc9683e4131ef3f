"""A 360-degree photo's two ends meet."""

import numpy as np
import pytest

from benchmarks.low_light import seam
from flexnet.data import Image, read_image, write_image
from flexnet.data.pairs.spec import PhotoSpec
from flexnet.tasks.enhancement.enhancer import PhotoEnhancer
from flexnet.tasks.enhancement.panoramas import wraps_around
from tests.commands import FAULTS
from tests.looks import disturbed

SPHERE = read_image(FAULTS / "panorama/sphere.jpg")
WHOLE = b'GPano:ProjectionType="equirectangular" GPano:FullPanoWidthPixels="9000"'


@pytest.mark.parametrize(
    ("xmp", "expected"),
    [
        (SPHERE.xmp, True),
        (b"<GPano:ProjectionType>Equirectangular</GPano:ProjectionType>", True),
        (WHOLE + b" GPano:CroppedAreaImageWidthPixels = '9000'", True),
        (WHOLE + b' GPano:CroppedAreaImageWidthPixels="4000"', False),
        (b'GPano:ProjectionType="rectilinear"', False),
        (None, False),
    ],
)
def test_it_is_known_by_its_metadata(xmp, expected):
    assert wraps_around(Image(SPHERE.data, xmp=xmp)) is expected


@pytest.mark.parametrize("settings", [{}, {"brightness": 0.5}])
@pytest.mark.parametrize("levels", [1, 2])
def test_any_model_leaves_no_seam(levels, settings):
    enhancer = PhotoEnhancer(disturbed(levels=levels), PhotoSpec(), **settings)
    around = 110 + 70 * np.sin(np.linspace(0, 2 * np.pi, 301))
    pixels = np.broadcast_to(around[:, None], (40, 301, 3)).astype(np.uint8)
    enhancer.enhance(image := Image(pixels.copy(), xmp=SPHERE.xmp))
    flat = enhancer(pixels)
    beside = seam(image.data[:, :2]) + seam(image.data[:, -2:])  # of two pairs of neighbours
    assert seam(image.data) < 0.75 * beside < seam(flat)
    if not settings:  # its middle is what it was
        assert np.abs(image.data[:, 150] - flat[:, 150].astype(int)).max() <= 1


def test_a_sequence_of_one_panorama_stays_still(tmp_path):
    pixels = 3 * SPHERE.data[::8, ::8]
    for number in range(3):
        write_image(tmp_path / f"in/{number}.png", Image(pixels, xmp=SPHERE.xmp))
    enhancer = PhotoEnhancer(disturbed(), PhotoSpec(), sequence=True)
    enhancer.predict_files(tmp_path / "in", tmp_path / "out")
    enhancer.enhance(alone := Image(pixels.copy(), xmp=SPHERE.xmp))
    for number in range(3):
        np.testing.assert_array_equal(read_image(tmp_path / f"out/{number}.png").data, alone.data)
