"""scripts/check_gpu.sh must not pass where a stage did not."""

import os
import subprocess
import sys

import pytest

from tests.commands import ROOT

# memcheck, which is waited for first, ends last.
STUB = """#!/bin/sh
[ "$2" = memcheck ] && sleep 0.5
echo "$2 has run"
[ "$2" != "$FAILING" ]
"""


@pytest.mark.parametrize("failing", ["memcheck", "racecheck", "synccheck", "none"])
def test_the_sanitizer_stage_fails_if_any_tool_does(tmp_path, failing):
    (stub := tmp_path / "compute-sanitizer").write_text(STUB)
    stub.chmod(0o755)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "OUT": str(tmp_path)}
    variables |= {"FAILING": failing, "PYTHON": sys.executable}
    command = [ROOT / "scripts/check_gpu.sh", "sanitizer"]
    ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert (tmp_path / "sanitizer.log").read_text().count("has run") == 3
    assert ("passed" in (tmp_path / "summary.txt").read_text()) == (failing == "none")
    assert ended.returncode == (failing != "none")
