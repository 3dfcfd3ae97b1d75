"""The estimates of Agarwal et al. (2021), with stratified bootstrap intervals.

A stratum is one method's runs on one task. A resample is held as the share of the draws that each
run got, so that nothing is sorted twice.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    low: float | None
    """None if a stratum has a single run, which shows nothing of the spread."""
    high: float | None


def resampled(sizes: Sequence[int], resamples: int, seed: int = 0) -> list[Array]:
    """For each stratum, shape (1 + resample, run). The first row is the sample itself."""
    random = np.random.default_rng(seed)
    counts = (random.multinomial(size, np.full(size, 1 / size), resamples) for size in sizes)
    return [np.insert(each, 0, 1, axis=0) / each.shape[1] for each in counts]


def interquartile_mean(strata: Sequence[Array], shares: Sequence[Array]) -> Estimate:
    """The mean without the lowest and the highest quarter of the runs, rounded down.

    Each stratum has the same weight, however many runs it has.
    """
    scores = np.concatenate(strata)
    order, cut = scores.argsort(), len(scores) // 4 / len(scores)
    below = np.hstack(shares)[:, order].cumsum(axis=1) / len(strata)
    kept = np.diff(below.clip(cut, 1 - cut), axis=1, prepend=cut)
    return _estimate(kept @ scores[order] / (1 - 2 * cut), strata)


def probability_of_improvement(
    ours: Sequence[Array],
    theirs: Sequence[Array],
    our_shares: Sequence[Array],
    their_shares: Sequence[Array],
) -> Estimate:
    """That one of our runs beats one of theirs, on a task drawn at random. A tie counts half."""
    by_task = [
        ((a @ (np.sign(x[:, None] - y) + 1) / 2) * b).sum(axis=1)
        for x, y, a, b in zip(ours, theirs, our_shares, their_shares, strict=True)
    ]
    return _estimate(np.mean(by_task, axis=0), [*ours, *theirs])


def _estimate(values: Array, strata: Sequence[Array]) -> Estimate:
    if min(map(len, strata)) < 2:
        return Estimate(float(values[0]), None, None)
    low, high = np.quantile(values[1:], ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2))
    return Estimate(float(values[0]), float(low), float(high))
