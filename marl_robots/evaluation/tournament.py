"""Every team against every other, and what follows from the results."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marl_robots.core.files import write_atomically
from marl_robots.evaluation.episodes import Score
from marl_robots.evaluation.ratings import Array, elo, nash_mixture, wilson_interval

RESAMPLES = 200
MAX_LABEL = 40


@dataclass(frozen=True)
class Pairing:
    team: str
    opponent: str
    wins: int
    draws: int
    losses: int
    score: float
    """The team's share of the points, with a half for a draw."""
    interval: tuple[float, float]


@dataclass(frozen=True)
class Standing:
    team: str
    elo: float
    elo_interval: tuple[float, float]
    nash_weight: float
    nash_rating: float
    """Its win rate less its loss rate against the Nash mixture: 0 at best."""


@dataclass(frozen=True)
class Tournament:
    """Intervals are at 95%."""

    matches: int
    """For each pair."""
    standings: list[Standing]
    """In the order that the teams were given."""
    pairings: list[Pairing]
    cross_play: list[list[float]]
    """[i][j] is the score of team i against team j."""

    @staticmethod
    def hold(names: Sequence[str], meet: Callable[[int, int], Score]) -> "Tournament":
        pairs, tallies, matches = list(combinations(range(len(names)), 2)), [], 0
        for first, second in pairs:
            result = meet(first, second)
            matches = result.episodes
            wins, losses = (round(matches * (r or 0)) for r in (result.win_rate, result.loss_rate))
            tallies.append((wins, matches - wins - losses, losses))

        def scores_of(tallies: NDArray[np.int64]) -> Array:
            margins = np.zeros((len(names), len(names)))
            margins[np.triu_indices(len(names), 1)] = tallies @ (1, 0, -1) / matches
            return 0.5 + (margins - margins.T) / 2

        def ratings_of(scores: Array) -> Array:
            # One draw more for each pair keeps an unbeaten team's rating finite.
            return elo(matches * scores + 0.5)

        counts = np.array(tallies)
        scores, random = scores_of(counts), np.random.default_rng(0)
        # Half a result of each kind more, or a clean sweep would seem certain.
        chances = (counts + 0.5) / (matches + 1.5)
        again = [
            ratings_of(scores_of(random.multinomial(matches, chances))) for _ in range(RESAMPLES)
        ]
        intervals = map(tuple, np.quantile(again, (0.025, 0.975), axis=0).T.tolist())
        mixture = nash_mixture(2 * scores - 1)
        nash = (np.round(each, 6) + 0.0 for each in (mixture, (2 * scores - 1) @ mixture))
        columns = (names, ratings_of(scores).tolist(), intervals, *(x.tolist() for x in nash))
        table = scores.tolist()
        pairings = [
            Pairing(names[i], names[j], *tally, table[i][j], wilson_interval(table[i][j], matches))
            for (i, j), tally in zip(pairs, tallies, strict=True)
        ]
        standings = [Standing(*row) for row in zip(*columns, strict=True)]
        return Tournament(matches, standings, pairings, table)

    def draw(self, path: Path) -> None:
        """Write the cross-play picture as a PNG, with the best team first."""
        from matplotlib.figure import Figure

        order = np.argsort([-each.elo for each in self.standings], kind="stable")
        scores = 100 * np.array(self.cross_play)[np.ix_(order, order)]
        names = [self.standings[i].team for i in order]
        labels = [
            name if len(name) <= MAX_LABEL else f"...{name[3 - MAX_LABEL :]}" for name in names
        ]
        side = 2.5 + 0.5 * len(names) + 0.06 * max(map(len, labels))
        figure = Figure(figsize=(side + 1.5, side), dpi=110, layout="compressed")
        axes = figure.subplots()
        cells = axes.imshow(scores, cmap="RdBu", vmin=0, vmax=100)
        for (row, column), score in np.ndenumerate(scores):
            if row != column:
                colour = "white" if abs(score - 50) > 30 else "black"
                axes.text(column, row, f"{score:.0f}", ha="center", va="center", color=colour)
        slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(range(len(names)), labels, parse_math=False, **slanted)
        axes.set_yticks(range(len(names)), labels, parse_math=False)
        axes.set(xlabel="opponent", ylabel="team", title=f"{self.matches} matches for each pair")
        figure.colorbar(cells, label="% of the points; a draw is a half")
        picture = io.BytesIO()
        figure.savefig(picture, format="png", bbox_inches="tight")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, picture.getvalue())
