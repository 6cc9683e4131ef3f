"""Runs a test's ops on the simulator."""

import contextlib

import pytest

from flexnet.ops._internal import backends
from tests.simulator.backend import simulated_gpu


@contextlib.contextmanager
def on_simulated_gpu():
    if (backend := simulated_gpu()) is None:
        pytest.skip("the simulator is not built: run make test")
    with backends.use(backend):
        yield backend
