"""The whole path from an agent's readings to its commands. It is what trains and what exports."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from marl_robots.core.settings import Count, Natural, Positive
from marl_robots.core.specs import Group, TeamSpec
from marl_robots.learning.batches import View, join
from marl_robots.learning.networks import Mlp, Normaliser, StackedGru, StackedLinear
from marl_robots.learning.sets import SetEncoder, slot_ties

Widths = Annotated[tuple[Count, ...], Field(min_length=1)]


@dataclass(frozen=True, kw_only=True)
class ActorSettings:
    actor_widths: Widths = (128, 128)
    share_weights: bool = False
    identities: bool = True
    set_width: Annotated[Natural, Field(le=4096)] = 0
    history: Count = 1
    gru_size: Natural = 0
    initial_noise: Positive = 0.6

    def copies(self, group: Group) -> int:
        return 1 if self.share_weights else group.size

    def biases(self, group: Group) -> int:
        """How many first-layer biases a group has: one each tells its agents who they are."""
        return group.size if self.identities else self.copies(group)


class Actor(nn.Module):
    """The controllers of one group: normaliser, history, MLP, GRU, limits and scaling.

    Memory is the earlier standardised readings, newest first, and then the GRU's state. It is
    zero at the start of an episode. Actions lie in [-1, 1]; commands are in the spec's units.
    A subclass says what the network's outputs mean, in `best_action`.
    """

    TIED_SHARE: ClassVar[float] = 0.0
    """The share of decisions that rounding may change outright, by breaking a near tie."""

    low: Tensor
    high: Tensor
    centre: Tensor
    reach: Tensor

    def __init__(
        self, group: Group, settings: ActorSettings, outputs: int | None = None, gain: float = 0.01
    ) -> None:
        super().__init__()
        self.gru_size = settings.gru_size
        copies, width = settings.copies(group), settings.actor_widths[-1]
        self.past_size = (settings.history - 1) * group.num_inputs
        self.memory_size = self.past_size + settings.gru_size
        self.sets, ties, features = None, None, settings.history * group.num_inputs
        if settings.set_width and group.sets:
            self.sets = SetEncoder(group, copies, settings.set_width, settings.history)
            ties, features = slot_ties(group), self.sets.size
        self.normaliser = Normaliser(copies, group.num_inputs, ties=ties)
        self.body = Mlp(copies, features, settings.actor_widths, settings.biases(group))
        self.gru = StackedGru(copies, width, settings.gru_size) if settings.gru_size else None
        self.head = StackedLinear(copies, width + self.gru_size, outputs or group.num_outputs, gain)
        low, high = torch.tensor(group.limits).unsqueeze(2)
        limits = {"low": low, "high": high, "centre": (high + low) / 2, "reach": (high - low) / 2}
        for name, values in limits.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, readings: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One deterministic step: the commands and the next memory."""
        _, outputs, memory = self.think(readings, memory)
        return self.command(self.best_action(outputs)), memory

    def best_action(self, outputs: Tensor) -> Tensor:
        return outputs

    def think(
        self, readings: Tensor, memory: Tensor, dtype: torch.dtype = torch.float32
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The network's input, its outputs, and the next memory."""
        features = self.normaliser.clipped(readings)
        remembered = []
        if self.past_size:
            features = torch.cat((features, memory[..., : self.past_size]), dim=-1)
            remembered.append(features[..., : self.past_size])
        features = features.to(dtype, memory_format=torch.contiguous_format)
        outputs, hidden = self.outputs(features, memory)
        if hidden is not None:
            remembered.append(hidden.float())
        return features, outputs, torch.cat(remembered, dim=-1) if remembered else memory

    def outputs(
        self, features: Tensor, memory: Tensor, carried: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Also returns the GRU's states. For sequences, see `StackedGru.forward`."""
        x, hidden = self.body(features if self.sets is None else self.sets(features)), None
        if self.gru is not None:
            hidden = self.gru(x, memory[..., -self.gru_size :], carried)
            x = torch.cat((x, hidden), dim=-1)
        return self.head(x).float(), hidden

    def command(self, action: Tensor) -> Tensor:
        return (self.centre + self.reach * action).clamp(self.low, self.high)

    def member(self, index: int) -> "Actor":
        """One agent's actor. Its tensors are views, so training either one trains both."""
        views: dict[int, Tensor] = {}
        for tensor in (*self.parameters(), *self.buffers()):
            view = tensor.detach()[index : index + 1] if len(tensor) > 1 else tensor.detach()
            views[id(tensor)] = nn.Parameter(view) if isinstance(tensor, nn.Parameter) else view
        return copy.deepcopy(self, memo=views)


class GaussianActor(Actor):
    """Its outputs are the mean action. The noise is learned, and is the same for all readings."""

    def __init__(self, group: Group, settings: ActorSettings) -> None:
        super().__init__(group, settings)
        shape = (settings.copies(group), 1, group.num_outputs)
        self.log_noise = nn.Parameter(torch.full(shape, math.log(settings.initial_noise)))


ActorKind = type[Actor]
"""It is built from a group and the learner's settings."""


class ActorTeam(nn.Module):
    """Implements `Policy`, with one actor for each group."""

    def __init__(self, spec: TeamSpec, settings: ActorSettings, kind: ActorKind) -> None:
        super().__init__()
        self.spec = spec
        self.interchangeable = settings.share_weights and not settings.identities
        self.actors: dict[str, Any] = {group.name: kind(group, settings) for group in spec.groups}
        for name, actor in self.actors.items():
            self.add_module(name, actor)

    def members(self) -> Iterator[tuple[Group, int, Any]]:
        """Each agent's group, its place there and its own actor, in `grouped_agents` order."""
        for group in self.spec.groups:
            for index in range(group.size):
                yield group, index, self.actors[group.name].member(index)

    def initial_memory(self, worlds: int) -> dict[str, Tensor]:
        return {
            group.name: torch.zeros(group.size, worlds, self.actors[group.name].memory_size)
            for group in self.spec.groups
        }

    def review(self, view: View) -> list[Tensor]:
        """Each group's outputs on replayed readings."""
        pairs = zip(self.actors.values(), view.groups, strict=True)
        return [seen.outputs_of(actor) for actor, seen in pairs]

    def joint_action(self, outputs: list[Tensor]) -> Tensor:
        """The best actions for what `review` returned, shape (1, batch, command)."""
        pairs = zip(self.actors.values(), outputs, strict=True)
        return join([actor.best_action(own) for actor, own in pairs])

    @torch.no_grad()
    def act(
        self, observation: Mapping[str, Tensor], memory: Mapping[str, Tensor]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        commands, following = {}, {}
        for name, actor in self.actors.items():
            command, following[name] = actor(observation[name].transpose(0, 1), memory[name])
            commands[name] = command.transpose(0, 1)
        return commands, following
