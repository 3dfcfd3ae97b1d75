"""Layers that hold a copy of their weights for each agent, or one for all.

Every parameter and buffer has the copy as its first axis. Layers compute in the dtype of their
input, so that bfloat16 is a choice of the caller; the weights stay in float32.
"""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from marl_robots.core import ranks

HIDDEN_GAIN = math.sqrt(2)
INPUT_CLIP = 10.0
"""In standard deviations."""


class StackedLinear(nn.Module):
    """With shared weights, a bias for each agent is the same as a one-hot identity input."""

    def __init__(
        self, copies: int, inputs: int, outputs: int, gain: float, biases: int | None = None
    ) -> None:
        super().__init__()
        weight = torch.empty(copies, inputs, outputs)
        for copy in weight:
            nn.init.orthogonal_(copy, gain)
        self.weight = nn.Parameter(weight)
        self.bias = nn.Parameter(torch.zeros(biases or copies, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = self.weight.to(x.dtype), self.bias.to(x.dtype)
        if weight.shape[0] == x.shape[0]:
            return torch.baddbmm(bias, x, weight)
        return x @ weight[0] + bias


class Mlp(nn.Module):
    """Linear layers, each followed by layer normalisation if `normalised`, and an activation."""

    def __init__(
        self,
        copies: int,
        inputs: int,
        widths: Sequence[int],
        identities: int | None = None,
        normalised: bool = False,
        activation: Callable[[Tensor], Tensor] = functional.silu,
    ) -> None:
        super().__init__()
        self.normalised, self.activation = normalised, activation
        self.layers = nn.ModuleList(
            StackedLinear(copies, before, after, HIDDEN_GAIN, identities if depth == 0 else None)
            for depth, (before, after) in enumerate(pairwise((inputs, *widths)))
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x)
            x = self.activation(functional.layer_norm(x, x.shape[-1:]) if self.normalised else x)
        return x


class StackedGru(nn.Module):
    """The equations of `torch.nn.GRUCell`."""

    def __init__(self, copies: int, inputs: int, size: int) -> None:
        super().__init__()
        self.from_input = StackedLinear(copies, inputs, 3 * size, gain=1.0)
        self.from_hidden = StackedLinear(copies, size, 3 * size, gain=1.0)

    def forward(self, x: Tensor, hidden: Tensor, carried: Tensor | None = None) -> Tensor:
        """The hidden state after each step.

        x: (agent, step * sequence, input), step-major. hidden: (agent, sequence, size).
        carried: (step, sequence, 1), zero where an episode ended on that step. None: one step.
        """
        driven = self.from_input(x)
        hidden = hidden.to(x.dtype)
        if carried is None:
            return self._cell(driven, hidden)
        states = []
        for drive, keep in zip(driven.chunk(len(carried), dim=1), carried.to(x.dtype), strict=True):
            states.append(self._cell(drive, hidden))
            hidden = states[-1] * keep
        return torch.cat(states, dim=1)

    def _cell(self, driven: Tensor, hidden: Tensor) -> Tensor:
        sizes = [2 * hidden.shape[-1], hidden.shape[-1]]
        input_gates, input_new = driven.split(sizes, dim=-1)
        hidden_gates, hidden_new = self.from_hidden(hidden).split(sizes, dim=-1)
        reset, update = torch.sigmoid(input_gates + hidden_gates).chunk(2, dim=-1)
        new = torch.tanh(input_new + reset * hidden_new)
        return new + update * (hidden - new)


class Normaliser(nn.Module):
    """Standardises by the running mean and variance of all that `update` has seen, on any rank."""

    mean: Tensor
    variance: Tensor
    scale: Tensor
    count: Tensor
    ties: Tensor | None
    # Keeps an input that never varied from being blown up when it first does.
    MIN_VARIANCE = 1e-6

    def __init__(
        self, copies: int, size: int, min_rate: float = 0.0, ties: Tensor | None = None
    ) -> None:
        """With `min_rate`, each update replaces at least that share of the statistics.

        `ties` pools them over columns. A column that it drops keeps its own values.
        """
        super().__init__()
        self.register_buffer("ties", None if ties is None else ties.unsqueeze(0), persistent=False)
        self.min_rate = min_rate
        self.register_buffer("mean", torch.zeros(copies, 1, size))
        self.register_buffer("variance", torch.ones(copies, 1, size))
        self.register_buffer("scale", torch.ones(copies, 1, size))
        self.register_buffer("count", torch.zeros(copies, 1, 1, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) * self.scale

    def clipped(self, x: Tensor) -> Tensor:
        return ((x - self.mean) * self.scale).clamp(-INPUT_CLIP, INPUT_CLIP)

    def restore(self, standardised: Tensor) -> Tensor:
        return standardised / self.scale + self.mean

    def update(self, x: Tensor) -> None:
        x = x.reshape(len(self.mean), -1, x.shape[-1])
        mean, rows = ranks.average(x.mean(dim=1, keepdim=True)), x.shape[1] * ranks.pooled()
        if self.ties is not None:
            mean = mean @ self.ties
        variance = ranks.average((x - mean).square_().mean(dim=1, keepdim=True))
        if self.ties is not None:
            variance = variance @ self.ties + (self.ties.sum(dim=1, keepdim=True) == 0)
        self.count += rows
        rate = (rows / self.count).clamp(min=self.min_rate).float()
        shift = mean - self.mean
        self.variance.lerp_(variance, rate).add_(rate * (1 - rate) * shift.square())
        self.mean.lerp_(mean, rate)
        self.scale.copy_((self.variance + self.MIN_VARIANCE).rsqrt())
