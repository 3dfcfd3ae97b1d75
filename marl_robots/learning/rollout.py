"""Playing the current team with noise, and keeping what happened."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from marl_robots.core.recording import on_host
from marl_robots.core.step import Observation, VecEnv
from marl_robots.core.threads import torch_threads
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.messages import Dropout

NEVER = 2**62


class Decisions(NamedTuple):
    """What one group saw and chose, each of shape (agent, row, feature)."""

    features: Tensor
    memory: Tensor
    next_memory: Tensor
    """Before it is cleared for a new episode."""
    outputs: Tensor
    actions: Tensor
    """They are clipped to [-1, 1] on their way to the env."""
    notes: Tensor
    """Whatever else a learner wants back from its replay."""


Decide = Callable[[str, Tensor, Tensor, Tensor], Decisions]
"""From a group's name, its readings and memory, and the mask of worlds that have just started."""


@dataclass(frozen=True)
class Rollout:
    """Row `step * worlds + world` holds that world's step. The masks are (step, world)."""

    decisions: Mapping[str, Decisions]
    observation: Observation
    last_observation: Observation
    rewards: Tensor
    """(agent, step, world), in `grouped_agents` order."""
    started: Tensor
    terminated: Tensor
    ended: Tensor
    diverged: Tensor


class Collector:
    def __init__(
        self, env: VecEnv, team: ActorTeam, generator: torch.Generator, dropout: float = 0.0
    ) -> None:
        """`dropout` is of messages."""
        self._env, self._team, self._generator = env, team, generator
        self._drop = (
            Dropout(env.spec, dropout, generator) if dropout and env.spec.speakers else None
        )
        self.env_steps = 0
        self._flat = env.reset().flat.clone()
        self._memory = team.initial_memory(env.num_envs)
        self._started = torch.ones(env.num_envs, dtype=torch.bool)
        self._ages: Tensor | None = None
        self._horizon = torch.tensor(NEVER)
        order = [env.spec.agents.index(agent) for agent in env.spec.grouped_agents]
        self._grouped_order = torch.tensor(order)

    def cut_episodes_at(self, horizon: int | None) -> None:
        self._horizon.fill_(horizon or NEVER)
        if self._ages is None:
            # Head starts, so that the worlds do not all end their episodes together.
            self._ages = torch.randint(horizon or 1, self._started.shape, generator=self._generator)

    @torch.no_grad()
    def collect(self, decide: Decide, length: int) -> Rollout:
        """Step every world `length` times."""
        assert self._ages is not None, "cut_episodes_at comes first"
        actors, spec = self._team.actors, self._env.spec
        observation, memory = Observation(spec, self._flat), dict(self._memory)
        started = [self._started]
        decided: dict[str, list[Decisions]] = {name: [] for name in actors}
        seen, steps = [], []
        with torch_threads(1):
            for _ in range(length):
                commands = {}
                for name, readings in self._team.conferred(observation, memory).items():
                    actor = actors[name]
                    decided[name].append(decide(name, readings, memory[name], started[-1]))
                    commands[name] = actor.command(decided[name][-1].actions).transpose(0, 1)
                self._ages += 1
                step = self._env.step(commands, self._ages >= self._horizon)
                step = step if self._drop is None else self._drop(step)
                seen.append(observation.flat)
                steps.append(step)
                observation = step.observation
                ended = step.ended
                started.append(ended)
                self._ages.masked_fill_(ended, 0)
                for name in actors:
                    kept = decided[name][-1].next_memory
                    memory[name] = kept.masked_fill(ended.unsqueeze(-1), 0.0)

        on_host(lambda: self._count(length), in_order=False)
        decisions = {
            name: Decisions(*(torch.cat(column, dim=1) for column in zip(*each, strict=True)))
            for name, each in decided.items()
        }
        rollout = Rollout(
            decisions=decisions,
            observation=Observation(spec, torch.cat(seen)),
            last_observation=Observation(spec, torch.cat([s.last_observation.flat for s in steps])),
            rewards=torch.stack([step.reward.T for step in steps], dim=1)[self._grouped_order],
            started=torch.stack(started[:-1]),
            terminated=torch.stack([step.terminated for step in steps]),
            ended=torch.stack(started[1:]),
            diverged=torch.stack([step.diverged for step in steps]),
        )
        self._go_on_from(observation, memory, started[-1])
        return rollout

    def _count(self, length: int) -> None:
        self.env_steps += length * self._env.num_envs

    def _go_on_from(
        self, observation: Observation, memory: Mapping[str, Tensor], started: Tensor
    ) -> None:
        self._flat.copy_(observation.flat)
        self._started.copy_(started)
        for name, own in self._memory.items():
            own.copy_(memory[name])

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self._env.state_dict(),
            "memory": dict(self._memory),
            "ages": self._ages,
            "env_steps": self.env_steps,
            # The env does not know which of its last messages were dropped.
            **({} if self._drop is None else {"thinned": self._flat.clone()}),
        }

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        self.env_steps = stored["env_steps"]
        resumed = self._env.load_state_dict(stored["env"])
        if resumed is None or stored["ages"] is None:
            self._ages, fresh = None, self._team.initial_memory(self._env.num_envs)
            first = self._env.reset() if resumed is None else resumed
            self._go_on_from(first, fresh, torch.ones_like(self._started))
        else:
            self._ages = stored["ages"].to(self._flat.device, copy=True)
            self._go_on_from(resumed, stored["memory"], stored["ages"] == 0)
            self._flat.copy_(stored.get("thinned", resumed.flat))
