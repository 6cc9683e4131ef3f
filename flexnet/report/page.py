"""report.html: one file, with nothing to fetch."""

import base64
from collections.abc import Sequence
from html import escape

import numpy as np

from .evaluation import Evaluation, PhotoExample, as_table, formatted, title_of
from .pictures import encoded

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2733; max-width: 70rem; margin: 2rem auto;
  padding: 0 1rem; }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d8dee6; }
h3, td { overflow-wrap: anywhere; }
img { max-width: 100%; }
.scores { display: flex; flex-wrap: wrap; gap: .7rem; }
.scores div { background: #f0f4f9; border-radius: .5rem; padding: .6rem 1.1rem; }
.scores b { display: block; font-size: 1.7rem; }
.scroll { overflow: auto; max-height: 34rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .8rem; text-align: right; border-bottom: 1px solid #e6eaf0; }
th:first-child, td:first-child, .protocol td { text-align: left; }
thead th { position: sticky; top: 0; background: #fff; }
.slider { position: relative; width: fit-content; max-width: 100%; --at: 50%; }
.slider img { display: block; }
.slider .before { position: absolute; top: 0; clip-path: inset(0 calc(100% - var(--at)) 0 0); }
.slider input { width: 100%; margin: .4rem 0; }
"""


def _image(picture: np.ndarray, description: str, kind: str = "PNG", name: str = "") -> str:
    source = f"data:image/{kind.lower()};base64,{base64.b64encode(encoded(picture, kind)).decode()}"
    return f'<img class="{name}" alt="{escape(description)}" src="{source}">'


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], name: str = "") -> str:
    head = "".join(f"<th>{escape(title)}</th>" for title in header)
    body = "".join(f"<tr>{''.join(f'<td>{escape(c)}</td>' for c in row)}</tr>" for row in rows)
    return f'<div class="scroll {name}"><table><thead><tr>{head}</tr></thead>{body}</table></div>'


def _confusion(evaluation: Evaluation) -> str:
    names, rows = [escape(name) for name in evaluation.class_names], []
    for name, counts in zip(names, evaluation.confusion, strict=True):
        shades = (0.6 * (count / max(sum(counts), 1)) ** 0.5 for count in counts)
        cells = (
            f'<td style="background:rgba(60,130,220,{shade:.2f})">{count:,}</td>'
            for count, shade in zip(counts, shades, strict=True)
        )
        rows.append(f"<tr><th>{name}</th>{''.join(cells)}</tr>")
    head = "".join(f"<th>{name}</th>" for name in ["Truth ↓ Prediction →", *names])
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead>{"".join(rows)}</table></div>'


def _slider(example: PhotoExample) -> str:
    after = _image(example.pictures["output"], "After", "JPEG")
    before = _image(example.pictures["input"], "Before", "JPEG", "before")
    move = "this.parentNode.style.setProperty('--at', this.value + '%')"
    control = (
        f'<input type="range" aria-label="Before on the left, after on the right" oninput="{move}">'
    )
    return f'<div class="slider">{after}{before}{control}</div>'


def render(evaluation: Evaluation, pictures: list[np.ndarray]) -> str:
    """`pictures` has one for each example."""
    key = next(iter(evaluation.scores))
    cards = (
        f"<div>{title_of(k)}<b>{formatted(k, v)}</b></div>" for k, v in evaluation.scores.items()
    )
    protocol = [[title_of(name), str(value)] for name, value in evaluation.protocol.items()]
    parts = [f'<div class="scores">{"".join(cards)}</div>']
    parts += ["<h2>Protocol</h2>", _table([], protocol, "protocol")]
    if evaluation.classes:
        parts += ["<h2>Classes</h2>", _table(*as_table(evaluation.classes))]
        parts += ["<h2>Confusion matrix, in points</h2>", _confusion(evaluation)]
    parts.append("<h2>Worst cases</h2>")
    scores = {row["file"]: row[key] for row in evaluation.files}
    for example, picture in zip(evaluation.examples, pictures, strict=True):
        score = f"{title_of(key)}: {formatted(key, scores[example.name])}"
        parts += [
            f"<h3>{escape(example.name)} ({score})</h3>",
            _image(picture, example.name, "JPEG"),
        ]
        parts += [_slider(example)] if isinstance(example, PhotoExample) else []
    parts += ["<h2>Files</h2>", _table(*as_table(evaluation.files))]
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>flexnet report</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><style>{_STYLE}</style><h1>Evaluation</h1>\n'
        + "\n".join(parts)
        + "</html>\n"
    )
