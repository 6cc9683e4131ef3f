"""The files that an evaluation leaves."""

import csv
import io
import logging
from pathlib import Path
from typing import Any

from .._files import without_paths, write_bytes, write_json, write_text
from .._terminal import print_table
from .evaluation import Evaluation, History, as_table

log = logging.getLogger(__name__)


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    def as_text(value: Any) -> Any:  # which a spreadsheet would otherwise run as a formula
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


def write_results(
    evaluation: Evaluation,
    primary: str,
    folder: Path,
    extra: dict[str, Any],
    history: History,
    prints: bool = True,
) -> None:
    """metrics.json comes last, as the mark of completion. `primary` is the score of an example."""
    from .page import encoded, render
    from .pictures import curves_picture, example_picture
    from .turntable import of_examples

    evaluation.protocol = without_paths(evaluation.protocol)
    pictures = [example_picture(example) for example in evaluation.examples]
    for number, picture in enumerate(pictures, 1):
        write_bytes(folder / "pictures" / f"worst_{number}.png", encoded(picture))
    shown: dict[str, Any] = {
        "primary": primary,
        "pictures": pictures,
        "curves": curves_picture(history),
    }
    if any(clouds := of_examples(evaluation.examples)):
        shown["clouds"] = clouds
    write_text(folder / "report.html", render("evaluation.html", evaluation=evaluation, **shown))
    write_csv(folder / "scores.csv", evaluation.files)
    by_class = {"classes": evaluation.classes, "confusion": evaluation.confusion}
    details = {"protocol": evaluation.protocol, **(by_class if evaluation.classes else {})}
    write_json(folder / "metrics.json", evaluation.scores | extra | details)
    if prints and evaluation.classes:
        print_table("Classes", *as_table(evaluation.classes))
    scored = f"{evaluation.protocol['split']}, {len(evaluation.files):,} files"
    rows = evaluation.comparison if evaluation.rivals else [evaluation.scores]
    if prints:
        print_table(f"Scores ({scored})", *as_table(rows))
    log.info(f"Report: {folder / 'report.html'}")
    if pictures:
        log.info(f"Pictures: {folder / 'pictures'}")
