"""The command that compares runs. Its docstrings are the help text."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import Positional, arg

import marl_robots as mr
from marl_robots.cli.options import AsJson, Command, Overrides, optional
from marl_robots.core.files import numbered

if TYPE_CHECKING:
    from marl_robots.comparison.results import Comparison

MAX_LISTED_RUNS = 10


@dataclass(frozen=True)
class Compare(Command):
    """Compare methods over seeds and tasks: a page, CSV files and a figure for a paper."""

    runs: Annotated[Positional[tuple[str, ...]], arg(metavar="RUN...")]
    """Run folders, or folders that hold them at any depth."""
    out: Annotated[Path | None, optional("DIR")] = None
    """The default is a new folder under reports/."""
    metric: Literal["return", "success_rate", "win_rate"] = "return"
    """What to take from each run's last evaluation."""
    curves: Literal["evaluation", "training"] = "evaluation"
    """Training has more points, but plays with noise."""
    by: Annotated[tuple[str, ...], optional("SETTING...")] = ()
    """Let runs differ in these, such as env.agent_obsk, and show them as different methods."""
    json: AsJson = False

    def execute(self, overrides: Overrides, began: float) -> None:
        out = self.out or next(p for p in numbered(Path("reports"), "compare") if not p.exists())
        result = mr.compare(self.runs, out, metric=self.metric, curves=self.curves, by=self.by)
        print(*[json.dumps(result.to_dict())] if self.json else _lines(result, out), sep="\n")


def _lines(result: "Comparison", out: Path) -> Iterator[str]:
    from marl_robots.comparison.results import with_interval

    panel = result.overall
    best = panel.scores[0].method
    rows = [("Method", "Runs", "Left out", f"IQM of {panel.measure}", "P(first row beats it)")]
    for score in panel.scores:
        pair = panel.improvement(best, score.method)
        counts, chance = map(str, score[1:3]), with_interval(*pair[2:]) if pair else ""
        rows.append((score.method, *counts, panel.shown(*score[3:]), chance))  # type: ignore[arg-type]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield f"On {panel.task}, by each run's last evaluation, with 95% intervals:"
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield f"\n{result.tally}"
    for run in result.left_out[:MAX_LISTED_RUNS]:
        yield f"  {run.path} is {run.status}: {run.reason}"
    if len(result.left_out) > MAX_LISTED_RUNS:
        yield f"  The others are in {out / 'runs.csv'}."
    yield from result.notes
    yield f"The report is {out / 'report.html'}, beside figure.pdf and the CSV files."
