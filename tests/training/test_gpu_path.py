"""What lies around the CUDA kernels, without a GPU: failures are injected, and calls counted."""

import collections
import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import yaml
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import LambdaCallback
from torch.utils._python_dispatch import TorchDispatchMode

import flexnet
from flexnet.data import CloudData
from flexnet.errors import InputError
from flexnet.inference.blocks import BlockRunner
from flexnet.models import FlexConvNet
from flexnet.ops import selfcheck
from flexnet.ops._internal import backends
from flexnet.survey.engine import readers_for
from flexnet.tasks import Segmentation
from flexnet.tasks.segmentation.classifier import Classifier
from flexnet.training import hardware
from flexnet.training.callbacks import Progress
from flexnet.training.run_config import settled
from tests.commands import PHOTOS, ROOT, SCANS, last_checkpoint, run, street
from tests.simulator.fixtures import on_simulated_gpu

pytestmark = pytest.mark.usefixtures("undrawn")

FAILURES = {
    "no kernel image is available for execution on the device": "To compile for this GPU",
    "CUDA driver version is insufficient for CUDA runtime version": "Update the driver",
    "the provided PTX was compiled with an unsupported toolchain": "Update the driver",
    "out of memory": "Free the GPU's memory",
    None: "built without them",
}
OUT_OF_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.fixture
def gpu(monkeypatch):
    """torch finds one, and a launch there runs `gpu.kernel` on the CPU."""
    state = SimpleNamespace(kernel=backends.cpu_backends()[0].module)
    launch = backends.launch_problem
    for name, value in {"is_available": True, "device_count": 1, "current_device": 0}.items():
        monkeypatch.setattr(torch.cuda, name, lambda value=value: value)
    monkeypatch.setattr(backends, "launch_problem", lambda b, _: launch(b, torch.device("cpu")))
    monkeypatch.setattr(
        backends, "cuda_backend", lambda: state.kernel and backends.Backend("cuda", state.kernel)
    )
    monkeypatch.setattr(backends, "_launch_problems", {})
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    backends._warn_once.cache_clear(), backends._build_problem.cache_clear()
    yield state
    backends._build_problem.cache_clear(), hardware._warn_once.cache_clear()


def failing(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize(("cause", "remedy"), FAILURES.items())
def test_auto_falls_back_and_a_request_fails(gpu, cause, remedy, scan_model, warnings_logged):
    error = RuntimeError(f"flexnet: a CUDA kernel failed: {cause}")
    gpu.kernel = cause and SimpleNamespace(sum_pool=failing(error))
    labeller = flexnet.load(scan_model)
    assert labeller.device.type == "cpu" and hardware.chosen_device("auto").type == "cpu"
    (warning,) = warnings_logged
    assert remedy in warning and (cause or "") in warning and "with the CPU" in warning
    for request in ("cuda", "gpu", "cuda:0", torch.device("cuda")):
        with pytest.raises(InputError, match=remedy):
            flexnet.load(scan_model, request)
    assert remedy in run("train", "trainer=gpu", status=1)
    assert remedy in selfcheck.check_backends()[-1].state
    with pytest.warns(UserWarning, match=remedy):
        assert not backends.has_kernels(torch.device("cuda"))


def test_a_kernel_that_does_nothing_is_noticed(gpu):
    gpu.kernel = SimpleNamespace(sum_pool=lambda *_: None)
    assert "wrong result" in backends.cuda_problem(0)


def test_a_working_gpu_is_taken_and_fed(gpu, monkeypatch):
    assert hardware.chosen_device("auto") == torch.device("cuda", 0) and backends.has_kernels(
        torch.device("cuda")
    )
    with pytest.raises(InputError, match="no cuda:1"):
        hardware.chosen_device("cuda:1")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))

    def loading(*arguments):
        config = yaml.safe_load(run("train", *arguments, "--cfg", "job", "--resolve"))
        data = settled(config, [each.partition("=")[0] for each in arguments])["data"]
        return data["batch_size"], data["num_workers"]

    assert loading("experiment=lidarhd") == (16, 5) and loading("task=enhancement") == (32, 5)
    assert loading("data=clouds", "data.batch_size=3", "data.num_workers=0") == (3, 0)
    assert loading("data=clouds", "trainer=cpu") == (3, 0) and loading() == (2, 5)


