"""The files that an evaluation leaves."""

import csv
import io
from pathlib import Path
from typing import Any

from .._files import atomic, write_json, write_text
from .evaluation import Evaluation
from .page import render
from .pictures import encoded, example_picture


def write_csv(path: Path, rows: list[dict[str, Any]]) -> None:
    def as_text(value: Any) -> Any:  # which a spreadsheet would otherwise run as a formula
        risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{value}" if risky else value

    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: as_text(value) for key, value in row.items()} for row in rows)
    write_text(path, text.getvalue())


def write_results(evaluation: Evaluation, folder: Path, extra: dict[str, Any]) -> Path:
    """Returns the folder of the pictures. metrics.json comes last, as the mark of completion."""
    pictures = [example_picture(example, evaluation) for example in evaluation.examples]
    for number, picture in enumerate(pictures, 1):
        with atomic(folder / "pictures" / f"worst_{number}.png") as partial:
            partial.write_bytes(encoded(picture))
    write_text(folder / "report.html", render(evaluation, pictures))
    write_csv(folder / "scores.csv", evaluation.files)
    by_class = {"classes": evaluation.classes, "confusion": evaluation.confusion}
    details = {"protocol": evaluation.protocol, **(by_class if evaluation.classes else {})}
    write_json(folder / "metrics.json", evaluation.scores | extra | details)
    return folder / "pictures"
