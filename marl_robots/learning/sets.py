"""Encoding slots of tracked neighbours so that neither their order nor their number matters."""

import torch
from torch import Tensor, nn

from marl_robots.core.specs import Group
from marl_robots.learning.networks import Mlp


def slot_ties(group: Group) -> Tensor:
    """For a `Normaliser`: a matrix that averages each feature over its slots, and drops flags."""
    ties = torch.eye(group.num_inputs)
    for slots in group.sets:
        same = torch.eye(slots.width)
        same[0, 0].zero_()
        ties[slots.columns, slots.columns] = same.repeat(slots.count, slots.count) / slots.count
    return ties


class SetEncoder(nn.Module):
    """Each valid slot passes through one shared layer, and each unit keeps its largest answer."""

    def __init__(self, group: Group, copies: int, width: int, history: int) -> None:
        super().__init__()
        self._sets, self._inputs = group.sets, group.num_inputs
        self.layers = nn.ModuleList(
            Mlp(copies, slots.width - 1, (width,), activation=torch.relu) for slots in group.sets
        )
        growth = sum(width - slots.count * slots.width for slots in group.sets)
        self._seen = history * group.num_inputs
        self.size = history * (group.num_inputs + growth)

    def forward(self, features: Tensor) -> Tensor:
        """Any features after the readings pass through."""
        if features.shape[-1] > self._seen:
            return torch.cat((self(features[..., : self._seen]), features[..., self._seen :]), -1)
        agents = features.shape[0]
        frames, parts, done = features.reshape(agents, -1, self._inputs), [], 0
        for slots, layer in zip(self._sets, self.layers, strict=True):
            each = frames[..., slots.columns].reshape(agents, -1, slots.width)
            answers = (layer(each[..., 1:]) * each[..., :1]).unflatten(1, (-1, slots.count))
            parts += [frames[..., done : slots.columns.start], answers.amax(dim=2)]
            done = slots.columns.stop
        return torch.cat((*parts, frames[..., done:]), dim=-1).reshape(agents, -1, self.size)
