"""Off-policy learners whose actors climb their critics' gradient."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from marl_robots.core.settings import Count, NonNegative, Positive
from marl_robots.core.step import VecEnv
from marl_robots.learning.action_critics import ActionCritic
from marl_robots.learning.actor import ActorKind
from marl_robots.learning.batches import Batch
from marl_robots.learning.losses import saturation_loss, weighted_mean
from marl_robots.learning.off_policy import OffPolicyLearner, OffPolicySettings
from marl_robots.learning.squashed import TanhActor

# Beyond this input, tanh passes less than 3% of a gradient.
SATURATED = 2.5


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(OffPolicySettings):
    twin_critics: bool = False
    actor_interval: Count = 2
    actor_learning_rate_share: Positive = 0.3
    saturation_penalty: NonNegative = 0.01
    output_penalty: NonNegative = 0.005


class ActorCritic(OffPolicyLearner):
    """As it stands, the update is DDPG's. An algorithm gives its critic, and changes the rest."""

    Settings = ActorCriticSettings
    family = "actor-critic"
    actor_kind: ClassVar[ActorKind] = TanhActor
    settings: ActorCriticSettings

    def __init__(self, env: VecEnv, settings: Any, generator: torch.Generator) -> None:
        super().__init__(env, settings, generator)
        self.optimiser = self.optimiser_for(self.team)

    @abstractmethod
    def build_critic(self) -> ActionCritic: ...

    def build_critics(self) -> list[ActionCritic]:
        return [self.build_critic() for _ in range(1 + self.settings.twin_critics)]

    def update(self, batch: Batch) -> None:
        self.update_critics(batch)
        if self.update_kind():
            self.update_actors(batch)

    def update_kind(self) -> bool:
        """Whether the actors' turn has come."""
        return self.updates % self.settings.actor_interval == 0

    def update_critics(self, batch: Batch) -> None:
        self.fit_critics(batch, self.next_actions(batch))

    def next_actions(self, batch: Batch) -> Tensor:
        return self.act(self.target_team, batch.later)

    def update_actors(self, batch: Batch) -> None:
        self.optimiser.step(self.actor_loss(batch), self.actor_learning_rate)

    def actor_loss(self, batch: Batch) -> Tensor:
        outputs = self.team.review(batch.now)
        values = self.actor_values(batch, self.team.joint_action(outputs))
        return self.penalty(outputs, batch) - weighted_mean(values, batch.weights)

    def penalty(self, outputs: Sequence[Tensor], batch: Batch) -> Tensor:
        """Keeps tanh's inputs where gradients pass. Its pull toward zero fades with the noise."""
        settings, loss = self.settings, torch.zeros(())
        pull = settings.output_penalty * self.noise**2 / len(batch.weights)
        for own in outputs:
            kept = own * batch.weights.unsqueeze(-1)
            loss = loss.add(saturation_loss(kept / SATURATED), alpha=settings.saturation_penalty)
            loss = loss.addcmul(kept.square().sum(), pull)
        return loss

    def actor_values(self, batch: Batch, actions: Tensor) -> Tensor:
        """What the actors raise, given the joint action that they would take now."""
        return self.critics[0].value(batch.now, actions)

    @property
    def actor_learning_rate(self) -> Tensor:
        return self.learning_rate * self.settings.actor_learning_rate_share

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"optimiser": self.optimiser}
