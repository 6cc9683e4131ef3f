"""The table that ends a --multirun sweep."""

import json
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from .._files import write_json
from .._terminal import print_table
from ..report.evaluation import as_table
from .failures import log

SETTINGS_FILE = "overrides.json"


def note_overrides(folder: Path, overrides: list[str]) -> None:
    write_json(folder / SETTINGS_FILE, dict(text.partition("=")[::2] for text in overrides))


def _rows(sweep: Path) -> tuple[list[dict[str, Any]], bool]:
    """One row per run, with the settings that differ; and whether every run finished."""
    from ..training.task_table import TASKS  # which imports torch

    folders = sorted(
        (p.parent for p in sweep.glob(f"*/{SETTINGS_FILE}")), key=lambda p: p.name.zfill(9)
    )
    settings = [json.loads((folder / SETTINGS_FILE).read_text("utf-8")) for folder in folders]
    paths = [folder / "metrics.json" for folder in folders]
    results: list[Any] = [
        json.loads(path.read_text("utf-8")) if path.exists() else {} for path in paths
    ]
    for result in results:
        result |= {f"val_{key}": value for key, value in result.get("validation", {}).items()}
    first = settings[0] if settings else {}
    swept = [key for key in first if len({each.get(key) for each in settings}) > 1]
    keys = [
        key for entry in TASKS.values() for key in (f"val_{entry.primary_metric}", *entry.formats)
    ]
    scores = [key for key in keys if any(key in r for r in results) and "input" not in key]
    rows = [
        {"run": folder.name, **{key: given.get(key) for key in swept}}
        # Without a test split, the scores that follow are those of validation.
        | {"split": result.get("protocol", {}).get("split")}
        | {key: result.get(key) for key in scores}
        | {"status": "done" if result else "failed"}
        for folder, given, result in zip(folders, settings, results, strict=True)
    ]
    return rows, all(results)


class Comparison(Callback):
    """Hydra turns a callback's exceptions into warnings, so these stop with SystemExit."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        sweep = Path(config.hydra.sweep.dir)
        going_on = OmegaConf.select(config, "resume") or OmegaConf.select(config, "overwrite")
        if not going_on and any(
            (sweep / name).exists() for name in ("multirun.yaml", "config.yaml")
        ):
            log.error(f"{sweep} already holds runs. Pick another output_dir, or pass resume=true.")
            raise SystemExit(1)

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from ..report.files import write_csv

        sweep = Path(config.hydra.sweep.dir)
        rows, finished = _rows(sweep)
        if rows:
            write_csv(sweep / "comparison.csv", rows)
            print_table(f"Runs in {sweep}", *as_table(rows))
        if not finished:
            raise SystemExit(1)
