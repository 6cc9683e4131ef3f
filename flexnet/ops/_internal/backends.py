"""Finds the compiled kernels and hands tensors to them."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import torch  # before any kernel module, so that they share torch's OpenMP runtime
from torch import Tensor
from torch.utils.dlpack import to_dlpack

INSTRUCTION_SETS = ("avx512", "avx2", "baseline")
_HUGE_OUTPUT = 4 << 20
_REBUILD = "run `FLEXNET_CUDA=ON pip install --force-reinstall --no-deps .` in flexnet's folder"


@functools.cache
def load(name: str) -> ModuleType:
    """From a package of its own, so that a source checkout finds the installed kernels too.

    FLEXNET_KERNELS names the folder of another build, such as one with sanitizers.
    """
    module, folder = f"flexnet_native.{name}", os.environ.get("FLEXNET_KERNELS")
    if not folder:
        return importlib.import_module(module)
    spec = importlib.machinery.PathFinder.find_spec(module, [folder])
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError(f"FLEXNET_KERNELS={folder} has no {name} module")
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


try:
    _host = load("cpu_baseline")
except ImportError as error:
    raise ImportError(
        f"flexnet's compiled kernels did not load ({error}). "
        "Build them with `pip install .` or `make install` in the flexnet repository."
    ) from error


@dataclass(frozen=True)
class Backend:
    """One compiled module. `gpu` marks the CUDA kernels, which a few ops drive differently."""

    name: str
    module: ModuleType
    gpu: bool = False

    def run(self, kernel: str, *args: Any) -> Any:
        """Call a kernel. Its outputs are contiguous, and on a GPU its first argument is there."""
        function = getattr(self.module, kernel)
        arrays = [
            to_dlpack(a.resolve_neg().contiguous()) if isinstance(a, Tensor) else a for a in args
        ]
        if not (self.gpu and args[0].is_cuda):
            return function(torch.get_num_threads(), 0, *arrays)
        # torch's public calls for the device and the stream build objects for every launch.
        index = args[0].get_device()
        stream = torch._C._cuda_getCurrentRawStream(index)
        if index == torch._C._cuda_getDevice():
            return function(0, stream, *arrays)
        with torch.cuda.device(index):
            return function(0, stream, *arrays)

    def empty(self, like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        result = like.new_empty(shape, dtype=dtype)
        if result.nbytes >= _HUGE_OUTPUT and result.is_cpu:
            _host.prefer_huge_pages(result.data_ptr(), result.nbytes)
        return result


def cpu_backends() -> list[Backend]:
    """The instruction sets that this processor runs, fastest first."""
    names = [isa for isa in INSTRUCTION_SETS if _host.supports(isa)]
    if folder := os.environ.get("FLEXNET_KERNELS"):  # which may hold only some
        names = [isa for isa in names if any(Path(folder).glob(f"cpu_{isa}.*"))]
    return [Backend(isa, load(f"cpu_{isa}")) for isa in names]


@functools.cache
def cuda_backend() -> Backend | None:
    try:
        return Backend("cuda", load("cuda"), gpu=True)
    except ModuleNotFoundError:
        return None


def _default_cpu_backend() -> Backend:
    backends = {backend.name: backend for backend in cpu_backends()}
    wanted = os.environ.get("FLEXNET_ISA") or next(iter(backends))
    if wanted not in backends:
        raise ImportError(f"FLEXNET_ISA is {wanted!r}, but this CPU runs {', '.join(backends)}.")
    return backends[wanted]


_cpu_backend = _default_cpu_backend()


@contextlib.contextmanager
def use(backend: Backend) -> Iterator[None]:
    """Run CPU tensors on `backend`, for tests and self-checks."""
    global _cpu_backend
    previous, _cpu_backend = _cpu_backend, backend
    try:
        yield
    finally:
        _cpu_backend = previous


def backend_for(tensor: Tensor) -> Backend:
    backend = _cpu_backend if tensor.is_cpu else cuda_backend() if tensor.is_cuda else None
    if backend is None:
        raise ValueError(f"flexnet has no native kernels for {tensor.device}.")
    return backend


def launch_problem(backend: Backend, device: torch.device) -> str | None:
    """Sums two numbers there. Says what went wrong, and the remedy."""
    try:
        values = torch.tensor([[1.0], [2.0]], dtype=torch.float32, device=device)
        table = torch.tensor([[0, 1]], dtype=torch.int32, device=device)
        backend.run("sum_pool", values, table, None, False, total := values.new_zeros(1, 1))
        if total.item() == 3:
            return None
        cause = "a test launch gave a wrong result"
    except RuntimeError as error:
        cause = str(error).removeprefix("flexnet: ").splitlines()[0].rstrip(".")
    if "memory" in cause:
        return f"{cause}. Free the GPU's memory, or pick another with CUDA_VISIBLE_DEVICES."
    if "driver" in cause or "toolchain" in cause:
        return f"{cause}. Update the driver, or {_REBUILD}, with an nvcc no newer than it."
    return f"{cause}. To compile for this GPU, {_REBUILD}."


@functools.cache
def _build_problem() -> str | None:
    if torch.version.hip is not None:
        return "they are written for CUDA, and this torch is for ROCm."
    try:
        backend = cuda_backend()
    except ImportError as error:
        return f"their module does not load ({error}). To mend it, {_REBUILD}."
    return (
        None
        if backend
        else f"this flexnet was built without them. With nvcc on the PATH, {_REBUILD}."
    )


_launch_problems: dict[int, str | None] = {}  # by GPU, once that is known for good


def cuda_problem(index: int) -> str | None:
    """Why the kernels cannot run on that GPU, and the remedy. None if they can."""
    if index in _launch_problems:
        return _launch_problems[index]
    if (problem := _build_problem()) or not (backend := cuda_backend()):
        return problem
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():  # even amid a trace
        problem = launch_problem(backend, torch.device("cuda", index))
    if "memory" not in (problem or ""):  # which may be free again later
        _launch_problems[index] = problem
    return problem


_warn_once = functools.cache(warnings.warn)


def _has_device_kernels(device_type: str, index: int | None) -> bool:
    problem: str | None = "there are none."
    if is_cuda := device_type == "cuda" and torch.cuda.is_available():
        index = torch.cuda.current_device() if index is None else index
        # A test launch waits for its result, which a graph that is being captured does not allow.
        is_capturing = index not in _launch_problems and torch.cuda.is_current_stream_capturing()
        problem = _build_problem() if is_capturing else cuda_problem(index)
    if problem:
        _warn_once(
            f"flexnet has no native kernels for {device_type}, and runs its slower plain-torch "
            f"references there{f': {problem}' if is_cuda else '.'}",
            stacklevel=4,
        )
    return problem is None


# What `torch.compiler.assume_constant_result` sets, without the second that its import takes.
_has_device_kernels._dynamo_marked_constant = True  # type: ignore[attr-defined]


def has_kernels(device: torch.device) -> bool:
    """Whether ops on this device are native. Warns once for a kind where they are not."""
    return device.type in ("cpu", "meta") or _has_device_kernels(device.type, device.index)


if hasattr(os, "register_at_fork"):
    # A forked child has none of OpenMP's threads, and would wait for them for ever.
    os.register_at_fork(after_in_child=functools.partial(torch.set_num_threads, 1))