def test_tf32_is_off_unless_it_is_asked_for():
    for precision, expected in [("tf32", True), (None, True), ("32", False)]:
        hardware.set_tf32(torch.device("cuda"), precision)
        assert torch.backends.cuda.matmul.allow_tf32 is torch.backends.cudnn.allow_tf32 is expected


@pytest.mark.parametrize("overlap", [32, 4000])  # by area; as interleaved samples
def test_prediction_retries_with_smaller_tiles(scan_model, monkeypatch, warnings_logged, overlap):
    cloud, sizes, classify = street(9, density=12), [], Classifier.__call__
    expected = flexnet.load(scan_model)(cloud.xyz, rgb=cloud.rgb).codes

    def within(most):
        def limited(self, block):
            sizes.append(size := len(block.records))
            return failing(OUT_OF_MEMORY)() if size > most else classify(self, block)

        monkeypatch.setattr(Classifier, "__call__", limited)
        return flexnet.load(scan_model, overlap=overlap)(cloud.xyz, rgb=cloud.rgb).codes

    codes = within(0.7 * len(cloud))
    assert codes.min() >= 0 and np.mean(codes == expected) > 0.8
    assert sizes[0] == len(cloud) and max(sizes[1:]) < 0.7 * len(cloud)
    assert sum("Out of memory" in message for message in warnings_logged) == 1
    with pytest.raises(InputError, match="no memory for even"):
        within(0)


def test_training_names_what_to_lower(scans, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "backward", lambda *_, **__: failing(OUT_OF_MEMORY)())
    printed = run("train", *SCANS, f"data.root={scans}", f"output_dir={tmp_path}/a", status=1)
    assert "data.batch_size (now 2) or data.crop_points (now 1500)" in printed
    printed = run("train", *PHOTOS, f"data.root={pairs}", f"output_dir={tmp_path}/b", status=1)
    assert "data.sample_size (now 96)" in printed and "Traceback" not in printed


def test_workers_that_persist_and_resume_see_the_same_samples(pairs, tmp_path):
    common = [*PHOTOS, f"data.root={pairs}", "trainer.max_epochs=3", "trainer.precision=tf32"]
    common += ["task.scheduler={_target_:torch.optim.lr_scheduler.ConstantLR,_partial_:true}"]
    run("train", *common, f"output_dir={tmp_path}/a")
    run("train", *common, "data.num_workers=1", "trainer.max_epochs=1", f"output_dir={tmp_path}/b")
    run("train", f"resume={tmp_path}/b", "trainer.max_epochs=3")
    torch.testing.assert_close(*(last_checkpoint(tmp_path / name)["weights"] for name in "ab"))


class Calls(TorchDispatchMode):
    """Views launch nothing, and are left out. A flexnet op counts once."""

    def __init__(self):
        super().__init__()
        self.ops, self.reads = collections.Counter(), 0

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        self.ops[str(op)] += not op.is_view
        is_sized = torch.Tag.dynamic_output_shape in op.tags
        if op is torch.ops.aten.index.Tensor:  # its size depends on data only for a mask
            is_sized = any(i is not None and i.dtype == torch.bool for i in args[1])
        self.reads += is_sized
        return op(*args, **(kwargs or {}))


@pytest.fixture
def reads(monkeypatch):
    """Every call of the four methods, also from within an op, where a mode would not see it."""
    found = []
    for name in ("item", "tolist", "__bool__", "__int__", "__float__", "__index__"):

        def noted(self, original=getattr(torch.Tensor, name)):  # noqa: B008
            found.append(sys._getframe(1).f_code.co_name)
            return original(self)

        monkeypatch.setattr(torch.Tensor, name, noted)
    return found


