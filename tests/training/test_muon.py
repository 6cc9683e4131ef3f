import copy

import pytest
import torch

from flexnet.models import FlexConvNet
from flexnet.models.low_light import LowLightNet
from flexnet.training.muon import MuonAdamW, hidden_matrices, orthogonalized


@pytest.mark.parametrize("shape", [(16, 40), (40, 16)])
def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrices = torch.randn(3, *shape) * torch.tensor([1e-4, 1, 1e4])[:, None, None]
    left, _, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    middle = left.mT @ orthogonalized(matrices).double() @ right.mT
    values = middle.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.65 and values.max() < 1.25
    torch.testing.assert_close(middle, values.diag_embed(), rtol=0, atol=1e-4)
    assert not orthogonalized(torch.zeros(1, *shape)).any()


@pytest.mark.parametrize("padded", [False, True])
def test_steps_agree_with_torchs_two_optimisers_across_a_reload(padded, monkeypatch):
    monkeypatch.setattr("flexnet.training.muon.on_gpu_kernels", lambda _: padded)
    start = [torch.randn(shape) for shape in [(16, 40), (16, 40), (48, 20), (3, 9)]]
    ours, theirs = ([p.clone().requires_grad_() for p in start] for _ in range(2))
    settings = {"lr": 0.01, "weight_decay": 0.1}
    peers = [
        torch.optim.Muon(theirs[:3], adjust_lr_fn="match_rms_adamw", **settings),
        torch.optim.AdamW(theirs[3:], **settings),
    ]
    state = None
    for _ in range(4):
        groups = [{"params": ours[:3], "muon": True}, {"params": ours[3:]}]
        optimizer = MuonAdamW(groups, fused=True, **settings)
        if state:
            optimizer.load_state_dict(state)
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for each in (optimizer, *peers):
            each.step()
        state = copy.deepcopy(optimizer.state_dict())
    for first, own, other in zip(start, ours, theirs, strict=True):
        assert (own - other).norm() < 0.03 * (other - first).norm()  # torch's is in bfloat16


@pytest.mark.parametrize("padded", [False, True])
def test_a_convolution_steps_as_the_matrix_of_its_output_channels(padded, monkeypatch):
    monkeypatch.setattr("flexnet.training.muon.on_gpu_kernels", lambda _: padded)
    start, gradient = torch.randn(2, 24, 4, 3, 3)
    ours, theirs = start.clone().requires_grad_(), start.flatten(1).clone().requires_grad_()
    ours.grad, theirs.grad = gradient.clone(), gradient.flatten(1).clone()
    MuonAdamW([{"params": [ours], "muon": True}], lr=0.01, weight_decay=0).step()
    torch.optim.Muon([theirs], lr=0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw").step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (theirs - start.flatten(1)).norm()


def test_muon_takes_the_wide_matrices_unless_a_network_names_its_own():
    scans, photos = FlexConvNet(3, 4, 0.5), LowLightNet()
    chosen = hidden_matrices(torch.nn.ModuleList([scans, photos]))
    wide = {p for p in scans.parameters() if p.dim() == 2 and min(p.shape) >= 16}
    assert wide and wide < chosen
    assert {photos.denoiser.middle.weight} < chosen - wide < set(photos.denoiser.parameters())
