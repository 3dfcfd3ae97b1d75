"""Ratings from the results of matches.

`points[i, j]` is what i has taken from j: 1 for each win, and a half for each draw.
"""

import math

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
ELO_SCALE = 400 / math.log(10)
Z_95 = 1.959964


def expected_scores(ratings: Array) -> Array:
    """[i, j]: the share of the points that i should take from j."""
    return 0.5 + 0.5 * np.tanh((ratings[:, None] - ratings) / (2 * ELO_SCALE))


def elo(points: Array) -> Array:
    """The most likely ratings, with a mean of 0. They are finite if draws link all players."""
    ratings, played = np.zeros(len(points)), points + points.T
    for _ in range(100):
        expected = expected_scores(ratings)
        links = played * expected * expected.T
        # Newton's method. Adding 1 everywhere pins the mean, which the results leave open.
        curvature = np.diag(links.sum(axis=1)) - links + 1
        change = np.linalg.solve(curvature, (points - played * expected).sum(axis=1))
        ratings += ELO_SCALE * change / max(1, np.abs(change).max())
        if np.abs(change).max() < 1e-9:
            break
    return ratings


def nash_mixture(margins: Array) -> Array:
    """The mixture of greatest entropy that no player beats: margins @ mixture <= 0.

    `margins` is antisymmetric. The mixture is a softmax of margins @ prices, for the prices that
    solve the dual problem.
    """
    from scipy.optimize import minimize
    from scipy.special import logsumexp, softmax

    scaled = margins / (np.abs(margins).max() or 1)

    def dual(prices: Array) -> tuple[float, Array]:
        return logsumexp(scaled @ prices), softmax(scaled @ prices) @ scaled

    prices = np.zeros(len(scaled))
    options = {"ftol": 0, "gtol": 1e-10, "maxiter": 2000, "maxcor": 50}
    found = minimize(dual, prices, jac=True, bounds=[(0, None)] * len(prices), options=options)
    return softmax(scaled @ found.x)


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """At 95%. For a share of the points it errs on the wide side, as draws vary less than wins."""
    pull = Z_95**2 / count
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + each) / (1 + pull) for each in (-reach, reach))
    return max(0.0, low), min(1.0, high)
