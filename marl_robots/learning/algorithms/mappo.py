"""MAPPO: every agent takes PPO steps at once, judged by a critic of the whole state."""

from typing import Any

import torch
from torch import Tensor

from marl_robots.core.step import VecEnv
from marl_robots.learning.critics import CentralCritic, Critic
from marl_robots.learning.on_policy import Experience, OnPolicyLearner, PpoSettings


class Mappo(OnPolicyLearner, recordable=True):
    relays = True

    def __init__(self, env: VecEnv, settings: PpoSettings, generator: torch.Generator) -> None:
        super().__init__(env, settings, generator)
        self.optimiser = self.optimiser_for(self.team)

    def build_critic(self) -> Critic:
        return CentralCritic(self.team, self.settings.critic_widths)

    def update_actors(self, experience: dict[str, Experience], ended: Tensor) -> None:
        for batch in self.minibatches(ended):
            first, *others = (
                self.policy_loss(actor, experience[group], batch)
                for group, actor in self.team.actors.items()
            )
            self.optimiser.step(sum(others, first), self.learning_rate)

    def parts(self) -> dict[str, Any]:
        return {**super().parts(), "optimiser": self.optimiser}
