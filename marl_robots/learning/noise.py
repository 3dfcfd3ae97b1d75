"""Exploration noise that lasts for several steps."""

import math

import torch
from torch import Tensor, nn

from marl_robots.core.specs import TeamSpec


class SmoothNoise(nn.Module):
    """z <- c z + sqrt(1 - c^2) e, with e standard normal. So is z, whatever the correlation c.

    At a short control period, noise that is new on every step averages out before a body moves.
    """

    def __init__(
        self, spec: TeamSpec, worlds: int, correlation: float, generator: torch.Generator
    ) -> None:
        super().__init__()
        self._correlation, self._generator = correlation, generator
        for group in spec.groups:
            shape = (group.size, worlds, group.num_outputs)
            self.register_buffer(group.name, torch.randn(shape, generator=generator))

    def draw(self, group: str) -> Tensor:
        """Shape (agent, world, output). The next draw overwrites it."""
        held, kept = self.get_buffer(group), self._correlation
        fresh = torch.randn(held.shape, generator=self._generator)
        return held.mul_(kept).add_(fresh, alpha=math.sqrt(1 - kept**2))
