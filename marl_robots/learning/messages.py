"""The parts of an actor that speak and listen.

CommNet: Sukhbaatar et al. 2016. RIAL and DIAL: Foerster et al. 2016.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

import torch
from torch import Tensor, nn

from marl_robots.core.messages import Links, quantised, slots_of
from marl_robots.core.specs import Group, TeamSpec
from marl_robots.core.step import Observation, Step

if TYPE_CHECKING:
    from marl_robots.learning.actor import Actor

Method = Literal["rial", "dial", "commnet"]
Tensors = dict[str, Tensor]
DIFFERENTIABLE = ("dial", "commnet")
NOISES = {"dial": 0.7, "commnet": 0.1}
"""Before tanh. DIAL's is large, which drives a message towards whole bits."""
FIRST_GAIN = 1.5
"""An untrained message must already depend on the readings, or no listener starts to heed it."""


class Voice:
    """Turns the last of an actor's outputs into a message."""

    def __init__(self, group: Group, method: Method) -> None:
        agent = group.agents[0]
        self.size = agent.message_size
        self._bits = agent.message_bits // self.size if method == "commnet" else 1

    def prime(self, head_weights: Tensor, commands: int) -> None:
        for own in head_weights.detach():
            own[:, commands - self.size : commands].normal_(0, FIRST_GAIN / len(own) ** 0.5)

    def soft(self, action: Tensor) -> Tensor:
        """What gradients pass through."""
        return action[..., -self.size :].tanh()

    def sent(self, action: Tensor) -> Tensor:
        return quantised(self.soft(action), self._bits)


class MeanOfHeard(nn.Module):
    """CommNet's listener: every slot holds the mean of the messages that arrived."""

    def __init__(self, group: Group, history: int) -> None:
        super().__init__()
        self._group, self._seen = group, history * group.num_inputs

    def forward(self, features: Tensor) -> Tensor:
        group = self._group
        frames = features[..., : self._seen].unflatten(-1, (-1, group.num_inputs))
        slots = slots_of(group, frames)
        arrived = (slots[..., :1] > 0).to(slots.dtype).sum(dim=-2, keepdim=True)
        mean = (slots.sum(dim=-2, keepdim=True) / arrived.clamp(min=1)).expand_as(slots)
        pooled = torch.cat((frames[..., : -group.agents[0].heard_size], mean.flatten(-2)), dim=-1)
        return torch.cat((pooled.flatten(-2), features[..., self._seen :]), dim=-1)


class Switchboard:
    """Routes messages between a team's actors. Its tensors are by group, (agent, batch, ...)."""

    def __init__(self, spec: TeamSpec, actors: Mapping[str, "Actor"]) -> None:
        self._actors = actors
        self.speaking = [group.name for group in spec.groups if group.agents[0].message_size]
        self.listening = {group.name: group for group in spec.groups if group.agents[0].hears}
        order = [agent.name for agent in spec.speakers]
        self._senders = {
            name: [[order.index(sender) for sender in agent.hears] for agent in group.agents]
            for name, group in self.listening.items()
        }
        self._routes: dict[tuple[str, torch.device], Tensor] = {}

    def routed(self, group: str, said: Tensor) -> Tensor:
        """From (speaker, batch, value) to that group's (agent, batch, sender, value)."""
        if (key := (group, said.device)) not in self._routes:
            self._routes[key] = torch.tensor(self._senders[group], device=said.device)
        return said[self._routes[key]].transpose(1, 2)

    def with_heard(self, group: str, features: Tensor, slots: Tensor) -> Tensor:
        """`slots` take the place of those in the newest readings."""
        end = self.listening[group].num_inputs
        first, heard = end - slots.shape[-2] * slots.shape[-1], slots.flatten(-2).to(features.dtype)
        return torch.cat((features[..., :first], heard, features[..., end:]), dim=-1)

    def confer(self, features: Tensors, memory: Mapping[str, Tensor], rounds: int) -> Tensors:
        """Further rounds within one step, over the links that have just delivered on time."""
        features = dict(features)
        for _ in range(rounds):
            messages = []
            for name in self.speaking:
                actor = self._actors[name]
                assert actor.voice is not None
                outputs = actor.outputs(features[name], memory[name])[0]
                soft = actor.voice.soft(outputs)
                messages.append(actor.voice.sent(outputs).detach() + (soft - soft.detach()))
            said = torch.cat(messages)
            for name, group in self.listening.items():
                slots = slots_of(group, features[name])
                fresh = slots[..., :1]
                values = self.routed(name, said).where(fresh > 0.75, slots[..., 1:])
                features[name] = self.with_heard(
                    name, features[name], torch.cat((fresh, values), -1)
                )
        return features


class Dropout:
    """Silences each sender's whole message, for all its listeners at once."""

    def __init__(self, spec: TeamSpec, chance: float, generator: torch.Generator) -> None:
        self._spec, self._chance, self._generator = spec, chance, generator
        self._links = Links.of(spec)

    def __call__(self, step: Step) -> Step:
        shape, links = (len(step.reward), len(self._spec.agents)), self._links
        kept = (torch.rand(shape, generator=self._generator) >= self._chance)[:, links.senders]

        def thinned(observation: Observation) -> Observation:
            flat = observation.flat.clone()
            flat[:, links.columns] *= kept.unsqueeze(2)
            return Observation(self._spec, flat)

        following, last = thinned(step.observation), thinned(step.last_observation)
        return step._replace(observation=following, last_observation=last)
