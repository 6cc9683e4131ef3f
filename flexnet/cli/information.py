"""flexnet-info."""

import torch

from .._terminal import print_table
from ..errors import InputError
from ..ops import _native
from ..ops.selfcheck import disagreements
from .run_folder import versions
from .settings import Config


def run(_config: Config) -> None:
    print_table(
        "Versions",
        ["Package", "Version"],
        [*versions().items(), ("threads", torch.get_num_threads())],
    )
    rows, failed = [], False
    backends = [(f"CPU, {backend.name}", backend, "cpu") for backend in _native.cpu_backends()]
    if _native.cuda_backend() and torch.cuda.is_available():
        backends.append((f"CUDA, {torch.cuda.get_device_name()}", backends[0][1], "cuda"))
    for name, backend, device in backends:
        with _native.use(backend):
            wrong = disagreements(device)
        failed |= bool(wrong)
        default = device == "cpu" and backend == _native.backend_for(torch.empty(0))
        verdict = f"DISAGREES in {', '.join(wrong)}" if wrong else "agrees with the reference"
        rows.append((name + " (in use)" * default, verdict))
    if not _native.cuda_backend():
        rows.append(("CUDA", "not built; reinstall with nvcc on the PATH"))
    elif not torch.cuda.is_available():
        rows.append(("CUDA", "built, not checked: torch finds no GPU"))
    print_table("Kernels", ["Backend", "State"], rows)
    if failed:
        raise InputError(
            "A backend gives wrong results. FLEXNET_ISA=baseline picks the plainest one."
        )
