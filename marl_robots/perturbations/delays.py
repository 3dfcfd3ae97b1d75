"""Signals as they were some time ago, by a different time in each world and column."""

import math

import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.perturbations.draws import Draws, Starting

MAX_STEPS = 200


class DelayLine:
    """A delay that is not a whole number of steps blends the two steps around it. For a command,
    that is the mean over the step of what would have acted."""

    def __init__(self, draws: Draws, name: str, width: int, longest: float, period: float) -> None:
        if longest > MAX_STEPS * period:
            raise UserError(f"Delays can add up to {MAX_STEPS} control steps. Shorten them.")
        self._period, depth = period, math.ceil(longest / period) + 1
        self._past = draws.keep(f"{name} past", depth, width)
        self._shares = draws.keep(f"{name} shares", depth, width)
        self._ages = torch.arange(depth).unsqueeze(1)

    def begin(self, starting: Starting, first: Tensor, seconds: Tensor) -> None:
        """`first` stands for all that came before. Both it and `seconds` are (world, column)."""
        starting.put(self._past, first.unsqueeze(1))
        shares = (1 - (seconds.unsqueeze(1) / self._period - self._ages).abs()).clamp(min=0)
        starting.put(self._shares, shares)

    def __call__(self, newest: Tensor) -> Tensor:
        self._past.copy_(torch.cat((newest.unsqueeze(1), self._past[:, :-1]), dim=1))
        return (self._past * self._shares).sum(dim=1)
