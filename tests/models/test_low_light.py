"""LowLightNet's kernel against its plain-torch form, and its measures of light and noise."""

import numpy as np
import pytest
import skimage
import torch

from flexnet.models import LowLightNet, lighting, low_light
from flexnet.models.denoiser import noise_of
from flexnet.models.thumbnails import thumbnail_of
from flexnet.ops._internal import backends
from tests.simulator.fixtures import on_simulated_gpu

NEWEST = {"holds_light": True, "measures_noise": True, "well_exposed": 0.5}


def random_net(width, **settings):
    model = LowLightNet(width, **settings).eval()
    model.exposure.copy_(torch.tensor([-1.0, -0.3]))
    for layer in (model.denoiser.leave, model.denoiser.linear, model.matrices):
        layer.weight.data += 0.05 * torch.randn_like(layer.weight)
    return model


def with_a_screen(height, width):
    image = torch.from_numpy(np.tile(skimage.data.coffee(), (3, 2, 1))[:height, :width] / 255)
    image[:, width // 3 :] *= 0.12
    return (image + 0.01 * torch.rand(image.shape)).clamp(0, 1)


def assert_fused_is_plain(model, size, dtype):
    top = torch.iinfo(dtype).max
    pixels = (with_a_screen(*size) * top).int().to(dtype)
    before = (pixels.float() / top).permute(2, 0, 1)[None]
    with torch.no_grad():
        expected = before.lerp(model(before).clamp(0, 1), 0.8)[0].permute(1, 2, 0) * top
    model.enhance_integers(pixels, pixels, 0.8)
    assert (pixels.float() - expected).abs().max() < 0.51 + top / 20000


@pytest.mark.parametrize("backend", backends.cpu_backends(), ids=lambda each: each.name)
@pytest.mark.parametrize(("width", "settings"), [(16, NEWEST), (5, NEWEST), (20, {})])
def test_the_kernel_has_no_seams(backend, width, settings):
    model = random_net(width, **settings)
    with backends.use(backend):
        for size in [(1, 1), (9, 2), (27, 1131), (1043, 21)]:
            assert_fused_is_plain(model, size, torch.uint8)
        assert_fused_is_plain(model, (203, 251), torch.uint16)


def test_a_gpus_pieces_have_no_seams(monkeypatch):
    monkeypatch.setattr(low_light, "_PIECE", 56)
    with on_simulated_gpu():
        assert_fused_is_plain(random_net(4, **NEWEST), (99, 131), torch.uint16)


@pytest.mark.parametrize("seed", range(5))
def test_no_cells_curve_is_reversed_and_none_gives_more_than_the_gain(seed):
    torch.manual_seed(seed)
    thumbnail, gain = thumbnail_of(torch.rand(2, 3, 6, 6) ** 4, 64), 1 + 60 * torch.rand(2)
    excess = lighting.excess_light(thumbnail, lighting.shade_of(thumbnail), gain.log())
    gains = 1 / lighting.inverse_gains(excess, gain)
    levels = ((torch.arange(lighting.DEPTH) + 0.5) / lighting.DEPTH) ** 2
    assert ((gains * levels / (1 - levels)).diff() > 0).all()
    assert gains.min() > 0.999 and (gains / gain[:, None, None, None]).max() < 1.001
    assert (gains[..., -1] < gains[..., 0]).any()


def test_noise_is_measured_in_proportion_and_not_in_slopes_or_edges():
    y, x = torch.meshgrid(torch.arange(300.0), torch.arange(400.0), indexing="ij")
    plain = (0.2 + x / 2000 + y / 3000 + 0.2 * (y > 150)).expand(1, 3, -1, -1)
    noise, one = torch.randn(plain.shape), torch.ones(1)
    none, some, more = (float(noise_of(plain + s * noise, one)) for s in (0, 0.01, 0.03))
    assert none < 1e-6 and more / some == pytest.approx(3, rel=0.03)
    deep = ((plain + 0.01 * noise) * 65535).int().to(torch.uint16)
    assert float(noise_of(deep, one)) == pytest.approx(some, rel=0.01)
