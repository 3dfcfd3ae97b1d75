"""From runs to the scores, probabilities and curves of each task, and of all tasks together."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np

from marl_robots.comparison.grouping import counted, grouped
from marl_robots.comparison.records import Record
from marl_robots.comparison.results import Improvement, Panel, Point, Score
from marl_robots.comparison.statistics import (
    Array,
    interquartile_mean,
    probability_of_improvement,
    resampled,
)

ALL_TASKS = "all tasks"
RESAMPLES, FEWER_RESAMPLES = 10_000, 2_000
"""For a score, and for each of the many pairs and points."""
CURVE_POINTS = 31
AXES = ("env_steps", "seconds")

Strata = Sequence[Sequence[Record]]
"""One method's runs, by task."""
Scale = Callable[[str, Array], Array]
"""From a task's name and its values."""


def task_panel(task: str, records: Sequence[Record], metric: str, curves: str) -> Panel:
    return _panel(task, metric.replace("_", " "), records, curves, lambda task, values: values)


def overall_panel(records: Sequence[Record], metric: str, curves: str) -> Panel:
    """Returns are scaled so that each task's evaluations span 0 to 1. Rates already compare."""
    if metric != "return":
        return task_panel(ALL_TASKS, records, metric, curves)
    ends = {}
    for task, own in grouped(counted(records), lambda record: record.task).items():
        seen = np.concatenate([(*record.evaluations[2, :-1], record.score) for record in own])
        ends[task] = (seen.min(), np.ptp(seen) or 1.0)

    def scale(task: str, values: Array) -> Array:
        return (values - ends[task][0]) / ends[task][1]

    return _panel(ALL_TASKS, "normalised return", records, curves, scale)


def _panel(task: str, measure: str, records: Sequence[Record], curves: str, scale: Scale) -> Panel:
    scores, finals = [], {}
    points: list[Point] = []
    for method, own in sorted(grouped(records, lambda record: record.method).items()):
        # In a fixed order, so that the intervals do not depend on how the runs were named.
        kept = sorted(counted(own), key=lambda record: (record.task, record.seed, record.score))
        counts = (method, len(kept), len(own) - len(kept))
        if not kept:
            scores.append(Score(*counts, None, None, None))
            continue
        strata = list(grouped(kept, lambda record: record.task).values())
        finals[method] = [scale(s[0].task, np.array([r.score for r in s])) for s in strata]
        shares = resampled(list(map(len, strata)), RESAMPLES)
        scores.append(Score(*counts, *interquartile_mean(finals[method], shares)))
        points += _curves(method, strata, curves, scale, [s[: FEWER_RESAMPLES + 1] for s in shares])
    scores.sort(key=lambda score: np.inf if score.iqm is None else -score.iqm)
    ranked = {score.method: finals[score.method] for score in scores if score.runs}
    return Panel(task, measure, scores, list(_improvements(ranked)), points)


def _improvements(finals: Mapping[str, Sequence[Array]]) -> Iterator[Improvement]:
    # Each side of a pair has its own random stream, as the two methods' runs are independent.
    ours, theirs = (
        {
            name: resampled(list(map(len, own)), FEWER_RESAMPLES, seed)
            for name, own in finals.items()
        }
        for seed in (1, 2)
    )
    for a, b in combinations(finals, 2):
        value, low, high = probability_of_improvement(finals[a], finals[b], ours[a], theirs[b])
        yield Improvement(a, b, value, low, high)
        yield Improvement(b, a, 1 - value, *(None if x is None else 1 - x for x in (high, low)))


def _curves(
    method: str, strata: Strata, source: str, scale: Scale, shares: Sequence[Array]
) -> Iterator[Point]:
    """Only where every run has been, so that no run is extrapolated and none drops out."""
    series = [
        [record.training if source == "training" else record.evaluations for record in own]
        for own in strata
    ]
    every = [each for own in series for each in own]
    if not all(each.size for each in every):
        return
    for row, against in enumerate(AXES):
        start, end = max(each[row, 0] for each in every), min(each[row, -1] for each in every)
        if start > end:
            continue
        grid = np.unique(np.linspace(start, end, CURVE_POINTS))
        values = [
            scale(runs[0].task, np.array([np.interp(grid, each[row], each[2]) for each in own]))
            for runs, own in zip(strata, series, strict=True)
        ]
        for number, at in enumerate(grid.tolist()):
            estimate = interquartile_mean([own[:, number] for own in values], shares)
            yield Point(method, against, at, *estimate)
