import json
import shlex
import signal
import socket
from pathlib import Path

import pytest
import wandb
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData
from wandb.proto import wandb_internal_pb2

from flexnet.report import wandb_logger
from tests.commands import PHOTOS, metrics, run, run_installed
from tests.interruptions import FOUR_EPOCHS, stop_in_third_epoch


def stored_records(path):
    """Reads a .wandb file: 7 bytes of header, then LevelDB's log, in blocks of 32 kB."""
    data, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + 7 : at + 7 + size], at + 7 + size
        at += -at % 32768 if -at % 32768 < 7 else 0
        if kind in (1, 4):
            yield wandb_internal_pb2.Record.FromString(pieces)
            pieces = b""


def stored(folder):
    records = [
        r for path in sorted(folder.glob("wandb/offline-*/*.wandb")) for r in stored_records(path)
    ]
    rows = [
        {
            ".".join(item.nested_key) or item.key: json.loads(item.value_json)
            for item in record.history.item
        }
        for record in records
    ]
    return records, [row for row in rows if row]


def test_wandb_gets_everything_offline_and_resumes_its_run(scans, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        stop_in_third_epoch(patch, lambda loss: signal.raise_signal(signal.SIGINT) or loss)
        printed = run(
            "train",
            *FOUR_EPOCHS,
            "logger=wandb",
            f"data.root={scans}",
            f"output_dir={tmp_path}",
            status=130,
        )
    assert "wandb sync" in printed
    (part,) = tmp_path.glob("wandb/offline-run-*")  # renamed as if a second had seen two starts
    part.rename(part.with_name(f"offline-run-20200101_000000-{part.name.split('-')[-1]}-1"))
    upload = run("train", f"resume={tmp_path}").partition("wandb login; ")[2].splitlines()[0]
    assert "2 run" in run_installed(*shlex.split(upload), "--dry-run")
    records, rows = stored(tmp_path)
    runs = [record.run for record in records if record.HasField("run")]
    assert len(runs) >= 2 and len({each.run_id for each in runs}) == 1
    config = {item.key: json.loads(item.value_json) for item in runs[0].config.update}
    assert config["data"]["root"] == "scans"
    uploaded = [r for r in records if not (r.HasField("artifact") or r.HasField("files"))]
    passed_on = [
        *map(str, uploaded),
        *((tmp_path / n).read_text() for n in ("report.html", "metrics.json")),
    ]
    assert not [text for text in passed_on if str(scans.parent) in text or str(Path.cwd()) in text]
    assert sorted({row["step"] for row in rows if "train/loss" in row}) == list(range(12))
    assert [row["step"] for row in rows if "val/miou" in row] == [2, 5, 8, 11]
    logged = {key: value for row in rows for key, value in row.items()}
    assert (
        logged["best/test_miou"] == metrics(tmp_path)["miou"]
        and logged["train/points_per_second"] > 0
    )
    for key in ("classes", "confusion", "truth", "prediction", "errors"):
        assert f"test/{key}._type" in logged
    assert logged["test/errors._type"] == "object3D"
    (model,) = [r.artifact for r in records if r.artifact.type == "model"]
    assert [entry.path for entry in model.manifest.contents] == ["model.safetensors"]
    assert (tmp_path / "history.csv").exists()


def test_wandb_gets_the_photos_and_the_guide(pairs, tmp_path):
    run("train", *PHOTOS, "logger=wandb", f"data.root={pairs}", f"output_dir={tmp_path}")
    logged = {key: value for row in stored(tmp_path)[1] for key, value in row.items()}
    assert [logged[f"test/{key}.count"] for key in ("input", "output", "target", "guide")] == [
        2
    ] * 4


@pytest.mark.parametrize(
    ("commands", "mode"),
    [
        ([], "offline"),
        (["login --no-verify " + "0" * 40], "online"),
        (["login --no-verify " + "0" * 40, "offline"], "offline"),
        (["login --no-verify " + "0" * 40, "disabled"], "disabled"),
    ],
)
def test_wandbs_own_commands_decide_the_mode(tmp_path, monkeypatch, commands, mode):
    """Nothing connects: the server is a closed port here, and no run is started."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "wandb").mkdir()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("NETRC", "WANDB_CONFIG_DIR", "HOME"):
            monkeypatch.setenv(name, str(tmp_path / name))
        monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
        for command in commands:
            run_installed("wandb", *command.split())
        wandb.teardown()
        try:
            assert wandb_logger.WandbLogger(str(tmp_path))._mode() == mode
        finally:
            wandb.teardown()


def test_tensorboard_has_curves_and_pictures(scan_run):
    events = EventAccumulator(str(scan_run / "tensorboard")).Reload()
    assert len(events.Scalars("train/loss")) == 6
    assert events.Scalars("best/test_miou")[0].value == pytest.approx(metrics(scan_run)["miou"])
    assert {"test/confusion", "test/worst_1"} <= set(events.Tags()["images"])


def test_tensorboards_hparams_have_the_settings_and_the_final_scores(scan_run):
    events = EventAccumulator(str(scan_run / "tensorboard")).Reload()
    parts = [HParamsPluginData.FromString(c) for c in events.PluginTagToContent("hparams").values()]
    (settings,) = [
        part.session_start_info.hparams for part in parts if part.HasField("session_start_info")
    ]
    assert (
        settings["task/lr"].number_value == 0.012
        and settings["data/crop_points"].number_value == 1500
    )
    (experiment,) = [part.experiment for part in parts if part.HasField("experiment")]
    assert "best/test_miou" in [metric.name.tag for metric in experiment.metric_infos]
