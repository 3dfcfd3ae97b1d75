"""What a critic's outputs mean: one value, or a distribution over values.

Outputs have the shape (row, batch, size); values, rewards and errors (row, batch).
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from marl_robots.core.settings import Count
from marl_robots.learning.returns import VALUE_LIMIT

Atoms = Annotated[Count, Field(le=1001)]


class ScalarHead(nn.Module):
    size = 1

    def value(self, outputs: Tensor) -> Tensor:
        return outputs.squeeze(-1)

    def target(self, later: Tensor, rewards: Tensor, discounts: Tensor) -> Tensor:
        return rewards + discounts * self.value(later)

    def error(self, outputs: Tensor, target: Tensor) -> Tensor:
        return (self.value(outputs) - target).square()


class CategoricalHead(ScalarHead):
    """Logits over evenly spaced values, as in C51. Reward scaling keeps returns among them."""

    support: Tensor

    def __init__(self, atoms: int) -> None:
        super().__init__()
        self.size = atoms
        support = torch.linspace(-VALUE_LIMIT, VALUE_LIMIT, atoms)
        self.register_buffer("support", support, persistent=False)

    def value(self, outputs: Tensor) -> Tensor:
        return outputs.softmax(dim=-1) @ self.support

    def target(self, later: Tensor, rewards: Tensor, discounts: Tensor) -> Tensor:
        """Each atom moves to r + discount * atom, and shares its mass between the two nearest."""
        moved = rewards.unsqueeze(-1) + discounts.unsqueeze(-1) * self.support
        last = self.size - 1
        place = ((moved + VALUE_LIMIT) * (last / (2 * VALUE_LIMIT))).clamp_(0, last)
        mass, place = torch.broadcast_tensors(later.softmax(dim=-1), place)
        below = place.long().clamp_(0, last - 1)
        upper = mass * (place - below)
        target = torch.zeros_like(upper).scatter_add_(-1, below, mass - upper)
        return target.scatter_add_(-1, below + 1, upper)

    def error(self, outputs: Tensor, target: Tensor) -> Tensor:
        return -(target * outputs.log_softmax(dim=-1)).sum(dim=-1)


def head_with(atoms: int) -> ScalarHead:
    return ScalarHead() if atoms == 1 else CategoricalHead(atoms)
