"""Paired episodes of one team under many conditions, all in one batch."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import torch

from marl_robots.core.seeds import generator_for
from marl_robots.core.step import Observation, Policy, flatten_actions
from marl_robots.core.threads import torch_threads
from marl_robots.envs.simulation import Engine, Simulation
from marl_robots.evaluation.ratings import Z_95, wilson_interval
from marl_robots.perturbations.catalogue import KINDS, Range
from marl_robots.perturbations.conditions import Conditions
from marl_robots.physics.cpu import CpuPhysics
from marl_robots.tasks.task import Task

MAX_WORLDS = 8192
Case = Mapping[str, Range]


@dataclass(frozen=True)
class Episodes:
    returns: list[float]
    successes: list[float] | None
    """1 or 0, if the task has a measure of success. In a contest, that is a win."""
    diverged: int

    @property
    def scores(self) -> list[float]:
        return self.returns if self.successes is None else self.successes

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def interval(self) -> tuple[float, float]:
        """At 95%."""
        if self.successes is not None:
            return wilson_interval(self.mean, len(self.successes))
        from scipy.stats import norm, t

        count = len(self.returns)
        reach = t.ppf(norm.cdf(Z_95), count - 1) * statistics.stdev(self.returns) / math.sqrt(count)
        return self.mean - float(reach), self.mean + float(reach)


def run_cases(
    policy: Policy, task: Task, base: Conditions, cases: Sequence[Case], episodes: int, seed: int
) -> list[Episodes]:
    """Each case changes some of `base`. All have the same starts, and the same luck."""
    together = max(1, MAX_WORLDS // episodes)
    batches = (cases[first : first + together] for first in range(0, len(cases), together))
    with torch_threads(1):
        return [each for own in batches for each in _run(policy, task, base, own, episodes, seed)]


def _run(
    policy: Policy, task: Task, base: Conditions, cases: Sequence[Case], episodes: int, seed: int
) -> list[Episodes]:
    names = dict.fromkeys(name for case in (base.ranges, *cases) for name in case)
    usual = {name: base.ranges.get(name, (KINDS[name].nominal,) * 2) for name in names}
    whole = [{**usual, **case} for case in cases]
    hull = {n: (min(c[n][0] for c in whole), max(c[n][1] for c in whole)) for n in names}
    scenario, worlds = task.scenario, len(cases) * episodes
    conditions = replace(base, ranges=hull, paired=episodes)
    simulation = Simulation(scenario, task.rewards, worlds, Engine(), conditions)
    simulation.seed(seed)
    for number, case in enumerate(whole if simulation.perturbed else ()):
        assert simulation.perturbed is not None
        simulation.perturbed.draws.confine(slice(number * episodes, (number + 1) * episodes), case)
    starts = [
        x.repeat(len(cases), 1) for x in scenario.start(episodes, generator_for(seed, "starts"))
    ]
    playing = torch.ones(worlds, dtype=torch.bool)
    simulation.place(playing, *starts)

    spec, physics, memory = simulation.spec, simulation.physics, policy.initial_memory(worlds)
    assert isinstance(physics, CpuPhysics)
    own = spec.sides[0].agents if spec.sides else slice(None)
    returns, successes, diverged = torch.zeros(3, worlds, dtype=torch.float64)
    can_succeed = False
    for step in range(1, scenario.max_episode_steps + 1):
        # What a world that has blown up still reads must not reach the others' checks.
        seen = Observation(spec, simulation.read().float().masked_fill_(~playing.unsqueeze(1), 0.0))
        actions, memory = policy.act(seen, memory)
        terms, over, blown, won, verdict = simulation.advance(
            flatten_actions(spec, worlds, actions)
        )
        returns += terms[:, own].sum(dim=2).mean(dim=1).where(playing, 0.0)
        ended = torch.full_like(playing, step == scenario.max_episode_steps)
        for mask in (over, blown):
            ended = ended if mask is None else ended | mask
        won = won if verdict is None else verdict > 0
        if won is not None:
            successes += won & ended & playing
            can_succeed = True
        if blown is not None:
            diverged += blown & playing
        if (ended & playing).any():
            playing &= ~ended
            physics.running = playing.numpy()
        if not playing.any():
            break
    columns = (each.view(len(cases), episodes).tolist() for each in (returns, successes, diverged))
    return [
        Episodes(r, s if can_succeed else None, int(sum(d)))
        for r, s, d in zip(*columns, strict=True)
    ]
