"""Finds the compiled kernels and hands tensors to them."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import torch  # before any kernel module, so that they share torch's OpenMP runtime
from torch import Tensor
from torch.utils.dlpack import to_dlpack

INSTRUCTION_SETS = ("avx512", "avx2", "baseline")
_HUGE_OUTPUT = 4 << 20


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
        arrays = [to_dlpack(a.contiguous()) if isinstance(a, Tensor) else a for a in args]
        if not (self.gpu and args[0].is_cuda):
            return function(torch.get_num_threads(), 0, *arrays)
        with torch.cuda.device(args[0].device):
            return function(0, torch.cuda.current_stream().cuda_stream, *arrays)

    def empty(self, like: Tensor, shape: Sequence[int], dtype: torch.dtype | None = None) -> Tensor:
        result = like.new_empty(shape, dtype=dtype)
        if result.nbytes >= _HUGE_OUTPUT and result.is_cpu:
            _host.prefer_huge_pages(result.data_ptr(), result.nbytes)
        return result


def cpu_backends() -> list[Backend]:
    """The instruction sets that this processor runs, fastest first."""
    return [Backend(isa, load(f"cpu_{isa}")) for isa in INSTRUCTION_SETS if _host.supports(isa)]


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


_warned: set[str] = set()
_serves_cuda = torch.version.cuda is not None and cuda_backend() is not None


def has_kernels(device_type: str) -> bool:
    """Whether ops on this kind of device are native. Warns once for a kind where they are not."""
    if device_type in ("cpu", "meta") or (device_type == "cuda" and _serves_cuda):
        return True
    if not torch.compiler.is_compiling() and device_type not in _warned:
        _warned.add(device_type)
        remedy = " Reinstall flexnet with nvcc on the PATH." * (
            device_type == "cuda" and torch.version.hip is None
        )
        warnings.warn(
            f"flexnet has no native kernels for {device_type}, "
            f"and runs its slower plain-torch references there.{remedy}",
            stacklevel=3,
        )
    return False
