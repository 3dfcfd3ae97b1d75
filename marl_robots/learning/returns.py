"""Advantages and value targets."""

import torch
from torch import Tensor, nn

from marl_robots.core import ranks
from marl_robots.learning.networks import Normaliser

VALUE_LIMIT = 5.0
# For each rollout, so that one freak reward does not shrink all others for good.
FORGETTING = 0.002


def generalised_advantages(
    rewards: Tensor,
    values: Tensor,
    next_values: Tensor,
    *,
    terminated: Tensor,
    ended: Tensor,
    diverged: Tensor,
    gamma: float | Tensor,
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


def n_step_returns(
    rewards: Tensor, taken: Tensor, terminated: Tensor, gamma: float | Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The discounted sum of rewards, the discount on the value after it, and the steps summed.

    `rewards` is (step, batch, row) and the masks, as 0 or 1, are (step, batch). The sum stops at
    the first step that was not `taken`, which is where an episode ended for whatever reason.
    """
    taken = taken.cumprod(dim=0)
    powers = gamma ** torch.arange(len(taken)).unsqueeze(1)
    steps = taken.sum(dim=0)
    discounts = gamma**steps * (1 - (taken * terminated).sum(dim=0))
    return (rewards * (taken * powers).unsqueeze(-1)).sum(dim=0).T, discounts, steps.long()


class RewardScale(nn.Module):
    """Keeps values near 1 whatever the units of the reward, and within `VALUE_LIMIT`."""

    returns: Tensor
    largest: Tensor

    def __init__(self, rows: int, worlds: int) -> None:
        super().__init__()
        self.statistics = Normaliser(1, 1, FORGETTING)
        self.register_buffer("returns", torch.zeros(rows, worlds))
        self.register_buffer("largest", torch.zeros(()))

    def update(self, rewards: Tensor, started: Tensor, gamma: float | Tensor) -> None:
        """`rewards` is (row, step, world). Discounted sums of the past stand in for the future."""
        sums = [self.returns]
        for reward, kept in zip(rewards.unbind(1), gamma * ~started, strict=True):
            sums.append(torch.addcmul(reward, sums[-1], kept))
        seen = torch.stack(sums[1:])
        self.returns.copy_(sums[-1])
        self.statistics.update(seen.unsqueeze(-1))
        self.largest.mul_(1 - FORGETTING).clamp_(min=ranks.largest(seen.abs().max()))

    @property
    def factor(self) -> Tensor:
        size = (self.statistics.variance + self.statistics.mean.square()).sqrt().squeeze()
        size = size.maximum(self.largest / VALUE_LIMIT)
        return size.reciprocal().masked_fill(size == 0, 1.0)


def standardise(advantages: Tensor, weights: Tensor) -> Tensor:
    """Zero mean and unit variance along each row, over the columns whose weight is 1."""
    count = weights.sum().clamp(min=1)
    centred = (advantages - (advantages * weights).sum(dim=1, keepdim=True) / count) * weights
    return centred * torch.rsqrt(centred.square().sum(dim=1, keepdim=True) / count + 1e-12)