def test_a_training_step_makes_few_calls_and_reads(scans, reads, monkeypatch):
    data, calls = CloudData(str(scans), crop_points=200, batch_size=2), Calls()
    task = Segmentation(model=FlexConvNet(**data.model_arguments), data=data, optimizer="muon")
    batches, counted = [data.collate([data.samples[0], data.samples[1]])] * 2, []

    def start(trainer, *_):
        if trainer.global_step:  # the first step also makes the optimiser's state
            reads.clear(), calls.__enter__()

    def end(trainer, *_):
        if trainer.global_step == 2:
            calls.__exit__(None, None, None), counted.extend(reads)

    watch = LambdaCallback(on_train_batch_start=start, on_train_batch_end=end)
    unused = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    trainer = Trainer(
        max_epochs=1,
        limit_val_batches=0,
        callbacks=[Progress(), watch],
        **unused,
        accelerator="cpu",
    )
    with on_simulated_gpu() as backend:
        monkeypatch.setattr(type(backend), "run", backends.Backend.run)  # its guards read values
        trainer.fit(task, torch.utils.data.DataLoader(batches, batch_size=None))
    assert 300 < calls.ops.total() <= 600, calls.ops
    assert 4 <= calls.reads + len(counted) <= 8, counted


def test_a_forward_pass_on_the_cpu_reads_few_values(reads):
    network = FlexConvNet(2, 3, 0.05)
    for each in (network, network.eval().folded()):
        reads.clear()
        each(torch.rand(3000, 3), torch.rand(3000, 2), torch.tensor([0, 1000, 3000]))
        assert 1 <= len(reads) <= 10, reads


def test_coordinates_pass_through_no_product_that_tf32_or_autocast_would_round():
    network, points = FlexConvNet(2, 3, 0.1, terrain_cells=(2, 6)), torch.rand(900, 3) + 1000
    expected = network.pyramid(points)
    with on_simulated_gpu(), torch.autocast("cpu", torch.bfloat16), Calls() as calls:
        pyramid = network.pyramid(points)
    assert calls.ops and not [op for op in calls.ops if "mm" in op or "conv" in op]
    for ours, plain in zip(pyramid.levels, expected.levels, strict=True):
        torch.testing.assert_close(ours.positions, plain.positions)


def test_both_tasks_train_without_the_libraries_of_commands_and_formats():
    absent = "hydra omegaconf wandb pooch pyproj webencodings laspy lazrs pye57 plyfile"
    absent += " imagecodecs tifffile pillow_heif skimage av rawpy onnx"
    code = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}));"
    code += "from benchmarks.training import main; main('cpu', 20)"
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0 and "enhancement: validation" in ended.stdout, ended.stderr


def test_the_tensors_own_gpu_is_probed_and_never_during_a_capture(gpu, monkeypatch):
    probed = []

    def launch(_, device):
        probed.append(device.index)
        return "out of memory" if device.index == 0 else None

    monkeypatch.setattr(backends, "launch_problem", launch)
    assert backends.has_kernels(torch.device("cuda", 1)) and probed == [1]
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    assert backends.has_kernels(torch.device("cuda", 2)) and probed == [1]


def test_threads_follow_the_cores_and_the_memory(monkeypatch):
    def threads(cores, memory_gb, device):
        monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
        labeller = flexnet.load("airborne", "cpu", memory_gb=memory_gb)
        blocks = BlockRunner(labeller.model, labeller.spec, labeller.settings, torch.device(device))
        return readers_for(cores, memory_gb), blocks.workers

    assert threads(1, 4, "cpu") == (1, 1) and threads(2, 0.5, "cpu") == (2, 2)
    assert threads(16, 4, "cpu") == (9, 3) and threads(16, 4, "cuda") == (9, 8)
    assert threads(16, 64, "cuda") == (16, 16)
