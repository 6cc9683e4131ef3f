"""Resuming somebody else's run runs none of its code without consent."""

import shutil
import sys

import pytest
import yaml

from tests.commands import run

pytestmark = pytest.mark.usefixtures("undrawn")
CODE = "import pathlib; pathlib.Path('ran').touch()\ndef same(sample): return sample\n"


@pytest.mark.parametrize("how", ["plugins", "target"])
def test_a_resumed_run_needs_trust_for_foreign_code(scan_run, tmp_path, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "theirs", raising=False)
    (tmp_path / "theirs.py").write_text(CODE)
    path = shutil.copytree(scan_run, tmp_path / "run") / "config.yaml"
    config = yaml.safe_load(path.read_text()) | {"trust": True}
    if how == "plugins":
        config["plugins"] = ["theirs"]
    else:
        config["data"]["transforms"] = [{"_target_": "theirs.same", "_partial_": True}]
    path.write_text(yaml.safe_dump(config))
    printed = run("train", "resume=run", status=1)
    assert "theirs" in printed and "trust=true" in printed and not (tmp_path / "ran").exists()
    run("train", "resume=run", "plugins=[theirs]" if how == "plugins" else "trust=true")
    assert (tmp_path / "ran").exists()
