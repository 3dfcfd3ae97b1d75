"""Counting steps, episodes and rewards as a learner plays."""

from collections.abc import Mapping
from typing import Any

import torch

from marl_robots.core import ranks
from marl_robots.core.recording import can_read, on_host
from marl_robots.core.step import Actions, Observation, Step, VecEnv


class Monitor:
    """Implements `VecEnv` around another."""

    def __init__(self, env: VecEnv) -> None:
        self._env = env
        self.spec, self.num_envs, self.term_names = env.spec, env.num_envs, env.term_names
        self.max_steps, self.recorder = env.max_steps, env.recorder
        self.env_steps = self._drained_steps = 0
        self._diverged = torch.zeros((), dtype=torch.int64)
        self._running = torch.zeros(3, env.num_envs)
        """Of each world's episode so far: the return, the length and 1."""
        self._returns, self._lengths, self._ones = self._running
        self._ones.fill_(1.0)
        self._episode_sums = torch.zeros(len(self._running))
        self._successes, self._endings = torch.zeros(()), torch.zeros(())
        self._can_succeed = False
        self._reward_sum, self._term_sums = torch.zeros(()), torch.zeros(len(env.term_names))

    @property
    def diverged(self) -> int:
        return int(self._diverged)

    def reset(self) -> Observation:
        self._returns.zero_()
        self._lengths.zero_()
        return self._env.reset()

    def step(self, actions: Actions, cut: torch.Tensor | None = None) -> Step:
        step = self._env.step(actions, cut)
        on_host(self._count_step, in_order=False)
        reward, ended = step.reward.mean(dim=1), step.ended
        self._returns += reward
        self._lengths += 1
        self._reward_sum += reward.sum()
        self._term_sums += step.terms.sum(dim=0)
        if not can_read(ended) or ended.any():
            whole = ended & ~step.diverged
            if cut is not None:
                # The return of an episode that the learner cut short says nothing of the team.
                whole &= ~cut | step.terminated | (self._lengths == (self.max_steps or 0))
            self._episode_sums += (self._running * whole).sum(dim=1)
            if step.succeeded is not None:
                self._successes += step.succeeded.sum()
                # Those cut short count too, as leaving them out would keep only the quick ones.
                self._endings += ended.sum()
                self._can_succeed = True
            self._diverged += step.diverged.sum()
            self._running[:2].masked_fill_(ended, 0)
        return step

    def _count_step(self) -> None:
        self.env_steps += self.num_envs

    def close(self) -> None:
        self._env.close()

    def drain(self) -> dict[str, float | None]:
        """Means since the last call. Those of episodes are None if none has ended."""
        steps, self._drained_steps = self.env_steps - self._drained_steps, self.env_steps
        sums = (self._episode_sums, self._reward_sum, self._term_sums)
        totals = [ranks.average(each) for each in (*sums, self._successes, self._endings)]
        self._can_succeed |= bool(self._endings)
        returns, lengths, episodes = self._episode_sums.tolist()
        terms = zip(self.term_names, (self._term_sums / steps).tolist(), strict=True)
        reward = float(self._reward_sum / steps)
        rate = {"success_rate": float(self._successes / self._endings) if self._endings else None}
        for total in totals:
            total.zero_()
        return {
            "episode_return": returns / episodes if episodes else None,
            "episode_length": lengths / episodes if episodes else None,
            **(rate if self._can_succeed else {}),
            "reward": reward,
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
        self.env_steps, diverged = stored["counts"]
        self._drained_steps = self.env_steps
        self._diverged.fill_(diverged)
        self._running[:2].copy_(torch.stack(stored["running"]))
        return self._env.load_state_dict(stored["env"])
