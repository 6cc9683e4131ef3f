import math

import pytest
import torch
from torch.nn import functional as F

from flexnet import ops
from flexnet.models.thumbnails import thumbnail_of_integers
from flexnet.ops import bilateral, reference

from .compare import assert_close, assert_matches, deterministic, gradcheck, strided


def sampled(grid, guide, align_corners=False):
    """grid_sample, with its own idea of where pixels lie."""
    identity = torch.eye(2, 3, dtype=grid.dtype).expand(len(grid), 2, 3)
    plane = F.affine_grid(identity, (len(grid), 1, *guide.shape[1:]), align_corners)
    where = torch.cat([plane, 2 * guide[..., None] - 1], dim=3)[:, None]
    out = F.grid_sample(
        grid.permute(0, 4, 3, 1, 2), where, padding_mode="border", align_corners=align_corners
    )
    return out[:, :, 0].permute(0, 2, 3, 1)


def guide_of(*shape, dtype=torch.float32):
    # Beyond 0..1 too, and off the bin centres, where the slope has two values.
    return ((torch.rand(shape, dtype=dtype) * 1400).floor() - 199.63) / 1000


def test_the_worked_example(device):
    guide = torch.tensor([[[0, 1 / 16, 1 / 4, 1 / 2, 15 / 16, 1, -3, 9, math.nan, math.inf]]])
    out = ops.bilateral_slice(torch.arange(8.0).view(1, 1, 1, 8, 1), guide)
    assert out.flatten().tolist() == [0, 0, 1.5, 3.5, 7, 7, 0, 7, 0, 7]


# Grid, image. Among them: an image smaller than its grid, and grids too large for shared memory.
SHAPES = [
    ((3, 4, 5, 1), (9, 600)),
    ((2, 3, 8, 2), (70, 9)),
    ((5, 6, 3, 12), (3, 2)),
    ((1, 1, 1, 7), (4, 5)),
]
SHAPES += [((2, 2, 40, 170), (3, 5)), ((2, 60, 8, 19), (2, 70))]


@pytest.mark.parametrize(("cells", "size"), SHAPES)
@pytest.mark.parametrize("align_corners", [False, True])
def test_slice_matches_grid_sample(device, dtype, cells, size, align_corners):
    grid, guide = torch.randn(2, *cells, dtype=dtype), guide_of(2, *size, dtype=dtype)
    for op in (ops.bilateral_slice, reference.bilateral_slice):
        assert_matches(
            lambda *x, op=op: op(*x, align_corners),
            lambda *x: sampled(*x, align_corners),
            grid,
            guide,
        )


@pytest.mark.parametrize(
    ("outputs", "inputs", "offset"), [(3, 3, True), (3, 3, False), (5, 2, True), (1, 6, False)]
)
@pytest.mark.parametrize("align_corners", [False, True])
def test_apply_matches_grid_sample(device, dtype, outputs, inputs, offset, align_corners):
    def expected(grid, guide, pixels):
        matrices = sampled(grid.flatten(4), guide, align_corners).unflatten(3, (outputs, -1))
        return (matrices @ F.pad(pixels, (0, int(offset)), value=1)[..., None])[..., 0]

    grid = torch.randn(2, 2, 3, 4, outputs, inputs + offset, dtype=dtype)
    rest = (
        strided(guide_of(2, 11, 277, dtype=dtype)),
        strided(torch.randn(2, 11, 277, inputs, dtype=dtype)),
    )
    for form in (grid, grid.flatten(4)):
        assert_matches(
            lambda *x: ops.bilateral_slice_apply(*x, offset, align_corners), expected, form, *rest
        )


def test_six_axes_and_gradcheck(device):
    grid, guide, pixels = torch.randn(1, 4, 5, 3, 2, 4), guide_of(1, 3, 2), torch.randn(1, 3, 2, 3)
    assert_close(
        ops.bilateral_slice(grid, guide),
        sampled(grid.flatten(4).double(), guide.double()).view(1, 3, 2, 2, 4),
    )
    gradcheck(ops.bilateral_slice, grid, guide)
    gradcheck(ops.bilateral_slice_apply, grid, guide, pixels)


def test_an_identity_grid_changes_nothing(device):
    pixels = torch.rand(1, 13, 31, 3)
    grid = torch.eye(3, 4).expand(1, 4, 4, 8, 3, 4)
    assert torch.equal(ops.bilateral_slice_apply(grid, guide_of(1, 13, 31), pixels), pixels)


