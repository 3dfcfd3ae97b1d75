"""Probabilities and losses. Each loss is a mean over the batch, summed over agents."""

import torch
from torch import Tensor


def gaussian_log_density(action: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Summed over the last axis, without the constant that cancels in every ratio."""
    standardised = (action - mean) * torch.exp(-log_std)
    return -0.5 * torch.linalg.vecdot(standardised, standardised) - log_std.sum(dim=-1)


def clipped_surrogate_loss(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """-min(ratio * A, clip(ratio, 1 - clip, 1 + clip) * A), for shape (agent, batch)."""
    gains = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    return gains.sum() / -ratio.shape[1]


def value_loss(predicted: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted squared error, for shape (row, batch)."""
    return ((predicted - targets).square() * weights).sum() / predicted.shape[1]
