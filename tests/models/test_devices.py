"""Looks for device mistakes in the Python code, without a GPU."""

import sys

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._device import _device_constructors

from flexnet.models import FlexConvNet, HDRNet
from flexnet.tasks.segmentation.losses import lovasz_loss
from tests.ops.every_op import every_op, inputs, with_gradients
from tests.simulator.fixtures import on_simulated_gpu


class Watch(TorchFunctionMode):
    """Notes flexnet's calls that make a tensor with no device, or copy many values to the host."""

    def __init__(self):
        super().__init__()
        self.mistakes = set()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        caller, kwargs = sys._getframe(1), kwargs or {}
        homeless = function in _device_constructors() and "device" not in kwargs
        copies = function in (torch.Tensor.cpu, torch.Tensor.numpy, torch.Tensor.tolist)
        if (homeless or (copies and args[0].numel() > 16)) and caller.f_globals[
            "__name__"
        ].startswith("flexnet"):
            self.mistakes.add(f"{caller.f_code.co_filename}:{caller.f_lineno}")
        return function(*args, **kwargs)


def segment(model, device="cpu"):
    points = torch.linspace(0, 99, 900, device=device).view(-1, 3).square().remainder(9)
    logits = model(points, points[:, :2] / 9, torch.tensor([0, 100, 300], device=device))
    lovasz_loss(logits.softmax(1), (points[:, 0] / 3).long()).backward()
    return logits


def enhance(model, device="cpu"):
    images = torch.linspace(0, 1, 3600, device=device).view(2, 3, 20, 30)
    model(images).square().sum().backward()
    pixels = (images[0].permute(1, 2, 0) * 255).byte().contiguous()
    return model.eval().enhance_integers(pixels, pixels) if device == "cpu" else None


def test_both_models_run_on_the_meta_device():
    flex, hdr = FlexConvNet(2, 3, 0.5).to("meta"), HDRNet(levels=2).to("meta")
    assert segment(flex, "meta").shape == (300, 3)
    enhance(hdr, "meta")
    assert all(p.grad.is_meta for model in (flex, hdr) for p in model.parameters())


def test_the_gpu_path_names_every_device_and_gives_the_cpus_result():
    models = (
        FlexConvNet(2, 3, 0.5),
        FlexConvNet(2, 3, 0.5, conv="dense", sampling="idiss"),
        HDRNet(),
    )
    expected = [segment(model) for model in models[:2]]
    with on_simulated_gpu(), Watch() as watch:
        results = [segment(model) for model in models[:2]]
        enhance(models[2])
        with_gradients(every_op, inputs())
    assert watch.mistakes == set()
    torch.testing.assert_close(results, expected, rtol=1e-3, atol=1e-3)


def test_the_watch_can_fail():
    with Watch() as watch:
        FlexConvNet(2, 3, 0.5)  # layers make their weights on the default device
    assert watch.mistakes
