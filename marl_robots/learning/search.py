"""An actor that is a Q-function, and acts by searching it with the cross-entropy method."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Count
from marl_robots.core.specs import Group
from marl_robots.learning.actor import Actor, ActorSettings
from marl_robots.learning.networks import StackedLinear

MAX_SEARCH = 100_000


@dataclass(frozen=True, kw_only=True)
class SearchSettings(ActorSettings):
    search_width: Count = 32
    search_samples: Count = 16
    search_elites: Count = 4
    search_rounds: Count = 2

    def __post_init__(self) -> None:
        if not 2 <= self.search_elites <= self.search_samples:
            raise UserError("Set learner.search_elites between 2 and learner.search_samples.")
        if self.search_samples * self.search_rounds > MAX_SEARCH:
            raise UserError(
                f"A search may try {MAX_SEARCH:,} actions at most. "
                "Lower learner.search_samples or learner.search_rounds."
            )


class SearchActor(Actor):
    """Q(o, a) = v(o) + w(o) . silu(b(o) + W a), where v, w and b are the network's outputs.

    So the network runs once for a search, and each action tried costs one thin layer. The search's
    draws are fixed, and are stored with the weights: the same readings give the same action.
    """

    SEARCHES = True
    draws: Tensor

    def __init__(self, group: Group, settings: SearchSettings) -> None:
        width, samples = settings.search_width, settings.search_samples
        super().__init__(group, settings, 2 * width + 1, gain=0.03)
        self.sizes, self.elites = [1, width, width], settings.search_elites
        # Steep and spread out, so that Q can peak inside the range of actions from the start.
        gain = 3 * math.sqrt(width / group.num_outputs)
        self.from_action = StackedLinear(settings.copies(group), group.num_outputs, width, gain)
        nn.init.uniform_(self.from_action.bias, -2, 2)
        # Sobol points cover the space more evenly than independent draws.
        with torch.device("cpu"):
            sobol = torch.quasirandom.SobolEngine(group.num_outputs, scramble=True, seed=0)
            uniform = sobol.draw(settings.search_rounds * samples).clamp(1e-3, 1 - 1e-3)
        draws = torch.special.ndtri(uniform).view(1, -1, samples, group.num_outputs)
        draws[:, :, 0] = 0  # Each round also tries its own mean.
        self.register_buffer("draws", draws.to(self.low.device))

    def utility(self, outputs: Tensor, actions: Tensor) -> Tensor:
        """Q, shape (agent, batch, 1)."""
        value, weight, bias = outputs.split(self.sizes, dim=-1)
        return value + self._gains(weight, bias, actions.unsqueeze(2))

    def _gains(self, weight: Tensor, bias: Tensor, actions: Tensor) -> Tensor:
        """For actions of shape (agent, batch, sample, output), where batch may be 1."""
        moved = self.from_action(actions.flatten(1, 2)).unflatten(1, actions.shape[1:3])
        hidden = functional.silu(moved + bias.unsqueeze(2))
        return (hidden * weight.unsqueeze(2)).mean(dim=-1)

    def best_action(self, outputs: Tensor) -> Tensor:
        _, weight, bias = outputs.split(self.sizes, dim=-1)
        first, *later = self.draws.expand(len(outputs), -1, -1, -1).split(1, dim=1)
        tried = first
        for draws in later:
            elites = self._best(weight, bias, tried, self.elites)
            mean = elites.mean(dim=2, keepdim=True)
            spread = (elites - mean).square().mean(dim=2, keepdim=True).sqrt()
            tried = mean + spread * draws
        return self._best(weight, bias, tried, 1).squeeze(2).tanh()

    def _best(self, weight: Tensor, bias: Tensor, tried: Tensor, count: int) -> Tensor:
        """Of actions before tanh."""
        order = self._gains(weight, bias, tried.tanh()).topk(count, dim=-1).indices
        order = order.unsqueeze(-1).expand(-1, -1, -1, tried.shape[-1])
        return tried.expand(-1, order.shape[1], -1, -1).gather(2, order)
