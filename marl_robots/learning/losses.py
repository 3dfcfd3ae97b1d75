"""Probabilities and losses. Each loss is a mean over the batch, summed over agents."""

import torch
from torch import Tensor
from torch.nn import functional


def gaussian_log_density(action: Tensor, mean: Tensor, log_std: Tensor) -> Tensor:
    """Summed over the last axis, without the constant that cancels in every ratio."""
    standardised = (action - mean) * torch.exp(-log_std)
    return -0.5 * torch.linalg.vecdot(standardised, standardised) - log_std.sum(dim=-1)


def censored_log_density(action: Tensor, mean: Tensor, std: Tensor) -> Tensor:
    """The same for a Gaussian that is clipped to [-1, 1], whose tails lie on the limits."""
    inside = -0.5 * ((action - mean) / std).square() - std.log()
    tail = torch.special.log_ndtr((mean * action.sign() - 1) / std)
    return torch.where(action.abs() < 1, inside, tail).sum(dim=-1)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """For shape (row, batch). Rows are summed."""
    return (values * weights).sum() / values.shape[-1]


def clipped_surrogate_loss(ratio: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """-min(ratio * A, clip(ratio, 1 - clip, 1 + clip) * A), for shape (agent, batch)."""
    gains = torch.minimum(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)
    return gains.sum() / -ratio.shape[1]


def saturation_loss(means: Tensor) -> Tensor:
    """The squared excess of mean actions over [-1, 1], where noise no longer explores anything."""
    return functional.softshrink(means, 1.0).square().sum() / means.shape[1]


def value_loss(predicted: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """The weighted squared error, for shape (row, batch)."""
    return weighted_mean((predicted - targets).square(), weights)
