"""M3DDPG (Li et al. 2019): MADDPG in which each agent expects the others to err against it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from marl_robots.core.settings import NonNegative
from marl_robots.learning.action_critics import ActionCritic, JointCritic
from marl_robots.learning.algorithms.maddpg import Maddpg, MaddpgSettings
from marl_robots.learning.batches import Batch, View


@dataclass(frozen=True, kw_only=True)
class M3ddpgSettings(MaddpgSettings):
    adversary_step: NonNegative = 0.02


class M3ddpg(Maddpg, recordable=True):
    Settings = M3ddpgSettings
    settings: M3ddpgSettings

    def build_critic(self) -> ActionCritic:
        # Each agent has a worst case of its own, even if they share the reward.
        spec = self.env.spec
        return JointCritic(spec, self.settings, len(spec.agents), self.settings.atoms)

    def next_actions(self, batch: Batch) -> Tensor:
        return self.worsened(self.target_critics[0], batch.later, super().next_actions(batch))

    def actor_values(self, batch: Batch, actions: Tensor) -> Tensor:
        critic = self.critics[0]
        joint = actions.where(self.own, batch.actions)
        return critic.value(batch.now, self.worsened(critic, batch.now, joint))

    def worsened(self, critic: ActionCritic, view: View, actions: Tensor) -> Tensor:
        """For each agent i, every other a_j takes one step down its normalised gradient of Q_i."""
        probe = actions.detach().expand(len(self.own), -1, -1).clone().requires_grad_()
        (gradient,) = torch.autograd.grad(critic.value(view, probe).sum(), probe)
        owners = self.own.squeeze(1).float()
        lengths = (gradient.square() @ owners.T @ owners).sqrt().clamp_(min=1e-12)
        moved = probe.detach() - self.settings.adversary_step * gradient / lengths
        return actions.where(self.own, moved.clamp_(-1, 1))
