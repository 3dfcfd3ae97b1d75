"""The on-policy data path: play the current team with noise, and keep what happened."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_robots.core.step import Observation, VecEnv
from marl_robots.core.threads import torch_threads
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.losses import gaussian_log_density


class Decisions(NamedTuple):
    """What one group saw and chose, each of shape (agent, row, feature)."""

    features: Tensor
    memory: Tensor
    next_memory: Tensor
    """Before it is cleared for a new episode."""
    means: Tensor
    actions: Tensor
    """Before they are clipped to [-1, 1]."""


@dataclass(frozen=True)
class Rollout:
    """Row `step * worlds + world` holds that world's step. The masks are (step, world)."""

    decisions: Mapping[str, Decisions]
    log_densities: Mapping[str, Tensor]
    """(agent, row)"""
    observation: Observation
    last_observation: Observation
    rewards: Tensor
    """(agent, step, world), in `grouped_agents` order."""
    terminated: Tensor
    ended: Tensor
    diverged: Tensor


class Collector:
    def __init__(
        self, env: VecEnv, team: ActorTeam, dtype: torch.dtype, generator: torch.Generator
    ) -> None:
        self._env, self._team, self._dtype, self._generator = env, team, dtype, generator
        self._observation = env.reset()
        self.env_steps = 0
        self._ages: Tensor | None = None
        self._memory = team.initial_memory(env.num_envs)
        self._grouped_order = [env.spec.agents.index(agent) for agent in env.spec.grouped_agents]

    @torch.no_grad()
    def collect(self, length: int, horizon: int | None = None) -> Rollout:
        """Step every world `length` times, and cut its episodes off after `horizon` steps."""
        actors = self._team.actors
        if self._ages is None:
            # Head starts, so that the worlds do not all end their episodes together.
            worlds = (self._env.num_envs,)
            self._ages = torch.randint(horizon or 1, worlds, generator=self._generator)
        decided: dict[str, list[Decisions]] = {name: [] for name in actors}
        seen, steps = [], []
        with torch_threads(1):
            for _ in range(length):
                commands = {}
                for name, actor in actors.items():
                    decided[name].append(self._decide(name))
                    commands[name] = actor.command(decided[name][-1].actions).transpose(0, 1)
                self._ages += 1
                step = self._env.step(commands, None if horizon is None else self._ages >= horizon)
                seen.append(self._observation.flat)
                steps.append(step)
                self._observation = step.observation
                ended = step.ended
                self._ages.masked_fill_(ended, 0)
                for name in actors:
                    kept = decided[name][-1].next_memory
                    self._memory[name] = kept.masked_fill(ended.unsqueeze(-1), 0.0)

        self.env_steps += length * self._env.num_envs
        decisions = {
            name: Decisions(*(torch.cat(column, dim=1) for column in zip(*each, strict=True)))
            for name, each in decided.items()
        }
        spec = self._env.spec
        return Rollout(
            decisions=decisions,
            log_densities={
                name: gaussian_log_density(each.actions, each.means, actors[name].log_noise)
                for name, each in decisions.items()
            },
            observation=Observation(spec, torch.cat(seen)),
            last_observation=Observation(spec, torch.cat([s.last_observation.flat for s in steps])),
            rewards=torch.stack([step.reward.T for step in steps], dim=1)[self._grouped_order],
            terminated=torch.stack([step.terminated for step in steps]),
            ended=torch.stack([step.ended for step in steps]),
            diverged=torch.stack([step.diverged for step in steps]),
        )

    def _decide(self, group: str) -> Decisions:
        actor, memory = self._team.actors[group], self._memory[group]
        readings = self._observation[group].transpose(0, 1)
        features, means, next_memory = actor.think(readings, memory, self._dtype)
        noise = torch.randn(means.shape, generator=self._generator)
        actions = torch.addcmul(means, noise, actor.log_noise.exp())
        return Decisions(features, memory, next_memory, means, actions)

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self._env.state_dict(),
            "memory": dict(self._memory),
            "ages": self._ages,
            "env_steps": self.env_steps,
        }

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        self.env_steps = stored["env_steps"]
        resumed = self._env.load_state_dict(stored["env"])
        self._observation = self._env.reset() if resumed is None else resumed
        self._ages = None if resumed is None else stored["ages"]
        fresh = self._team.initial_memory(self._env.num_envs)
        self._memory = fresh if resumed is None else dict(stored["memory"])
