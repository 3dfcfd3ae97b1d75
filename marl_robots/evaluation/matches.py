"""Matches between two teams. Each has controllers for both sides, and plays each side in turn."""

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import NamedTuple

import torch

from marl_robots.core.errors import UserError
from marl_robots.core.seeds import derive_seed
from marl_robots.core.step import Policy, VecEnv
from marl_robots.core.threads import torch_threads
from marl_robots.evaluation.cross_play import Mixed
from marl_robots.evaluation.episodes import MAX_WORLDS, Score, steps_of

# Worlds idle while the last matches finish, so each is given several to play.
MATCHES_PER_WORLD, MIN_WORLDS = 5, 8


def versus(first: Policy, second: Policy) -> Policy:
    """One team on the first side, and another on the second."""
    spec = first.spec
    if not spec.sides:
        raise UserError("This task is not a contest, so it has no opponent. Leave that out.")
    return Mixed(first, second, spec.agent_names[spec.sides[0].agents])


class Match(NamedTuple):
    """As one of the two teams saw it."""

    verdict: float
    earned: float
    length: int
    diverged: bool


def check_matches(count: int) -> None:
    if count % 2:
        raise UserError(f"Sides are swapped, so the matches must be even. Ask for {count + 1}.")


def play_matches(
    team: Policy, opponent: Policy, make_env: Callable[[int, int], VecEnv], count: int, seed: int
) -> Score:
    """`team` plays the first side in half of them. Both halves have the same seed, so that two
    copies of one team come out exactly level."""
    check_matches(count)
    half = count // 2
    played: list[Match] = []
    worlds = min(half, MAX_WORLDS, max(MIN_WORLDS, half // MATCHES_PER_WORLD))
    for side, teams in enumerate((versus(team, opponent), versus(opponent, team))):
        with closing(make_env(worlds, derive_seed(seed, "matches"))) as env, torch_threads(1):
            played += _matches(teams, env, half, side)
    verdicts, returns, lengths, diverged = map(list, zip(*played, strict=True))
    score, won, lost = Score.of(returns, sum(lengths), sum(diverged)), *map(verdicts.count, (1, -1))
    return dataclasses.replace(score, win_rate=won / count, loss_rate=lost / count)


def _matches(teams: Policy, env: VecEnv, count: int, side: int) -> Iterator[Match]:
    """The first `count` to begin, not to end, which would favour short ones."""
    playing, unbegun = set(range(env.num_envs)), count - env.num_envs
    earned, began = torch.zeros(env.num_envs, dtype=torch.float64), [0] * env.num_envs
    for clock, step in enumerate(steps_of(teams, env), start=1):
        assert step.verdict is not None
        earned += step.reward[:, env.spec.sides[side].agents].mean(dim=1)
        for world in sorted(playing.intersection(step.ended.nonzero()[:, 0].tolist())):
            verdict, length = float(step.verdict[world]) * (1 - 2 * side), clock - began[world]
            yield Match(verdict, float(earned[world]), length, bool(step.diverged[world]))
            earned[world], began[world], unbegun = 0.0, clock, unbegun - 1
            if unbegun < 0:
                playing.remove(world)
        if not playing:
            return
