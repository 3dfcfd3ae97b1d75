"""Policies that are not trained as they stand: random, deafened, or of another size."""

import dataclasses
import math
from collections.abc import Mapping

import torch
from torch import Tensor

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.messages import slots_of
from marl_robots.core.seeds import generator_for
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import Policy, no_memory, random_commands

Tensors = dict[str, Tensor]
GARBLINGS = ("mute", "shuffle")


class RandomPolicy:
    """Implements `Policy`, with commands that are uniform within their limits."""

    def __init__(self, spec: TeamSpec) -> None:
        self.spec, self.generator = spec, generator_for(0, "random policy")
        self._limits = {group.name: torch.tensor(group.limits) for group in spec.groups}

    def initial_memory(self, worlds: int) -> Tensors:
        """It also starts its draws again, so that no result depends on what was played before."""
        self.generator = generator_for(worlds, "random policy")
        return no_memory(self.spec, worlds)

    def act(
        self, observation: Mapping[str, Tensor], memory: Mapping[str, Tensor]
    ) -> tuple[Tensors, Tensors]:
        worlds = len(next(iter(observation.values())))
        return random_commands(self._limits, worlds, self.generator), dict(memory)


class Garbled:
    """Implements `Policy`: a team that hears nothing, or what is said in another world."""

    def __init__(self, policy: Policy, how: str) -> None:
        if how not in GARBLINGS:
            raise unknown_name("treatment of messages", how, GARBLINGS)
        if not policy.spec.speakers:
            raise UserError("This team sends no messages. Leave that option out.")
        if how == "shuffle" and getattr(policy, "rounds", 1) > 1:
            raise UserError("Rounds within a step cannot be shuffled. Mute the messages instead.")
        self.spec, self.initial_memory = policy.spec, policy.initial_memory
        self._policy, self._mutes = policy, how == "mute"

    def act(
        self, observation: Mapping[str, Tensor], memory: Mapping[str, Tensor]
    ) -> tuple[Tensors, Tensors]:
        readings = {name: each.clone() for name, each in observation.items()}
        for group in (each for each in self.spec.groups if each.agents[0].hears):
            slots = slots_of(group, readings[group.name])
            if len(slots) == 1 and not self._mutes:
                raise UserError("Messages are shuffled between episodes. Ask for more of them.")
            slots.copy_(torch.zeros_like(slots) if self._mutes else slots.roll(1, dims=0))
        return self._policy.act(readings, memory)


class Recast:
    """Implements `Policy` for any number of robots, with a policy whose robots of a kind are alike.

    The new team is played in shifts of the trained size, each of which counts as another world.
    """

    def __init__(self, policy: Policy, spec: TeamSpec) -> None:
        self.spec, self._policy = spec, policy
        trained, wanted = ([g.agents[0].kind for g in each.groups] for each in (policy.spec, spec))
        if trained != wanted:
            raise UserError(
                f"The team has robots of the kinds {', '.join(trained)}, but the task has "
                f"{', '.join(wanted)}. Use the task that the team was trained on."
            )
        firsts = (tuple(group.agents[0] for group in each.groups) for each in (policy.spec, spec))
        TeamSpec.check_fits(*(dataclasses.replace(spec, agents=agents) for agents in firsts))
        pairs = list(zip(policy.spec.groups, spec.groups, strict=True))
        self._shifts = max(math.ceil(new.size / old.size) for old, new in pairs)
        self._sizes = {new.name: (old.size, new.size) for old, new in pairs}

    def initial_memory(self, worlds: int) -> Tensors:
        return {
            name: own.new_zeros(self._sizes[name][1], worlds, own.shape[2])
            for name, own in self._policy.initial_memory(1).items()
        }

    def act(
        self, observation: Mapping[str, Tensor], memory: Mapping[str, Tensor]
    ) -> tuple[Tensors, Tensors]:
        commands, following = self._policy.act(
            {name: self._fold(name, observation[name]) for name in self._sizes},
            {
                name: self._fold(name, memory[name].transpose(0, 1)).transpose(0, 1)
                for name in memory
            },
        )
        return (
            {name: self._unfold(name, own) for name, own in commands.items()},
            {
                name: self._unfold(name, own.transpose(0, 1)).transpose(0, 1)
                for name, own in following.items()
            },
        )

    def _fold(self, group: str, values: Tensor) -> Tensor:
        trained, wanted = self._sizes[group]
        padded = values[:, torch.arange(self._shifts * trained) % wanted]
        return padded.unflatten(1, (self._shifts, trained)).flatten(0, 1)

    def _unfold(self, group: str, values: Tensor) -> Tensor:
        joined = values.unflatten(0, (len(values) // self._shifts, self._shifts)).flatten(1, 2)
        return joined[:, : self._sizes[group][1]]
