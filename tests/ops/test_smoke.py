"""Small runs through every family of kernels, for tools as slow as compute-sanitizer."""

import copy

import torch

from flexnet.models import FlexConvNet, HDRNet
from flexnet.ops import selfcheck
from flexnet.ops._internal import backends


def test_the_self_check_ignores_the_default_device(device):
    with torch.device("meta"):  # as unlike the generator's own as a GPU is
        assert selfcheck.disagreements(device) == []


def test_a_launch_shows_that_the_kernels_run(device):
    backend = backends.backend_for(torch.empty(0))
    assert backends.launch_problem(backend, torch.device(device)) is None


def test_both_networks_give_the_gradients_that_they_give_on_a_cpu(device):
    flex = FlexConvNet(1, 3, 0.1, (8, 8), (1, 1), terrain_cells=(2,)).double()
    photo = HDRNet(grid_size=4, thumbnail_size=8, identity_start=False).double()
    cases = {flex: [(300, 3), (300, 1)], photo: [(1, 3, 20, 30)]}
    for network, shapes in cases.items():
        inputs, twin = [torch.rand(shape).double() for shape in shapes], copy.deepcopy(network)
        network(*inputs).square().sum().backward()
        with torch.device("cpu"), backends.use(backends.cpu_backends()[-1]):
            twin.cpu()(*(each.cpu() for each in inputs)).square().sum().backward()
        for ours, expected in zip(network.parameters(), twin.parameters(), strict=True):
            # The inputs include roots of eigenvalues near 0, which keep only half of their digits.
            bound = 1e-5 * max(1, float(expected.grad.abs().max()))
            torch.testing.assert_close(ours.grad.cpu(), expected.grad, rtol=0, atol=bound)
