"""The fused layers of FlexConvNet, against plain torch in float64."""

import pytest
import torch
from torch.nn import functional as F

from flexnet import ops
from flexnet.ops import dense, reference
from flexnet.ops._internal import backends
from flexnet.ops.fused import Gathered, Stage
from flexnet.ops.mixing import flex_mix
from flexnet.training import muon

from .compare import assert_close, assert_matches, gradcheck, unaligned


def table_of(rows, sources, k):
    table = torch.randint(-1, sources, (rows, k))
    table[rows // 2] = -1
    return table


@pytest.mark.parametrize(("rows", "channels"), [(1, 4), (70, 1), (300, 32), (90, 117)])
def test_flex_mix(device, dtype, rows, channels):
    positions, table = torch.randn(rows, 3, dtype=dtype), table_of(rows, rows, 7)
    graph = ops.Neighborhood(table, rows)
    inputs = [torch.randn(*shape, channels, dtype=dtype) for shape in ([rows], [3], [])]

    def ours(values, theta, bias):
        return flex_mix(values, positions.to(values.dtype), graph, theta, bias)

    def twin(values, theta, bias):
        mixed = reference.flex_conv(values, positions.double(), table, theta, bias)
        return mixed + reference.max_pool(values, table)[0] - values

    assert_matches(ours, twin, *inputs)
    assert_matches(ours, twin, unaligned(inputs[0]), *inputs[1:])
    gradcheck(ours, *inputs)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(1, 1, 1), (55, 19, 5), (900, 32, 115)])
@pytest.mark.parametrize("rectify", [False, True])
def test_linear(instruction_set, dtype, rows, inputs, outputs, rectify):
    shapes = (rows, inputs), (outputs, inputs), (outputs,)
    # Eighths add up exactly, so that no value falls on the other side of the ReLU.
    values = [torch.randint(-16, 17, shape).to(dtype) / 8 for shape in shapes]

    def ours(x, weight, bias=None):
        return dense.linear(x, weight, bias, rectify)

    def twin(*arguments):
        return F.linear(*arguments).relu() if rectify else F.linear(*arguments)

    assert_matches(ours, twin, *values)
    assert_matches(ours, twin, *values[:2])


@pytest.mark.parametrize(("rows", "channels"), [(5, 1), (300, 32), (5000, 83)])
def test_batch_norm(instruction_set, dtype, rows, channels):
    shapes = [channels], [channels], [rows, channels]
    # A mean far above the spread would show a variance that is summed carelessly.
    values = torch.randn(rows, channels, dtype=dtype) + 30
    inputs = values, *(torch.randn(shape, dtype=dtype) for shape in shapes)
    norms = [torch.nn.BatchNorm1d(channels, dtype=each) for each in (dtype, torch.float64)]

    def ours(x, weight, bias, base=None):
        return dense.batch_norm(with_weights(norms[0], weight, bias), x, base)

    def twin(x, weight, bias, base=0):
        norms[1](x.detach())
        return base + weight * (x - x.mean(0)) / (x.var(0, correction=0) + 1e-5).sqrt() + bias

    assert_matches(ours, twin, *inputs)
    assert_matches(ours, twin, *inputs[:3])
    for own, expected in zip(*(norm.buffers() for norm in norms), strict=True):
        assert_close(own, expected.double())


def with_weights(norm, weight, bias):
    del norm.weight, norm.bias
    norm.weight, norm.bias = weight, bias
    return norm


@pytest.mark.parametrize(("rows", "width", "hidden"), [(7, 1, 3), (300, 32, 32), (1100, 23, 50)])
@pytest.mark.parametrize("base", ["none", "its own rows", "other rows"])
@pytest.mark.parametrize("layers", [1, 2])
def test_batch_norm_after_layers(instruction_set, dtype, rows, width, hidden, base, layers):
    shapes = [(rows, width)] * 2 + [(width,)] * 2
    shapes += [(width, width)] if layers == 1 else [(width, hidden), (hidden, width), (hidden,)]
    # Eighths add up exactly, so that no value falls on the other side of the ReLU.
    values = [(2 * torch.randint(-8, 8, shape) + 1).to(dtype) / 8 for shape in shapes]

    def ours(x, other, scale, shift, *weights):
        norm = with_weights(torch.nn.BatchNorm1d(width, dtype=dtype), scale, shift)
        added = {"none": None, "its own rows": x, "other rows": other}[base]
        return dense.batch_norm(norm, x, added, *weights)

    def twin(x, other, scale, shift, second, *first):
        unnormed = F.linear(F.linear(x, *first).relu() if first else x, second)
        added = {"none": 0, "its own rows": x, "other rows": other}[base]
        return added + F.batch_norm(unnormed, None, None, scale, shift, training=True)

    assert_matches(ours, twin, *values)


@pytest.mark.parametrize("shape", [(1, 1), (16, 40), (83, 21), (64, 64), (70, 130)])
def test_orthogonalize(instruction_set, shape):
    matrices = torch.randn(3, *shape) * torch.tensor([1e-4, 0, 1e4])[:, None, None]
    expected = muon.orthogonalized(matrices.double())
    options = torch.tensor([shape] * 3), torch.tensor(muon._QUINTIC), muon._ITERATIONS
    backends.backend_for(matrices).run("orthogonalize", *options, matrices)
    torch.testing.assert_close(matrices.double(), expected, rtol=0, atol=1e-4)


def through(rows, weights):
    return rows.double() @ weights[:-1].double() + weights[-1]


@pytest.mark.parametrize("seed", range(24))
def test_a_stage_with_any_of_its_terms(device, dtype, seed):
    torch.manual_seed(seed)
    rows, width = [1, 47, 49, 400][seed % 4], [1, 32, 83, 48, 16][seed % 5]
    gathers = ["nothing", "maxima", "mix"][seed % 3]

    def random(*shape, chance=1.0):
        return torch.randn(shape, dtype=dtype) if torch.rand(()) < chance else None

    entry, first = random(8, width, chance=0.6), random(width + 1, 21, chance=0.6)
    second = None if first is None else random(22, width)
    stage = Stage(entry, first, second, seed % 2 == 0, random(width + 1, 5, chance=0.6))
    base = random(rows, width, chance=1 if entry is None and gathers == "nothing" else 0.5)
    inputs, guide = None if entry is None else random(rows, 7), random(rows, width, chance=0.5)
    source, positions, mixing = random(rows, width), random(rows, 3), random(6, width)
    table, gathered = table_of(rows, rows, 5), None
    expected = torch.zeros(rows, width).double() + (0 if base is None else base)
    maxima = reference.max_pool(source.double(), table)[0]
    if gathers == "maxima":
        gathered, expected = Gathered(source, ops.Neighborhood(table, rows)), expected + maxima
    elif gathers == "mix":
        gathered = Gathered(source, ops.Neighborhood(table, rows), positions, mixing)
        wide = mixing.double()
        expected += reference.flex_conv(
            source.double(), positions.double(), table, wide[:3], wide[3]
        )
        expected += wide[4] * (maxima - source) + wide[5]
    if entry is not None:
        expected += through(inputs, entry)
    if first is not None:
        expected += through(through(expected if guide is None else guide, first).relu(), second)
    expected = expected.relu() if stage.rectify else expected
    following = expected if stage.exit is None else through(expected, stage.exit)

    def run(keep):
        return stage(None if base is None else base.clone(), gathered, inputs, guide, keep)

    assert_close(run(True)[0], expected)
    assert_close(run(True)[1], following)
    assert_close(run(False)[1], following)
