"""The stand-in for torch_scatter, against loops."""

import pytest
import torch
from torch.autograd import gradcheck

from flexnet.ops.drop_ins import torch_scatter

SCATTER = torch_scatter.functions()
REDUCTIONS = {
    "sum": lambda values: values.sum(),
    "mean": lambda values: (
        values.mean() if values.is_floating_point() else values.sum() // len(values)
    ),
    "max": lambda values: values[values.argmax()],
    "min": lambda values: values[values.argmin()],
    "mul": lambda values: values.prod(),
    "std": lambda values: (
        (values - values.mean()).square().sum() / max(len(values) - 1, 1)
    ).sqrt(),
    "logsumexp": lambda values: values.logsumexp(0),
}


def by_loops(how, src, index, count):
    """Along the middle axis of (A, E, B). Also each extreme's place."""
    values = src.new_full((src.shape[0], count, src.shape[2]), int(how == "mul"))
    args = torch.full(values.shape, src.shape[1])
    for a, place, b in torch.ones(values.shape).nonzero().tolist():
        if len(rows := (index[a, :, b] == place).nonzero()[:, 0]):
            values[a, place, b] = REDUCTIONS[how](own := src[a, rows, b])
            args[a, place, b] = rows[own.argmax() if how == "max" else own.argmin()]
    return values, args


def assert_same(found, expected, src):
    values, *args = found if isinstance(found, tuple) else [found]
    torch.testing.assert_close(values, expected[0], rtol=1e-5, atol=1e-6)
    assert all(torch.equal(each, expected[1]) for each in args)
    if src.requires_grad and src.numel():
        weights = torch.rand_like(values)
        grads = (torch.autograd.grad(each, src, weights) for each in (values, expected[0]))
        torch.testing.assert_close(*grads)


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
@pytest.mark.parametrize("shape", [(9,), (2, 9), (2, 9, 3), (0,)])
def test_scatter_with_ties_and_empty_places(how, shape, device):
    index, length = torch.randint(4, shape) * 2, shape[min(1, len(shape) - 1)]
    full = {1: index[None, ..., None], 2: index[..., None], 3: index}[len(shape)]
    for dtype in (torch.float64, torch.int64):
        src = torch.randint(-3, 3, (2, length, 3)).to(dtype).requires_grad_(dtype.is_floating_point)
        expected = by_loops(how, src, full.expand(src.shape), 8)
        assert_same(SCATTER[f"scatter_{how}"](src, index, 1, dim_size=8), expected, src)
        found = SCATTER["scatter"](src.mT, index.mT if len(shape) == 3 else full.mT, reduce=how)
        torch.testing.assert_close(found.mT, expected[0][:, : found.shape[2]])


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
def test_segments_that_are_ragged_empty_or_leave_rows_out(how, device):
    src = torch.randn(2, 9, 3, dtype=torch.float64, requires_grad=True)
    indptr = torch.tensor([[0, 2, 2, 7, 9], [1, 1, 5, 6, 8]])
    index = torch.tensor([[0, 0, 2, 2, 2, 2, 2, 3, 3], [-1, 1, 1, 1, 1, 2, 3, 3, -1]])
    expected = by_loops(how, src, index[..., None].expand(src.shape), 4)
    assert_same(SCATTER[f"segment_{how}_csr"](src, indptr), expected, src)
    torch.testing.assert_close(
        SCATTER["segment_csr"](src[1], indptr[1], reduce=how), expected[0][1]
    )
    torch.testing.assert_close(SCATTER["segment_coo"](src[0], index[0], reduce=how), expected[0][0])
    assert SCATTER["segment_csr"](src[0, :0], indptr[0, :1], reduce=how).shape == (0, 3)


def test_gathers_undo_segments():
    src, index = torch.randn(2, 3, 4), torch.tensor([[0, 0, 2], [1, 2, 2]])
    indptr = torch.tensor([[0, 2, 2, 3], [0, 0, 1, 3]])
    expected = torch.stack([src[0, index[0]], src[1, index[1]]])
    for name, given in (("gather_coo", index), ("gather_csr", indptr)):
        assert torch.equal(SCATTER[name](src, given), expected)
        assert torch.equal(SCATTER[name](src[1], given[1]), expected[1])


@pytest.mark.parametrize("how", ["mul", "std", "logsumexp"])
def test_composites(how):
    src = torch.randn(2, 8, 3, dtype=torch.float64, requires_grad=True)
    index = torch.tensor([3, 0, 0, 3, 1, 1, 3, 3])
    expected = by_loops(how, src, index[None, :, None].expand(src.shape), 4)[0]
    function = SCATTER[f"scatter_{how}"]
    torch.testing.assert_close(function(src, index, 1), expected, rtol=1e-5, atol=0)
    assert gradcheck(lambda values: function(values, index, 1)[:, [0, 1, 3]], src)


def test_softmax_holds_for_large_values():
    src = (1000 + torch.randn(6, 2, dtype=torch.float64)).requires_grad_()
    index, shape = torch.tensor([0, 2] * 3), (3, 2, 2)
    for name in ("softmax", "log_softmax"):
        function = SCATTER[f"scatter_{name}"]
        expected = getattr(torch, name)(src.view(shape), 0).view(6, 2)
        torch.testing.assert_close(function(src, index, dim=0), expected)
        assert gradcheck(lambda values: function(values, index, dim=0), src)  # noqa: B023


def test_what_out_holds_takes_part():
    src, index = torch.tensor([1.0, 5, -2]), torch.tensor([0, 1, 1])
    values, args = SCATTER["scatter_max"](src, index, out=(out := torch.full([3], 2.0)))
    assert values is out and out.tolist() == [2, 5, 2] and args.tolist() == [3, 1, 3]
    assert SCATTER["scatter_add"](src, index, out=out).tolist() == [3, 8, 2]


@pytest.mark.parametrize("wrong", [-1, 2])
def test_an_index_out_of_range_is_refused(wrong):
    with pytest.raises(IndexError):
        SCATTER["scatter"](torch.ones(2, 3), torch.tensor([0, wrong]), 0, dim_size=2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_no_precision_hides_a_nan(dtype):
    values = SCATTER["scatter_max"](
        torch.tensor([1, torch.nan], dtype=dtype), torch.tensor([0, 0])
    )[0]
    assert values.dtype == dtype and values.isnan().all()
