"""Where messages lie in a team's tensors, and how their values are rounded."""

from typing import NamedTuple

import torch
from torch import Tensor

from marl_robots.core.specs import Group, TeamSpec


def quantised(values: Tensor, bits: int) -> Tensor:
    """To the nearest of 2 ** bits levels, spread evenly from -1 to 1."""
    half = (2**bits - 1) / 2
    return ((values.clamp(-1, 1) + 1) * half).round() / half - 1


class Links(NamedTuple):
    """One for each slot of each listener, in the order of a flat observation."""

    listeners: Tensor
    senders: Tensor
    """Both are places in `grouped_agents`."""
    columns: Tensor
    """(link, 1 + value): of the slot in a flat observation. Its freshness comes first."""

    @staticmethod
    def of(spec: TeamSpec) -> "Links":
        places = {agent.name: place for place, agent in enumerate(spec.grouped_agents)}
        width, rows = 1 + spec.speakers[0].message_size, []
        for agent in spec.grouped_agents:
            first = spec.agent_inputs[agent.name].stop - agent.heard_size
            rows += [
                (places[agent.name], places[sender], first + slot * width)
                for slot, sender in enumerate(agent.hears)
            ]
        listeners, senders, starts = torch.tensor(rows).T
        return Links(listeners, senders, starts.unsqueeze(1) + torch.arange(width))


def slots_of(group: Group, readings: Tensor) -> Tensor:
    """A view of what it heard: (..., input) to (..., sender, 1 + value)."""
    agent = group.agents[0]
    heard = readings[..., group.num_inputs - agent.heard_size : group.num_inputs]
    return heard.unflatten(-1, (len(agent.hears), -1))
