"""What became of each run of a sweep."""

import math
import statistics
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from marl_robots.core.files import as_csv
from marl_robots.sweeps.file import Settings

Status = Literal["finished", "failed", "unfinished"]
FIGURES = (
    "env_steps",
    "train_seconds",
    "best_return",
    "last_return",
    "best_success_rate",
    "win_rate",
    "loss_rate",
)


@dataclass(frozen=True)
class Outcome:
    run: str
    """Its folder, within the sweep's."""
    task: str
    algo: str
    seed: int
    settings: Settings
    """Those that the grid and the search gave it."""
    status: Status = "unfinished"
    summary: dict[str, Any] = field(default_factory=dict)
    """Its `summary.json`, once it has finished."""
    error: str | None = None


@dataclass(frozen=True)
class Best:
    """The best trial of a search."""

    folder: str
    settings: Settings
    score: float
    """The mean of the metric over the seeds."""


@dataclass(frozen=True)
class Sweep:
    """A sweep's folder and its runs. It can be passed wherever a path to the folder can."""

    path: Path
    runs: list[Outcome]
    metric: str | None
    """Of its search, if it has one."""

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def finished(self) -> list[Outcome]:
        return [each for each in self.runs if each.status == "finished"]

    @property
    def failed(self) -> list[Outcome]:
        return [each for each in self.runs if each.status == "failed"]

    @property
    def best(self) -> list[Best]:
        """One for each task, learner and point of the grid that has a whole trial."""
        trials: dict[Path, list[Outcome]] = defaultdict(list)
        for each in self.runs if self.metric else ():
            trials[Path(each.run).parent].append(each)
        scored: dict[Path, list[Best]] = defaultdict(list)
        for folder, runs in trials.items():
            score = score_of(runs, str(self.metric))
            if score is not None and not math.isnan(score):
                scored[folder.parent].append(Best(folder.as_posix(), runs[0].settings, score))
        return [max(each, key=lambda trial: trial.score) for each in scored.values()]

    def to_dict(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "finished": len(self.finished),
            "failed": len(self.failed),
            "runs": [asdict(each) for each in self.runs],
            "best": [asdict(each) for each in self.best],
        }

    def table(self) -> bytes:
        """As CSV."""
        names = list(dict.fromkeys(name for each in self.runs for name in each.settings))
        rows: list[Any] = [("run", "task", "algo", "seed", *names, "status", *FIGURES, "error")]
        for each in self.runs:
            cells = (
                *(each.run, each.task, each.algo, each.seed),
                *map(each.settings.get, names),
                each.status,
                *map(each.summary.get, FIGURES),
                each.error,
            )
            rows.append(cells)
        return as_csv(rows)


def score_of(runs: list[Outcome], metric: str) -> float | None:
    """Of a trial: NaN if a seed failed, and None while one is unfinished."""
    statuses = {each.status for each in runs}
    if statuses == {"finished"}:
        return statistics.fmean(each.summary[metric] for each in runs)
    return math.nan if "failed" in statuses else None
