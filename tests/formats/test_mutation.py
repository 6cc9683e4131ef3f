import subprocess
import sys

from tests.commands import ROOT


def test_damaged_files_are_read_or_refused():
    """In a process of its own, which has caps on memory and time, and may abort."""
    command = [sys.executable, "-m", "tests.formats.mutation", "1500"]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr[-3000:]
