"""Whole episodes with deterministic actions, and their statistics."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import torch

from marl_robots.core.seeds import derive_seed
from marl_robots.core.step import Policy, Step, VecEnv
from marl_robots.core.threads import torch_threads

MAX_WORLDS = 512


@dataclass(frozen=True)
class Score:
    """A return is the team's: the mean over its agents, never their sum."""

    episodes: int
    return_mean: float
    return_std: float
    return_stderr: float
    length_mean: float
    diverged: int
    """Episodes that were cut short because the simulation blew up."""
    returns: list[float]
    success_rate: float | None = None
    """If the task has a measure of success."""
    win_rate: float | None = None
    """In a contest, where the return is that of the team's own side."""
    loss_rate: float | None = None

    @staticmethod
    def of(
        returns: list[float], steps: int, diverged: int, successes: int | None = None
    ) -> "Score":
        count = len(returns)
        spread = statistics.stdev(returns) if count > 1 else 0.0
        mean, error = statistics.fmean(returns), spread / count**0.5
        rate = None if successes is None else successes / count
        return Score(count, mean, spread, error, steps / count, diverged, returns, rate)


def steps_of(policy: Policy, env: VecEnv) -> Iterator[Step]:
    """Reset `env` and play on for ever."""
    policy.spec.check_fits(env.spec)
    observation, memory = env.reset(), policy.initial_memory(env.num_envs)
    while True:
        actions, memory = policy.act(observation, memory)
        step = env.step(actions)
        yield step
        observation, ended = step.observation, step.ended.unsqueeze(-1)
        memory = {group: values.masked_fill(ended, 0.0) for group, values in memory.items()}


def score(
    policy: Policy, make_env: Callable[[int, int], VecEnv], episodes: int, seed: int
) -> Score:
    """Play one episode in each world, so that short episodes are not over-counted.

    `make_env` takes a number of worlds and a seed.
    """
    returns: list[float] = []
    total_length = diverged = 0
    successes = None
    # Even batches, so that none has a world that is alone.
    for batch in torch.arange(episodes).tensor_split(-(-episodes // MAX_WORLDS)):
        env = make_env(len(batch), derive_seed(seed, f"evaluation {int(batch[0])}"))
        playing = torch.ones(env.num_envs, dtype=torch.bool)
        earned = torch.zeros(env.num_envs, dtype=torch.float64)
        with closing(env), torch_threads(1):
            for step in steps_of(policy, env):
                earned += step.reward.mean(dim=1) * playing
                total_length += int(playing.sum())
                diverged += int((step.diverged & playing).sum())
                if step.succeeded is not None:
                    successes = (successes or 0) + int((step.succeeded & playing).sum())
                playing &= ~step.ended
                if not playing.any():
                    break
        returns += earned.tolist()
    return Score.of(returns, total_length, diverged, successes)
