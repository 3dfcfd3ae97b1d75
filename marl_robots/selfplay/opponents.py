"""The frozen teams that drive the other side while one side learns."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from marl_robots.core.seeds import derive_seed, generator_for, restore_generator
from marl_robots.core.specs import Side
from marl_robots.core.step import Observation, Policy
from marl_robots.evaluation.policies import RandomPolicy
from marl_robots.evaluation.ratings import Array
from marl_robots.learning.actor import Actor, ActorTeam, GaussianActor
from marl_robots.learning.squashed import SoftActor
from marl_robots.selfplay.pool import Weights


class Opponents(Protocol):
    def act(self, observation: Observation) -> dict[str, Tensor]:
        """The commands of their own groups."""

    def restart(self, worlds: list[int], scores: list[float | None]) -> None:
        """New episodes begin. `scores` are the learner's in the last, if those were played out."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, stored: Mapping[str, Any]) -> None: ...


class Sparring(nn.Module):
    """An actor with the noise that it was trained with. Without that, it would have an edge on
    the learner, and the ratings would sink."""

    def __init__(self, actor: Actor) -> None:
        super().__init__()
        self.actor, self.spread = actor, torch.zeros(())
        """The second is for actors that have no noise of their own."""

    def forward(self, readings: Tensor, memory: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        actor = self.actor
        _, outputs, memory = actor.think(readings.unsqueeze(1), memory.unsqueeze(1))
        if isinstance(actor, SoftActor):
            action, _ = actor.sample(outputs, noise.unsqueeze(1))
        else:
            spread = actor.log_noise.exp() if isinstance(actor, GaussianActor) else self.spread
            action = actor.best_action(outputs) + noise.unsqueeze(1) * spread
        return actor.command(action).squeeze(1), actor.echoed(memory, action).squeeze(1)


class PoolOpponents:
    """Implements `Opponents`. Each world has a copy of its opponent's weights, so all play in one
    batched pass, however large the pool is."""

    def __init__(
        self, pool: Sequence[Weights], team: ActorTeam, side: Side, worlds: int, seed: int
    ) -> None:
        self._pool, self._generator = pool, generator_for(seed, "opponents")
        self._random = np.random.default_rng(derive_seed(seed, "draws"))
        self.odds: Array = np.ones(1)
        self.taken: Array = np.zeros((2, 1))
        """Since `begin_round`: the points that the learner took from each snapshot, and gave it."""
        self._seated = [0] * worlds
        self._actors = {name: Sparring(copy.deepcopy(team.actors[name])) for name in side.groups}
        self._memory = {
            name: team.initial_memory(worlds)[name].transpose(0, 1) for name in side.groups
        }
        shapes = {
            (group, name): tensor.shape
            for group in side.groups
            for name, tensor in team.actors[group].state_dict().items()
            if tensor.dtype == torch.float32
        }
        self._names = [f"{group}.{name}" for group, name in shapes]
        sizes = [shape.numel() for shape in shapes.values()]
        self._table = torch.zeros(worlds, sum(sizes))
        self._weights: dict[str, dict[str, Tensor]] = {group: {} for group in side.groups}
        for (group, name), columns in zip(shapes, self._table.split(sizes, dim=1), strict=True):
            self._weights[group][f"actor.{name}"] = columns.view(worlds, *shapes[group, name])

    def share_noise(self, spread: Tensor) -> None:
        for actor in self._actors.values():
            actor.spread = spread

    def begin_round(self, odds: Array) -> None:
        self.odds, self.taken = odds, np.zeros((2, len(odds)))

    def act(self, observation: Observation) -> dict[str, Tensor]:
        commands = {}
        for group, actor in self._actors.items():
            readings = observation[group]
            shape = (*readings.shape[:2], actor.actor.low.shape[-1])
            given = (readings, self._memory[group], torch.randn(shape, generator=self._generator))
            each_world = vmap(functional_call, in_dims=(None, 0, 0))
            commands[group], self._memory[group] = each_world(actor, self._weights[group], given)
        return commands

    def restart(self, worlds: list[int], scores: list[float | None]) -> None:
        drawn = self._random.choice(len(self.odds), len(worlds), p=self.odds).tolist()
        for world, score, snapshot in zip(worlds, scores, drawn, strict=True):
            if score is not None:
                self.taken[:, self._seated[world]] += (score, 1 - score)
            self._seat(world, snapshot)
        for memory in self._memory.values():
            memory[worlds] = 0.0

    def reseat(self) -> None:
        """For when the pool's weights have been replaced."""
        for world, snapshot in enumerate(self._seated):
            self._seat(world, snapshot)

    def _seat(self, world: int, snapshot: int) -> None:
        weights, self._seated[world] = self._pool[snapshot], snapshot
        self._table[world] = torch.cat([weights[name].flatten() for name in self._names])

    def state_dict(self) -> dict[str, Any]:
        return {
            "seated": list(self._seated),
            "odds": self.odds.tolist(),
            "taken": self.taken.tolist(),
            "memory": dict(self._memory),
            "generator": self._generator.get_state(),
            "random": self._random.bit_generator.state,
        }

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        self._seated = list(stored["seated"])
        self.reseat()
        self.odds, self.taken = np.array(stored["odds"]), np.array(stored["taken"])
        self._memory = {
            g: own.to(self._table.device, copy=True) for g, own in stored["memory"].items()
        }
        restore_generator(self._generator, stored["generator"])
        self._random.bit_generator.state = stored["random"]


class FixedOpponent:
    """Implements `Opponents` with one team, which acts as it does when it is scored: on the CPU."""

    def __init__(self, team: Policy, side: Side, worlds: int) -> None:
        self._team, self._groups = team, side.groups
        with torch.device("cpu"):
            self._memory = team.initial_memory(worlds)
        self._draws = [team.generator] if isinstance(team, RandomPolicy) else []

    def act(self, observation: Observation) -> dict[str, Tensor]:
        seen = Observation(observation.spec, observation.flat.cpu())
        with torch.device("cpu"):
            commands, self._memory = self._team.act(seen, self._memory)
        return {group: commands[group].to(observation.flat.device) for group in self._groups}

    def restart(self, worlds: list[int], scores: list[float | None]) -> None:
        for memory in self._memory.values():
            memory[:, worlds] = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"memory": dict(self._memory), "draws": [each.get_state() for each in self._draws]}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        self._memory = dict(stored["memory"])
        for generator, state in zip(self._draws, stored["draws"], strict=True):
            generator.set_state(state)
