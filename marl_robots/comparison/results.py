"""What a comparison finds."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from marl_robots.comparison.records import COUNTED, Record

RUN_COLUMNS = (
    *("path", "task", "method", "seed", "status", "reason"),
    *("env_steps", "seconds", "score"),
)


class Score(NamedTuple):
    method: str
    runs: int
    left_out: int
    iqm: float | None
    """None if none of its runs counts."""
    low: float | None
    high: float | None


class Improvement(NamedTuple):
    method: str
    over: str
    probability: float
    low: float | None
    high: float | None


class Point(NamedTuple):
    method: str
    against: str
    """env_steps or seconds."""
    at: float
    iqm: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Panel:
    """The methods on one task, or on all."""

    task: str
    measure: str
    scores: list[Score]
    """The best first."""
    improvements: list[Improvement]
    curves: list[Point]

    def improvement(self, method: str, over: str) -> Improvement | None:
        return next((each for each in self.improvements if each[:2] == (method, over)), None)

    def shown(self, value: float | None, low: float | None, high: float | None) -> str:
        """With the digits that suit the largest score."""
        size = max(abs(score.iqm or 0) for score in self.scores) or 1
        return with_interval(value, low, high, min(9, max(0, 2 - math.floor(math.log10(size)))))


def with_interval(
    value: float | None, low: float | None, high: float | None, digits: int = 2
) -> str:
    if value is None:
        return "none"
    interval = "" if low is None else f" ({low:,.{digits}f} to {high:,.{digits}f})"
    return f"{value:,.{digits}f}{interval}"


@dataclass(frozen=True)
class Comparison:
    metric: str
    curves_from: str
    panels: list[Panel]
    """With several tasks, the first is over all of them."""
    runs: list[Record]
    notes: list[str]

    @property
    def overall(self) -> Panel:
        return self.panels[0]

    @property
    def left_out(self) -> list[Record]:
        return [run for run in self.runs if run.status != COUNTED]

    @property
    def tally(self) -> str:
        statuses = [run.status for run in self.left_out]
        rest = ", ".join(f"{statuses.count(each)} {each}" for each in dict.fromkeys(statuses))
        counts = f"{len(self.runs) - len(statuses)} of {len(self.runs)} runs counted"
        return f"{counts}; left out: {rest}." if statuses else f"{counts}."

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        """The rows of each CSV file."""
        tables = {
            name: [
                {"task": panel.task, **row._asdict()}
                for panel in self.panels
                for row in getattr(panel, name)
            ]
            for name in ("scores", "improvements", "curves")
        }
        runs = [{name: getattr(run, name) for name in RUN_COLUMNS} for run in self.runs]
        return {**tables, "runs": runs}

    def to_dict(self) -> dict[str, Any]:
        plain = {"metric": self.metric, "curves_from": self.curves_from, "notes": self.notes}
        return plain | self.tables()
