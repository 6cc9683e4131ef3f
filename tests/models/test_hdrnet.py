import numpy as np
import pytest
import torch
from scipy import ndimage
from torch.nn import functional as F

from flexnet.models import HDRNet
from flexnet.models.thumbnails import thumbnail_of, thumbnail_of_integers
from flexnet.ops import reference
from tests.looks import disturbed


def test_the_published_size_and_an_identity_start():
    assert 480_000 < sum(p.numel() for p in HDRNet(auto_exposure=False).parameters()) < 484_000
    images = torch.rand(2, 3, 37, 50)
    torch.testing.assert_close(HDRNet()(images), images)


@pytest.mark.parametrize("size", [(3, 1), (96, 40), (1100, 700)])
def test_thumbnails_are_exact_area_means(size):
    pixels = torch.randint(256, (*size, 3), dtype=torch.uint8)
    images = pixels.permute(2, 0, 1)[None] / 255
    expected = F.avg_pool2d(
        images.double().repeat_interleave(4, 2).repeat_interleave(4, 3), size
    ).float()
    torch.testing.assert_close(thumbnail_of(images, 4), expected)
    torch.testing.assert_close(thumbnail_of_integers(pixels, 4), expected)


@pytest.mark.parametrize("guide", ["curves", "pointwise"])
@pytest.mark.parametrize("kind", [torch.uint8, torch.uint16])
@pytest.mark.parametrize("settings", [{}, {"denoise": 0.8, "pooling": True}])
def test_the_fused_path_is_within_one_level_of_plain_torch(guide, kind, settings):
    model, top = disturbed(guide=guide, **settings), torch.iinfo(kind).max
    pixels = (torch.rand(150, 333, 3) ** 2 * top).int().to(kind)
    plain = model.render(pixels.permute(2, 0, 1)[None] / top, None, reference.bilateral_slice_apply)
    expected = (plain[0].permute(1, 2, 0).clamp(0, 1) * top).round()
    assert (expected - pixels.int()).abs().mean() > 0.02 * top
    model.enhance_integers(pixels, pixels)
    assert (pixels.int() - expected).abs().max() <= 1


def test_options_change_the_grid_and_every_weight_learns():
    model = disturbed(
        levels=3, channel_multiplier=2, grid_size=8, depth=5, thumbnail_size=64
    ).train()
    assert model.predict_grids(torch.rand(2, 3, 64, 64))[0].shape == (3, 2, 8, 8, 5, 3, 4)
    model(torch.rand(2, 3, 21, 30)).square().sum().backward()
    assert all(parameter.grad.any() for parameter in model.parameters())
    with pytest.raises(ValueError, match="thumbnail_size"):
        HDRNet(grid_size=12)


def test_calibration_brings_dark_photos_to_the_targets_brightness():
    model, means = HDRNet(), torch.linspace(0.02, 0.2, 20)
    model.calibrate(means, torch.full((20,), 0.5))
    assert (model(means.view(-1, 1, 1, 1).expand(-1, 3, 4, 4)) - 0.5).abs().max() < 0.02


def test_denoising_leaves_the_scattered_pixels_of_training_alone():
    model, images = HDRNet(denoise=1), torch.rand(1, 3, 9, 12)
    torch.testing.assert_close(model(images), images)
    expected = ndimage.convolve(images, np.outer([1, 2, 1], [1, 2, 1])[None, None] / 16)
    torch.testing.assert_close(model.eval()(images), torch.from_numpy(expected))
    with pytest.raises(ValueError, match="denoise"):
        HDRNet(denoise=2)
