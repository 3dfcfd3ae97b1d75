"""The text of matches, tournaments and stress tests."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from marl_robots.evaluation.cross_play import CrossPlay
    from marl_robots.evaluation.episodes import Score
    from marl_robots.evaluation.tournament import Tournament
    from marl_robots.stress.findings import Report


def match_line(score: "Score", opponent: str) -> str:
    from marl_robots.evaluation.ratings import wilson_interval

    won, lost = score.win_rate or 0.0, score.loss_rate or 0.0
    low, high = wilson_interval(won, score.episodes)
    return (
        f"Against {opponent}, it won {won:.1%} (95% interval: {low:.0%} to {high:.0%}), drew "
        f"{abs(1 - won - lost):.1%} and lost {lost:.1%} of {score.episodes} matches."
    )


def score_lines(score: "Score", opponent: str | None, is_reference: bool) -> Iterator[str]:
    if score.win_rate is not None:
        yield match_line(score, opponent or "random")
    yield (
        f"Return {score.return_mean:,.1f} +/- {score.return_stderr:,.1f} (standard error) over "
        f"{score.episodes} episodes{' in the upstream environment' * is_reference}."
    )
    yield (
        f"From {min(score.returns):,.1f} to {max(score.returns):,.1f}; the mean length is "
        f"{score.length_mean:,.0f} steps."
    )
    if score.success_rate is not None:
        yield f"It succeeded in {score.success_rate:.1%} of them."
    if score.diverged:
        yield f"The simulation blew up in {score.diverged} of them, which cut them short."


def tournament_lines(result: "Tournament") -> Iterator[str]:
    width = max(len(name) for name in ("Opponent", *(each.team for each in result.standings))) + 2
    yield f"{'Team':<{width}}{'Opponent':<{width}}  Won Drawn  Lost  Points (95% interval)"
    for pair in result.pairings:
        low, high = pair.interval
        yield (
            f"{pair.team:<{width}}{pair.opponent:<{width}}{pair.wins:5}{pair.draws:6}"
            f"{pair.losses:6}{pair.score:8.0%} ({low:.0%} to {high:.0%})"
        )
    yield f"\n{'Team':<{width}}Nash rating  Nash weight   Elo (95% interval)"
    for each in sorted(result.standings, key=lambda each: -each.elo):
        low, high = map(round, each.elo_interval)
        yield (
            f"{each.team:<{width}}{each.nash_rating:11.2f}{each.nash_weight:13.0%}"
            f"{round(each.elo):6} ({low} to {high})"
        )


def stress_lines(report: "Report", out: Path) -> Iterator[str]:
    for team in report.teams:
        yield from (team.team, *(f"  {line}" for line in report.verdict(team)))
        for sweep in team.sweeps[:5]:
            if sweep.breaking_point is not None:
                yield f"    {sweep.label}: breaks at {sweep.amount(sweep.breaking_point)}"
    yield f"The report is {out / 'report.html'}."


def cross_play_lines(result: "CrossPlay") -> Iterator[str]:
    width = max(map(len, result.teams)) + 2
    yield f"The first team drives {', '.join(result.agents)}, and the second the others."
    for first, row in zip(result.teams, result.scores, strict=True):
        for second, score in zip(result.teams, row, strict=True):
            rate = "" if score.success_rate is None else f"success {score.success_rate:4.0%}, "
            earned = f"return {score.return_mean:,.1f} +/- {score.return_stderr:,.1f}"
            yield f"{first:<{width}}{second:<{width}}{rate}{earned}"
