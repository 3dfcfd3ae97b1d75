"""HAPPO: agents take their PPO steps in turn, each allowing for the changes made before it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from marl_robots.core.step import VecEnv
from marl_robots.learning.critics import CentralCritic, Critic
from marl_robots.learning.on_policy import Experience, OnPolicyLearner, PpoSettings
from marl_robots.learning.turns import Turn, Turns, refuse_shared_weights


@dataclass(frozen=True, kw_only=True)
class HappoSettings(PpoSettings):
    def __post_init__(self) -> None:
        refuse_shared_weights(self, "happo", instead="mappo")


class Happo(OnPolicyLearner, recordable=True):
    Settings = HappoSettings

    def __init__(self, env: VecEnv, settings: PpoSettings, generator: torch.Generator) -> None:
        super().__init__(env, settings, generator)
        self.turns = Turns(self.team, self.optimiser_for, generator.initial_seed())

    def build_critic(self) -> Critic:
        return CentralCritic(self.team, self.settings.critic_widths)

    def update_actors(self, experience: dict[str, Experience], ended: Tensor) -> None:
        earlier_ratios = torch.ones(1, ended.numel())

        def update(turn: Turn) -> None:
            _, group, index, actor, optimiser = turn
            own = experience[group.name].of_agent(index)
            own = own._replace(advantages=own.advantages * earlier_ratios)
            for batch in self.minibatches(ended):
                optimiser.step(self.policy_loss(actor, own, batch), self.learning_rate)
            with torch.no_grad():
                earlier_ratios.mul_(self.replay(actor, own, self.whole_rollout(ended))[0])

        self.turns.take(update)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"turns": self.turns}
