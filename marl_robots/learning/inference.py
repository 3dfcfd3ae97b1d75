"""Policy inference: models of the agents' policies, fitted to the actions that they took."""

import torch
from torch import Tensor

from marl_robots.core.specs import TeamSpec
from marl_robots.learning.actor import ActorSettings, ActorTeam, GaussianActor
from marl_robots.learning.batches import Batch, split
from marl_robots.learning.losses import gaussian_log_density, weighted_mean

ENTROPY_BONUS = 1e-3


class InferredPolicies(ActorTeam):
    """Every other agent would fit the same model to the same data, so they share one."""

    def __init__(self, spec: TeamSpec, settings: ActorSettings) -> None:
        super().__init__(spec, settings, GaussianActor)

    def loss(self, batch: Batch) -> Tensor:
        """-(log likelihood + bonus * entropy), up to a constant."""
        taken, gains = split(self.spec, batch.actions), []
        for model, means, actions in zip(
            self.actors.values(), self.review(batch.now), taken, strict=True
        ):
            likelihood = gaussian_log_density(actions, means, model.log_noise)
            gains.append(likelihood + ENTROPY_BONUS * model.log_noise.sum(dim=-1))
        return -weighted_mean(torch.cat(gains), batch.weights)
