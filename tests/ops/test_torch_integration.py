"""What torch's other parts expect of an op."""

import subprocess
import sys
import threading

import pytest
import torch
from torch.utils.data import DataLoader

from flexnet import ops
from flexnet.ops import selfcheck
from flexnet.ops._internal import backends
from tests.ops.every_op import every_op, inputs, with_gradients


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_autocast_computes_in_float32(device, half):
    arguments = inputs(half)
    with torch.autocast(device, half):
        results = with_gradients(every_op, arguments)
    for ours, expected in zip(results, every_op(*(x.float() for x in arguments)), strict=False):
        torch.testing.assert_close(ours.float(), expected)
    assert all(grad.dtype == half for grad in results[-6:])


def test_devices_without_kernels_run_the_references(monkeypatch):
    arguments = inputs()
    expected = with_gradients(every_op, arguments)
    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("flexnet.ops.") and hasattr(
            module, "has_kernels"
        ):
            monkeypatch.setattr(module, "has_kernels", lambda _: False)
    for ours, native in zip(with_gradients(every_op, arguments), expected, strict=True):
        torch.testing.assert_close(ours, native, rtol=1e-4, atol=1e-4)


def test_such_a_device_gets_one_warning():
    with pytest.warns(UserWarning, match="no native kernels for xla") as caught:
        assert not backends.has_kernels(torch.device("xla")) and not backends.has_kernels(
            torch.device("xla")
        )
    assert len(caught) == 1


def test_a_second_derivative_is_right_or_raises():
    arguments = inputs(torch.float64)
    results = every_op(*arguments)
    for place in (0, 1, 2, 4, 9, 15, 16, 17, 19):
        grads = torch.autograd.grad(
            results[place].square().sum(), arguments, create_graph=True, allow_unused=True
        )
        with pytest.raises(RuntimeError, match="no second derivative"):
            sum(grad.sum() for grad in grads if grad is not None).backward(retain_graph=True)
    table = torch.randint(-1, 6, (5, 3))
    features = torch.rand(6, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: ops.sum_pool(x, table, True), [features])


def search(points):
    return ops.KnnIndex(points[0]).query(points[0], 4)[1]


def test_runs_in_forked_workers_after_the_parent_has():
    clouds = list(torch.rand(2, 20_000, 3))
    expected = [search([cloud]) for cloud in clouds]
    loader = DataLoader(clouds, num_workers=2, collate_fn=search, timeout=60)
    assert all(map(torch.equal, loader, expected))


def test_kernels_release_the_gil(monkeypatch):
    points, started, seen = torch.rand(20_000, 3), threading.Event(), []
    module = backends.backend_for(points).module
    kernel = module.knn_brute_search

    def watched(*args):
        started.set()
        kernel(*args)
        seen.append("kernel ended")

    monkeypatch.setattr(module, "knn_brute_search", watched)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so that only a release lets this thread go on
    try:
        worker = threading.Thread(
            target=ops.KnnIndex(points, method="brute").query, args=(points, 4)
        )
        worker.start()
        started.wait()
        seen.append("Python ran")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert seen == ["Python ran", "kernel ended"]


def test_the_thread_count_changes_only_rounding():
    arguments, threads = inputs(), torch.get_num_threads()
    try:
        results = [
            (torch.set_num_threads(n), with_gradients(every_op, arguments))[1] for n in (1, 5)
        ]
    finally:
        torch.set_num_threads(threads)
    torch.testing.assert_close(*results)


def test_the_self_check_passes_and_can_fail(device, monkeypatch):
    assert selfcheck.disagreements(device) == []
    monkeypatch.setattr(selfcheck, "max_pool", ops.sum_pool)
    assert selfcheck.disagreements(device) == ["max_pool"]


def test_ops_and_models_import_torch_alone():
    code = "import sys, torch; before = set(sys.modules); import flexnet.models, flexnet.nn;"
    code += "print(*{name.partition('.')[0] for name in set(sys.modules) - before})"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {
        "pytorch_lightning",
        "hydra",
        "PIL",
        "laspy",
        "rich",
        "matplotlib",
        "sympy",
    }
