"""What a study leaves: its tables and its page."""

import logging
from typing import Any

from .._files import write_text
from .._terminal import print_table
from ..report.evaluation import as_table, formatted, title_of
from ..report.files import write_csv
from ..store import study_folder
from .study import TIED, UNKNOWN, Choice, Study

_MOST_CURVES = 10  # choices, each in a colour of its own
Table = tuple[list[str], list[list[str]]]

log = logging.getLogger(__name__)


def _with_spread(key: str, figure: tuple[float, float | None] | None) -> str:
    texts = [formatted(key, each) for each in figure or () if each is not None]
    return " ± ".join(text if len(text) < 12 else f"{float(text):.4g}" for text in texts)


def _name(choice: Choice) -> str:
    return ", ".join(f"{key}={value}" for key, value in choice.settings.items()) or "All runs"


def _run_rows(study: Study) -> list[dict[str, Any]]:
    """With the validation scores of training runs, or else with what flexnet-eval scored."""
    found = [run.metrics.get("validation", run.metrics) for run in study.runs]
    numbers = (key for scores in found for key, value in scores.items() if isinstance(value, float))
    keys, rows = [key for key in dict.fromkeys(numbers) if "input" not in key], []
    for run, scores in zip(study.runs, found, strict=True):
        split = scores.get("protocol", {}).get("split", "val") if scores else None
        rows.append(
            {"run": run.folder.name, **study.shown(run, study.swept), "split": split}
            | {key: scores.get(key) for key in keys}
            | {"status": "done" if scores else "failed"}
        )
    return rows


def _ranking(study: Study) -> Table:
    key, rows = study.task.primary_metric, []
    for choice in study.choices:
        score = _with_spread(key, choice.summary("val").get(key))
        runs = f"{len(choice.runs)}{f', and {choice.failed} failed' * bool(choice.failed)}"
        seconds = f"{choice.seconds[0]:,.0f}" if choice.runs else ""
        rows.append([*choice.settings.values(), score, choice.verdict, runs, seconds])
    return [*study.varied, title_of(f"val_{key}"), "Verdict", "Runs", "Seconds a run"], rows


def _all_scores(choices: list[Choice], split: str) -> Table:
    summaries = [choice.summary(split) for choice in choices]
    keys = dict.fromkeys(key for summary in summaries for key in summary)
    rows = [[title_of(k), *(_with_spread(k, each.get(k)) for each in summaries)] for k in keys]
    return ["", *map(_name, choices)], rows


def _conclusion(study: Study) -> str:
    best, verdicts = study.choices[0], [choice.verdict for choice in study.choices]
    text = f"Best by validation: {_name(best)}."
    if tied := [_name(choice) for choice in study.choices if choice.verdict == TIED]:
        more = f", or from {len(tied) - 1} more" if len(tied) > 1 else ""
        text += f" It cannot be told apart from {tied[0]}{more}."
    if UNKNOWN in verdicts:
        text += " To tell it from chance, add seeds or folds."
    if figure := best.summary("test").get(key := study.task.primary_metric):
        text += f" On the test split, it scores {_with_spread(key, figure)}."
    return text


def write_study(study: Study) -> None:
    from ..report.page import render
    from ..report.pictures import overlaid_curves

    write_csv(study.folder / "comparison.csv", runs := _run_rows(study))
    print_table(f"Runs in {study.folder}", *as_table(runs))
    if not study.has_results:
        return
    write_csv(study.folder / "study.csv", study.rows())
    leading = [choice for choice in study.choices[:_MOST_CURVES] if choice.runs]
    histories = {_name(choice): [run.history for run in choice.runs] for choice in leading}
    keys = "train/epoch_loss", f"val/{study.task.primary_metric}"
    page = render(
        "study.html",
        name=study.folder.absolute().name,
        conclusion=_conclusion(study),
        ranking=_ranking(study),
        curves=[overlaid_curves(histories, key) for key in keys],
        validation=_all_scores(leading, "val"),
        test=_all_scores(leading[:1], "test"),
        runs=as_table(runs),
        best=study.best_run.folder.name,
    )
    write_text(study.folder / "study.html", page)
    study_folder.note_best(study.folder, study.best_run.folder)
    print_table("The study", *_ranking(study))
    log.info(_conclusion(study))
    log.info(f"Study: {study.folder / 'study.html'}")
