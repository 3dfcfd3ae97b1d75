"""COMA (Foerster et al. 2018) for continuous actions: a joint critic Q(s, a) on lambda-returns.

A_i = Q(s, a) - mean over draws u ~ pi_i of Q(s, u, a_-i): what agent i's own choice was worth.
The actors then take PPO's clipped steps.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from marl_robots.core.settings import Count, Fraction
from marl_robots.learning.algorithms.mappo import Mappo
from marl_robots.learning.batches import join, ownership
from marl_robots.learning.critics import CentralCritic, Critic
from marl_robots.learning.on_policy import PpoSettings
from marl_robots.learning.rollout import Rollout


@dataclass(frozen=True, kw_only=True)
class ComaSettings(PpoSettings):
    baseline_draws: Count = 2
    return_share: Fraction = 1.0


class Coma(Mappo, recordable=True):
    Settings = ComaSettings
    settings: ComaSettings

    @cached_property
    def own(self) -> Tensor:
        return ownership(self.env.spec)

    def build_critic(self) -> Critic:
        return CentralCritic(self.team, self.settings.critic_widths, len(self.env.spec.commands))

    @torch.no_grad()
    def critic_inputs(self, rollout: Rollout) -> tuple[list[Tensor], list[Tensor]]:
        """The next action is a fresh draw, as none follows an episode's last observation."""
        taken, following = [], []
        for name, made in rollout.decisions.items():
            readings = rollout.last_observation[name].transpose(0, 1)
            _, means, _ = self.team.actors[name].think(readings, made.next_memory, self.dtype)
            taken.append(made.actions)
            following.append(self.sample(name, means))
        return (
            self._with_actions(rollout.observation.state, join(taken)),
            self._with_actions(rollout.last_observation.state, join(following)),
        )

    @torch.no_grad()
    def estimate(
        self, rollout: Rollout, features: Sequence[Tensor], following: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """`return_share` of the first term is the lambda-return, noisier but less biased."""
        surprise, returns = super().estimate(rollout, features, following)
        first = returns - (1 - self.settings.return_share) * surprise
        draws = self.settings.baseline_draws
        return first - sum(self.counterfactual(rollout) for _ in range(draws)) / draws, returns

    def counterfactual(self, rollout: Rollout) -> Tensor:
        """Q_i(s, u, a_-i) for one fresh u of every agent, in one pass: shape (agent, row)."""
        own, decisions = self.own, rollout.decisions
        taken = join([made.actions for made in decisions.values()])
        drawn = join([self.sample(name, made.outputs) for name, made in decisions.items()])
        inputs = self._with_actions(rollout.observation.state, drawn.where(own, taken))
        values = self.critic.values(self.critic.features(inputs, self.dtype))
        return values.unflatten(1, (len(own), -1)).expand(len(own), -1, -1).diagonal().T

    def _with_actions(self, state: Tensor, joint: Tensor) -> list[Tensor]:
        inputs = torch.cat((state.expand(len(joint), -1, -1), joint.clamp(-1, 1)), dim=-1)
        return [inputs.flatten(0, 1).unsqueeze(0)]
