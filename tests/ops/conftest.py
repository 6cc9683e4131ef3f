import os
import zlib

import pytest
import torch

from flexnet.ops._internal import backends
from tests.simulator.backend import simulated_gpu

CPU = {backend.name: backend for backend in backends.cpu_backends()}
BACKENDS = [*CPU, "simulator", *["cuda"] * torch.cuda.is_available()]
if chosen := os.environ.get("FLEXNET_TEST_BACKENDS"):
    BACKENDS = chosen.split()


@pytest.fixture
def simulator(request):
    backend = simulated_gpu()
    if backend is None:
        pytest.skip("the simulator is not built: run make test")
    seed = zlib.crc32(request.node.nodeid.encode()) + int(os.environ.get("FLEXNET_TEST_SEED", 0))
    # Half of the tests get a grid of 3 blocks, so that blocks loop, as they do on huge inputs.
    backend.module.configure(seed, 3 if seed % 2 else 2**31 - 1)
    with backends.use(backend):
        yield backend


@pytest.fixture(params=BACKENDS)
def device(request):
    """Runs a test on each backend, with new tensors on its device."""
    if request.param == "cuda":
        assert backends.cuda_backend(), "a GPU is present, but the CUDA module is not built"
        # On a second stream, a kernel that launches on the default one races with its inputs.
        with torch.device("cuda"), torch.cuda.stream(torch.cuda.Stream()):
            yield "cuda"
    elif request.param == "simulator":
        request.getfixturevalue("simulator")
        yield "cpu"
    else:
        with backends.use(CPU[request.param]):
            yield "cpu"


@pytest.fixture(params=list(CPU))
def instruction_set(request):
    with backends.use(CPU[request.param]):
        yield


@pytest.fixture(params=[torch.float32, torch.float64], ids=["f32", "f64"])
def dtype(request):
    return request.param
