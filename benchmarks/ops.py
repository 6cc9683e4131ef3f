"""CPU ops against their peers: `python -m benchmarks.ops [--only GROUP ...]`."""

import argparse
from pathlib import Path

import torch
from matplotlib.figure import Figure

from . import knn_cases, op_cases
from .timing import HEADER, Result, machine, measure, row

GROUPS = {
    "tree": knn_cases.trees,
    "padded": op_cases.padded_knn,
    "lookups": knn_cases.lookups,
    "64d": knn_cases.high_dimensions,
    "flex": op_cases.flex,
    "slice": op_cases.slices,
    "conv": op_cases.convolutions,
}


def plot(results: list[Result], path: Path) -> None:
    figure = Figure(figsize=(11, 0.3 * len(results) + 1.2), layout="constrained")
    axes = figure.subplots()
    rows = range(len(results))
    bars = axes.barh(rows, [result.ratio for result in results], color="#4c78a8")
    axes.bar_label(
        bars, [f"{r.ratio:.3g}x {r.peer.replace('`', '')}" for r in results], padding=4, size=8
    )
    axes.plot(
        [result.target or 0 for result in results],
        rows,
        "|",
        color="#e45756",
        ms=14,
        label="target",
    )
    axes.set_yticks(rows, [result.name.replace("`", "") for result in results], size=8)
    axes.set(xscale="log", xlim=(0.4, 1500), xlabel="Speed relative to the fastest peer")
    axes.invert_yaxis()
    axes.legend()
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--output", type=Path, default=Path("outputs/benchmarks"))
    arguments = parser.parse_args()
    torch.manual_seed(0)
    print(machine(), HEADER, sep="\n\n")
    results = []
    for group in arguments.only:
        for case in GROUPS[group]("cpu"):
            results.append(measure(case, arguments.rounds))
            print(row(results[-1]), flush=True)
    arguments.output.mkdir(parents=True, exist_ok=True)
    table = "\n".join([machine(), "", HEADER, *map(row, results), ""])
    (arguments.output / "ops.md").write_text(table)
    plot(results, arguments.output / "ops.png")
    print(f"Wrote ops.md and ops.png to {arguments.output}")


if __name__ == "__main__":
    main()
