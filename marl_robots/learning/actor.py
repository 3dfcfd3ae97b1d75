"""The whole path from an agent's readings to its commands. It is what trains and what exports."""

import copy
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from marl_robots.core.messages import slots_of
from marl_robots.core.settings import Count, Natural, Positive
from marl_robots.core.specs import Group, TeamSpec
from marl_robots.learning.batches import View, join
from marl_robots.learning.losses import gaussian_log_density
from marl_robots.learning.messages import (
    DIFFERENTIABLE,
    NOISES,
    MeanOfHeard,
    Method,
    Switchboard,
    Voice,
)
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
    messages: Method = "rial"
    message_rounds: Annotated[Count, Field(le=16)] = 1

    @property
    def echoes(self) -> int:
        """How many of its own last actions an actor remembers."""
        return 0

    def copies(self, group: Group) -> int:
        return 1 if self.share_weights else group.size

    def biases(self, group: Group) -> int:
        """How many first-layer biases a group has: one each tells its agents who they are."""
        return group.size if self.identities else self.copies(group)


class Actor(nn.Module):
    """The controllers of one group: normaliser, history, MLP, GRU, limits and scaling.

    Memory is the earlier standardised readings, then any earlier actions, each newest first, and
    then the GRU's state. It is zero at the start of an episode. Actions lie in [-1, 1]; commands
    are in the spec's units. A subclass says what the network's outputs mean, in `best_action`.
    """

    SEARCHES: ClassVar[bool] = False
    """Whether its outputs describe a Q-function, rather than an action."""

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
        self.echo_size = settings.echoes * group.num_outputs
        self.memory_size = self.past_size + self.echo_size + settings.gru_size
        self.sets, ties, features = None, None, settings.history * group.num_inputs
        if settings.set_width and group.sets:
            self.sets = SetEncoder(group, copies, settings.set_width, settings.history)
            ties, features = slot_ties(group), self.sets.size
        agent, self.pool = group.agents[0], None
        if agent.hears:
            # Messages are left as they are, so that zeros still mean silence.
            ties = torch.eye(group.num_inputs) if ties is None else ties
            ties[:, -agent.heard_size :].zero_()
            if settings.messages == "commnet" and len(agent.hears) > 1:
                self.pool = MeanOfHeard(group, settings.history)
        self.normaliser = Normaliser(copies, group.num_inputs, ties=ties)
        self.body = Mlp(
            copies, features + self.echo_size, settings.actor_widths, settings.biases(group)
        )
        self.gru = StackedGru(copies, width, settings.gru_size) if settings.gru_size else None
        self.head = StackedLinear(copies, width + self.gru_size, outputs or group.num_outputs, gain)
        self.voice = Voice(group, settings.messages) if agent.message_size else None
        if self.voice is not None and not self.SEARCHES:
            self.voice.prime(self.head.weight, group.num_outputs)
        low, high = torch.tensor(group.limits).unsqueeze(2)
        limits = {"low": low, "high": high, "centre": (high + low) / 2, "reach": (high - low) / 2}
        for name, values in limits.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, readings: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """One deterministic step: the commands and the next memory."""
        _, outputs, memory = self.think(readings, memory)
        action = self.best_action(outputs)
        return self.command(action), self.echoed(memory, action)

    def echoed(self, memory: Tensor, action: Tensor) -> Tensor:
        """What `think` returned, with the action that was then taken."""
        if not self.echo_size:
            return memory
        first, end = self.past_size, self.past_size + self.echo_size
        earlier = memory[..., : end - action.shape[-1]]
        parts = (earlier[..., :first], action.clamp(-1, 1), earlier[..., first:], memory[..., end:])
        return torch.cat(parts, dim=-1)

    @property
    def has_ties(self) -> bool:
        """Whether rounding may change a decision outright, by breaking a near tie."""
        return self.SEARCHES or self.voice is not None

    def best_action(self, outputs: Tensor) -> Tensor:
        return outputs

    def features(self, readings: Tensor, memory: Tensor) -> Tensor:
        features, kept = self.normaliser.clipped(readings), self.past_size + self.echo_size
        return torch.cat((features, memory[..., :kept]), dim=-1) if kept else features

    def think(
        self, readings: Tensor, memory: Tensor, dtype: torch.dtype = torch.float32
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The network's input, its outputs, and the next memory."""
        features, remembered = self.features(readings, memory), []
        if kept := self.past_size + self.echo_size:
            remembered += [features[..., : self.past_size], memory[..., self.past_size : kept]]
        features = features.to(dtype, memory_format=torch.contiguous_format)
        outputs, hidden = self.outputs(features, memory)
        if hidden is not None:
            remembered.append(hidden.float())
        return features, outputs, torch.cat(remembered, dim=-1) if remembered else memory

    def outputs(
        self, features: Tensor, memory: Tensor, carried: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """Also returns the GRU's states. For sequences, see `StackedGru.forward`."""
        for encoder in filter(None, (self.pool, self.sets)):
            features = encoder(features)
        x, hidden = self.body(features), None
        if self.gru is not None:
            hidden = self.gru(x, memory[..., -self.gru_size :], carried)
            x = torch.cat((x, hidden), dim=-1)
        return self.head(x).float(), hidden

    def command(self, action: Tensor) -> Tensor:
        commands = (self.centre + self.reach * action).clamp(self.low, self.high)
        if self.voice is None:
            return commands
        return torch.cat((commands[..., : -self.voice.size], self.voice.sent(action)), dim=-1)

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
        log_noise = torch.full(shape, math.log(settings.initial_noise))
        self.judged = group.num_outputs
        """How many of its outputs learn from the reward. The others learn from their listeners."""
        if self.voice is not None and settings.messages in DIFFERENTIABLE:
            self.judged -= self.voice.size
            log_noise[..., self.judged :].fill_(math.log(NOISES[settings.messages]))
        self.log_noise = nn.Parameter(log_noise)

    def log_density(self, actions: Tensor, means: Tensor) -> Tensor:
        return gaussian_log_density(*map(self.judged_part, (actions, means, self.log_noise)))

    def judged_part(self, values: Tensor) -> Tensor:
        return values if self.judged == values.shape[-1] else values[..., : self.judged]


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
        self.switchboard = Switchboard(spec, self.actors) if spec.speakers else None
        self.method = settings.messages
        self.rounds = settings.message_rounds if spec.speakers else 1
        """Of messages in each step. The first is what the radio has delivered."""

    def conferred(
        self, observation: Mapping[str, Tensor], memory: Mapping[str, Tensor]
    ) -> dict[str, Tensor]:
        """Each group's readings after the last round, shape (agent, world, input)."""
        readings = {name: observation[name].transpose(0, 1) for name in self.actors}
        if self.rounds > 1 and (board := self.switchboard) is not None:
            features = {n: each.features(readings[n], memory[n]) for n, each in self.actors.items()}
            features = board.confer(features, memory, self.rounds - 1)
            for name, group in board.listening.items():
                readings[name] = board.with_heard(
                    name, readings[name], slots_of(group, features[name])
                )
        return readings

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
        for name, readings in self.conferred(observation, memory).items():
            command, following[name] = self.actors[name](readings, memory[name])
            commands[name] = command.transpose(0, 1)
        return commands, following
