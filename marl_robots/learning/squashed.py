"""Actors whose actions pass through tanh."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from marl_robots.core.specs import Group
from marl_robots.learning.actor import Actor, ActorSettings

LOG_STD_RANGE = (-5.0, 1.0)
GAUSSIAN_ENTROPY = 0.5 * math.log(2 * math.pi * math.e)
"""With a standard deviation of 1."""


class TanhActor(Actor):
    def best_action(self, outputs: Tensor) -> Tensor:
        return outputs.tanh()


class SoftActor(Actor):
    """Its outputs are the mean of a Gaussian before tanh, and then what sets its spread."""

    def __init__(self, group: Group, settings: ActorSettings) -> None:
        super().__init__(group, settings, 2 * group.num_outputs)

    def best_action(self, outputs: Tensor) -> Tensor:
        return outputs.chunk(2, dim=-1)[0].tanh()

    def sample(self, outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The actions for a standard normal `noise`, and their log densities: (agent, batch)."""
        mean, spread = outputs.chunk(2, dim=-1)
        low, high = LOG_STD_RANGE
        # The shift starts the standard deviation near 0.7.
        log_std = low + (high - low) * torch.sigmoid(spread + 1.25)
        drawn = torch.addcmul(mean, noise, log_std.exp())
        # log(1 - tanh(x)^2), in a form that stays finite.
        log_slope = 2 * (math.log(2) - drawn - functional.softplus(-2 * drawn))
        gaussian = -0.5 * noise.square() - 0.5 * math.log(2 * math.pi)
        return drawn.tanh(), (gaussian - log_std - log_slope).sum(dim=-1)
