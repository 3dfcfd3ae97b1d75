"""HAPPO: agents take their PPO steps in turn, each allowing for the changes made before it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.step import VecEnv
from marl_robots.learning.critics import CentralCritic, Critic
from marl_robots.learning.on_policy import Experience, OnPolicyLearner, PpoSettings


@dataclass(frozen=True, kw_only=True)
class HappoSettings(PpoSettings):
    def __post_init__(self) -> None:
        if self.share_weights:
            raise UserError(
                "happo updates one agent at a time, so its agents cannot share weights. "
                "Set learner.share_weights to false, or use mappo."
            )


class Happo(OnPolicyLearner):
    Settings = HappoSettings

    def __init__(self, env: VecEnv, settings: PpoSettings, generator: torch.Generator) -> None:
        super().__init__(env, settings, generator)
        self.members = list(self.team.members())
        # One each, or Adam's momentum would move the agents whose turn it is not.
        self.optimisers = [self.optimiser_for(actor) for _, _, actor in self.members]

    def build_critic(self) -> Critic:
        return CentralCritic(self.team, self.settings.critic_widths)

    def update_actors(self, experience: dict[str, Experience], ended: Tensor) -> None:
        earlier_ratios = torch.ones(1, ended.numel())
        for turn in torch.randperm(len(self.members), generator=self.generator).tolist():
            group, index, actor = self.members[turn]
            own = experience[group.name].of_agent(index)
            own = own._replace(advantages=own.advantages * earlier_ratios)
            for batch in self.minibatches(ended):
                self.optimisers[turn].step(self.policy_loss(actor, own, batch), self.learning_rate)
            with torch.no_grad():
                earlier_ratios *= self.replay(actor, own, self.whole_rollout(ended))[0]

    def parts(self) -> dict[str, Any]:
        return super().parts() | {f"optimiser_{i}": each for i, each in enumerate(self.optimisers)}
