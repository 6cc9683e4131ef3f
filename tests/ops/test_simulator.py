"""The simulator finds the faults that tests/simulator/planted_faults.cu can switch on."""

import subprocess
import sys

import pytest
import torch

FAULTS = ["none", "no barrier", "write beyond", "shared beyond", "shuffle mask", "deadlock"]
FAULTS += ["block size", "shared size", "no write"]
VALUES = torch.arange(64.0)
EXPECTED = VALUES.flip(0).view(-1, 2).flip(1).flatten()


def planted(backend, fault):
    out = backend.empty(VALUES, (64,))
    backend.run("planted", VALUES, FAULTS.index(fault), out)
    return out


def test_the_sound_kernel_passes(simulator):
    assert all(torch.equal(planted(simulator, "none"), EXPECTED) for _ in range(20))


def test_a_missing_barrier_reads_poison_in_an_order_set_by_the_seed(simulator):
    def poisoned(seed):
        simulator.module.configure(seed, 1)
        return tuple(planted(simulator, "no barrier").isnan().tolist())

    assert all(any(poisoned(seed)) for seed in range(8))
    assert poisoned(1) == poisoned(1) != poisoned(2)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("shuffle mask", "reads a lane outside its mask"),
        ("deadlock", "deadlock"),
        ("block size", "would refuse"),
        ("shared size", "would refuse"),
    ],
)
def test_faults_fail_the_launch(simulator, fault, message):
    with pytest.raises(RuntimeError, match=message):
        planted(simulator, fault)


@pytest.mark.parametrize("fault", ["write beyond", "shared beyond"])
def test_stray_writes_are_caught(simulator, fault):
    if not simulator.module.sanitized:
        with pytest.raises(RuntimeError, match="outside"):
            planted(simulator, fault)
        assert planted(simulator, "no write").isnan().sum() == 1
        return
    code = "from tests.ops.test_simulator import *; from tests.simulator.backend import *;"
    code += f"planted(simulated_gpu(), {fault!r})"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.returncode and "heap-buffer-overflow" in ended.stderr


@pytest.mark.every_kernel
def test_every_kernel_has_run(simulator):
    launches = simulator.module.launches()
    assert len(launches) > 50
    assert [name for name, count in launches.items() if count == 0] == []