def test_deterministic_gradients(device):
    grid = torch.randn(1, 3, 3, 4, 12, requires_grad=True)
    guide = guide_of(1, 90, 80)
    pixels = torch.rand(1, 90, 80, 3)
    guide[0, 0, :2] = torch.tensor([math.nan, -math.inf])

    def gradient():
        return torch.autograd.grad(
            ops.bilateral_slice_apply(grid, guide, pixels).square().sum(), grid
        )[0]

    with deterministic():
        first, second = gradient(), gradient()
    assert torch.equal(first, second)
    assert_close(first, gradient().double())


def test_empty_images_and_bad_shapes(device):
    grid = torch.randn(1, 2, 2, 2, 12, requires_grad=True)
    ops.bilateral_slice_apply(grid, torch.empty(1, 0, 4), torch.empty(1, 0, 4, 3)).sum().backward()
    assert not grid.grad.any()
    with pytest.raises(ValueError, match=r"^grid: expected matrices with 5 columns"):
        ops.bilateral_slice_apply(grid, torch.empty(1, 2, 4), torch.empty(1, 2, 4, 4))
    with pytest.raises(ValueError, match=r"^guide: expected shape \(1, H, W\)"):
        ops.bilateral_slice(grid, torch.empty(2, 2, 4))


def test_optimising_through_the_op_converges():
    pixels = torch.rand(1, 24, 24, 3)
    grid = torch.zeros(1, 2, 2, 4, 12, requires_grad=True)
    optimizer = torch.optim.Adam([grid], 0.05)
    for _ in range(300):
        optimizer.zero_grad()
        loss = F.mse_loss(
            ops.bilateral_slice_apply(grid, pixels.mean(3), pixels), 1 - pixels.flip(3)
        )
        loss.backward()
        optimizer.step()
    assert loss < 1e-4


@pytest.mark.parametrize("kind", [torch.uint8, torch.uint16])
@pytest.mark.parametrize("size", [(7, 530), (1, 256), (3, 1)])
@pytest.mark.parametrize(
    ("depth", "sigmoid", "rest"),  # denoise, gain, strength
    [(8, False, (0, 1, 1)), (8, True, (1, 3, 0.6)), (600, False, (0.4, 0.7, 1.4))],
)
def test_fused_enhancement_is_within_one_level(device, kind, size, depth, sigmoid, rest):
    def errors():
        pixels = torch.randint(torch.iinfo(kind).max + 1, (*size, 3)).to(kind)
        ramp = torch.linspace(0.5, 1.2, depth)[:, None, None]
        grid = (torch.eye(3, 4) + 0.1 * torch.randn(1, 2, 3, 1, 3, 4)) * ramp
        look = torch.eye(4, 20)[1:] + 0.1 * torch.randn(3, 20) if sigmoid else None
        settings = grid, torch.randn(11, 5) / 2, 0.2, sigmoid, *rest, look
        expected = reference.enhance_pixels(pixels, *settings)
        bilateral.enhance_pixels(pixels, pixels, *settings)
        return (pixels.int() - expected.int()).abs()

    # A tiny photo is drawn many times: one rounding would be too large a share of it.
    found = torch.stack([errors() for _ in range(1 + 30 // (size[0] * size[1]))])
    assert found.max() <= 1 and found.float().mean() < 0.05


def test_fused_denoising_is_a_binomial_filter(device):
    pixels = torch.zeros(3, 258, 3, dtype=torch.uint8)
    pixels[1, 256, 1], pixels[0, 0, 2] = 160, 16  # where two stretches meet; in a corner
    identity = torch.eye(3, 4).expand(1, 1, 1, 1, 3, 4)
    bilateral.enhance_pixels(pixels, pixels, identity, torch.zeros(1, 5), 0, False, 1, 1, 1)
    assert pixels[:, 255:, 1].tolist() == [[10, 20, 10], [20, 40, 20], [10, 20, 10]]
    assert pixels[:2, :2, 2].tolist() == [[9, 3], [3, 1]]
    assert pixels.sum() == 176


@pytest.mark.parametrize("kind", [torch.uint8, torch.uint16])
@pytest.mark.parametrize("size", [(1, 1), (3, 50), (131, 77)])
def test_thumbnails_of_integers_are_area_means(device, kind, size):
    top = torch.iinfo(kind).max
    pixels = torch.randint(top + 1, (*size, 3))
    fine = pixels.permute(2, 0, 1).double().repeat_interleave(5, 1).repeat_interleave(5, 2) / top
    assert_close(thumbnail_of_integers(pixels.to(kind), 5)[0], F.avg_pool2d(fine, size))
