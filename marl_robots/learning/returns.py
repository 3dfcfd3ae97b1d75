"""Advantages and value targets."""

import torch
from torch import Tensor


def generalised_advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    *,
    terminated: Tensor,
    ended: Tensor,
    diverged: Tensor,
    gamma: float,
    gae_lambda: float,
) -> Tensor:
    """A_t = d_t + gamma * lambda * A_{t+1}, with d_t = r_t + gamma * V(s'_t) - V(s_t).

    The first three are (row, step, world); the masks are (step, world). `next_values` are of the
    true last observations, so a time limit bootstraps and only a termination does not. The sum
    stops at any end. A diverged step has no advantage and passes none back.
    """
    errors = rewards + gamma * next_values * ~terminated - values
    advantages = errors.masked_fill_(diverged, 0.0)
    decay = gamma * gae_lambda * ~ended
    for step in reversed(range(len(ended) - 1)):
        advantages[:, step].addcmul_(decay[step], advantages[:, step + 1])
    return advantages


def standardise(advantages: Tensor, weights: Tensor) -> Tensor:
    """Zero mean and unit variance along each row, over the columns whose weight is 1."""
    count = weights.sum().clamp(min=1)
    centred = (advantages - (advantages * weights).sum(dim=1, keepdim=True) / count) * weights
    return centred * torch.rsqrt(centred.square().sum(dim=1, keepdim=True) / count + 1e-12)
