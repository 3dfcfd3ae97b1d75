"""Draws the evaluations of some runs against the clock: one panel for each learner."""

import argparse
import csv
import json
import math
import statistics
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

COLUMNS = 5


def curve(run):
    with (run / "metrics.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["eval_return"]]
    return [float(row["seconds"]) / 60 for row in rows], [float(row["eval_return"]) for row in rows]


def draw(runs, out):
    curves = defaultdict(list)
    for run in runs:
        summary = json.loads((run / "summary.json").read_text())
        curves[summary["algo"]].append(curve(run))
    rows = math.ceil(len(curves) / COLUMNS)
    figure = Figure(figsize=(10, 2.1 * rows + 0.6), dpi=100, layout="constrained")
    panels = figure.subplots(rows, COLUMNS, sharex=True, sharey=True).flatten()
    ranked = sorted(curves, key=lambda algo: -statistics.median(max(y) for _, y in curves[algo]))
    for panel, algo in zip(panels, ranked, strict=False):
        for other in ranked:
            panel.plot(*curves[other][0], color="0.85", linewidth=1)
        for own in curves[algo]:
            panel.plot(*own, ".-", color="C0")
        panel.set(title=algo, xlim=(0, None))
        panel.tick_params(labelbottom=True)
    for panel in panels[len(ranked) :]:
        panel.remove()
    figure.suptitle(f"{summary['task']}: each seed in blue, the other learners in grey")
    figure.supxlabel("minutes")
    figure.supylabel("return without noise")
    figure.savefig(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    draw(arguments.runs, arguments.out)
