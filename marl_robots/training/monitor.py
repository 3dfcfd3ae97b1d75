"""Counting steps, episodes and rewards as a learner plays."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch

from marl_robots.core.step import Actions, Observation, Step, VecEnv


class Monitor:
    """Implements `VecEnv` around another."""

    def __init__(self, env: VecEnv) -> None:
        self._env = env
        self.spec, self.num_envs, self.term_names = env.spec, env.num_envs, env.term_names
        self.max_steps = env.max_steps
        self.env_steps = 0
        self.diverged = 0
        self._returns = torch.zeros(env.num_envs)
        self._lengths = torch.zeros(env.num_envs)
        self._sums: dict[str, Any] = defaultdict(float)

    def reset(self) -> Observation:
        self._returns.zero_()
        self._lengths.zero_()
        return self._env.reset()

    def step(self, actions: Actions, cut: torch.Tensor | None = None) -> Step:
        step, sums = self._env.step(actions, cut), self._sums
        self.env_steps += self.num_envs
        reward = step.reward.mean(dim=1)
        self._returns += reward
        self._lengths += 1
        sums["steps"] += self.num_envs
        sums["reward"] += reward.sum()
        sums["terms"] += step.terms.sum(dim=0)
        ended = step.ended
        if ended.any():
            whole = ended & ~step.diverged
            if cut is not None:
                # The return of an episode that the learner cut short says nothing of the team.
                whole &= ~cut | step.terminated | (self._lengths == (self.max_steps or 0))
            sums["episodes"] += int(whole.sum())
            sums["return"] += self._returns[whole].sum()
            sums["length"] += self._lengths[whole].sum()
            self.diverged += int(step.diverged.sum())
            for running in (self._returns, self._lengths):
                running.masked_fill_(ended, 0)
        return step

    def close(self) -> None:
        self._env.close()

    def drain(self) -> dict[str, float | None]:
        """Means since the last call. Those of episodes are None if none has ended."""
        sums, self._sums = self._sums, defaultdict(float)
        steps, episodes = sums["steps"], sums["episodes"]
        terms = zip(self.term_names, (sums["terms"] / steps).tolist(), strict=True)
        return {
            "episode_return": float(sums["return"] / episodes) if episodes else None,
            "episode_length": float(sums["length"] / episodes) if episodes else None,
            "reward": float(sums["reward"] / steps),
            **{f"reward/{name}": mean for name, mean in terms},
            "diverged": self.diverged,
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self._env.state_dict(),
            "counts": (self.env_steps, self.diverged),
            "running": (self._returns.clone(), self._lengths.clone()),
        }

    def load_state_dict(self, stored: Mapping[str, Any]) -> Observation | None:
        if len(stored["running"][0]) != self.num_envs:
            raise RuntimeError("The number of worlds has changed.")
        self.env_steps, self.diverged = stored["counts"]
        self._returns, self._lengths = (each.clone() for each in stored["running"])
        return self._env.load_state_dict(stored["env"])
