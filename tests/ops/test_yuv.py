import pytest
import torch

from flexnet.ops._internal import backends
from flexnet.ops.yuv import Coding


@pytest.mark.parametrize("backend", backends.cpu_backends(), ids=lambda each: each.name)
@pytest.mark.parametrize(
    ("depth", "is_full", "shifts"), [(8, False, (1, 1)), (8, True, (0, 0)), (10, False, (1, 0))]
)
def test_planes_follow_bt709(backend, depth, is_full, shifts):
    kind, unit = torch.uint8 if depth == 8 else torch.uint16, 2 ** (depth - 8)
    top, block = torch.iinfo(kind).max, (1 + shifts[1], 1 + shifts[0])
    rgb = torch.randint(top + 1, (134, 70, 3))
    r, g, b = (rgb.double() / top).unbind(2)
    y = 0.2126 * r + 0.7152 * g + 0.0722 * b
    black, light, color = (0, 255, 255) if is_full else (16, 219, 224)
    chroma = torch.nn.functional.avg_pool2d(
        torch.stack([(b - y) / 1.8556, (r - y) / 1.5748]), block
    )
    expected = [unit * (black + light * y), *(unit * (128 + color * chroma))]
    planes = [torch.zeros(len(each), each.shape[1] + 5, dtype=kind) for each in expected]
    coding, back = Coding(0.2126, 0.0722, depth, is_full, shifts), torch.empty_like(rgb, dtype=kind)
    with backends.use(backend):
        coding.to_planes(rgb.to(kind), planes)
        coding.to_rgb(planes, back)
    for plane, exact in zip(planes, expected, strict=True):
        assert (plane[:, :-5].double() - exact).abs().max() < 0.51
        assert not plane[:, -5:].int().any()
    y, cb, cr = (plane[:, :-5].double() / unit for plane in planes)
    y = (y - black) / light
    (cb, cr) = (((c - 128) / color).kron(torch.ones(block)) for c in (cb, cr))
    exact = torch.stack([y + 1.5748 * cr, y - 0.187324 * cb - 0.468124 * cr, y + 1.8556 * cb], 2)
    assert (back.double() - top * exact.clamp(0, 1)).abs().max() < 0.55
    with pytest.raises(ValueError, match="planes"):
        coding.to_rgb(planes, back[1:])
