"""The child process in which flexnet-predict works."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

COMMAND = """
import os, time
from flexnet.cli.supervision import supervised
def work():
    print(os.getpid(), flush=True)
    time.sleep(60)
if __name__ == "__main__":
    supervised(work)
"""


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]
)
def test_a_signal_to_the_command_ends_its_child(tmp_path, number, status):
    (script := tmp_path / "command.py").write_text(COMMAND)
    variables = os.environ | {"TMPDIR": str(tmp_path)}  # a killed command leaves its journal
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=variables) as job:
        child = int(job.stdout.readline())
        assert child != job.pid
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(0.5)  # the command sets its handlers after the child has started
        job.send_signal(number)
        try:
            job.communicate(timeout=10)  # the pipe stays open while the child lives
        except subprocess.TimeoutExpired:
            os.kill(child, signal.SIGKILL)
            pytest.fail("the child went on")
    assert job.returncode == status
