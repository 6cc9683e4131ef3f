"""A study's folder: a run's folder for each job of a sweep, with the settings that it got."""

import copy
import hashlib
import json
import uuid
from pathlib import Path
from typing import Any

import yaml

from .._files import write_json
from ..errors import InputError

Overrides = dict[str, str]  # as they were typed
STUDY_FILE, SETTINGS_FILE = "study.json", "overrides.json"
_DIGEST_FILE = ".config.json"
# They say how a job is run, and not what it learns.
_WITHOUT_EFFECT = ("resume", "output_dir", "trust", "logger", "data.num_workers", "data.cache_dir")


def overrides_of(texts: list[str]) -> Overrides:
    return dict(text.partition("=")[::2] for text in texts)


def _that_count(overrides: Overrides) -> Overrides:
    plain = {key.lstrip("+"): value for key, value in overrides.items()}
    return {key: value for key, value in plain.items() if key not in _WITHOUT_EFFECT}


def _read(path: Path) -> dict[str, str]:
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is damaged. Restore it, or remove it.") from error


def runs_in(study: Path) -> dict[Path, Overrides]:
    paths = sorted(study.glob(f"*/{SETTINGS_FILE}"), key=lambda path: path.parent.name.zfill(9))
    return {path.parent: _that_count(_read(path)) for path in paths}


def is_in_study(run: Path) -> bool:
    return (run / SETTINGS_FILE).exists()


def _digest(config: dict[str, Any]) -> str:
    values = copy.deepcopy(config)
    for section, _, name in (key.rpartition(".") for key in _WITHOUT_EFFECT):
        ((values.get(section) or {}) if section else values).pop(name, None)
    return hashlib.sha256(yaml.safe_dump(values).encode()).hexdigest()


def folder_for(numbered: Path, overrides: Overrides, config: dict[str, Any]) -> Path:
    """That of an earlier job with this `config`; or else the `numbered` one, if that is free."""
    digest = _digest(config)
    for run, known in runs_in(numbered.parent).items():
        stored, is_same_command = _read(run / _DIGEST_FILE), known == _that_count(overrides)
        if stored.get("sha256") == digest or (is_same_command and not stored):
            return run
        if is_same_command:
            raise InputError(
                f"The config files have changed since {run} began, so its results would be taken "
                "for the new ones. Pick another output_dir."
            )
    if is_in_study(folder := numbered):
        folder = numbered.with_name(f"{numbered.name}_{digest[:6]}")
    write_json(folder / _DIGEST_FILE, {"sha256": digest})
    write_json(folder / SETTINGS_FILE, overrides)
    return folder


def start(study: Path, overrides: Overrides, is_training: bool, adds: bool) -> None:
    """The same command may always go on. Another of its kind may, if it `adds` to the study."""
    facts, command = _read(study / STUDY_FILE), repr(_that_count(overrides))
    if facts.get("kind", kind := "train" if is_training else "eval") != kind:
        raise InputError(f"{study} holds a sweep of flexnet-{facts['kind']}. Pick another folder.")
    is_used = facts or any((study / name).exists() for name in ("multirun.yaml", "config.yaml"))
    if is_used and not adds and facts.get("command") != command:
        raise InputError(
            f"{study} already holds runs. Pick another output_dir, or pass resume=true."
        )
    group = f"{study.absolute().name}-{uuid.uuid4().hex[:4]}"
    write_json(study / STUDY_FILE, {"group": group, "kind": kind} | facts | {"command": command})


def refuse_as_a_run(folder: Path) -> None:
    if (folder / STUDY_FILE).exists():
        raise InputError(
            f"{folder} holds a study. To go on with it, repeat its --multirun command."
        )


def group_of(study: Path) -> str | None:
    """The name under which dashboards keep its runs together."""
    return _read(study / STUDY_FILE).get("group")


def note_best(study: Path, run: Path) -> None:
    write_json(study / STUDY_FILE, _read(study / STUDY_FILE) | {"best": run.name})


def best_run(folder: Path) -> Path:
    """A study's; or the folder itself, if it is none."""
    return folder / _read(folder / STUDY_FILE).get("best", "")
