"""MASAC: soft actor-critic with twin joint critics, and a temperature for each agent."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from marl_robots.core import ranks
from marl_robots.core.settings import NonNegative, Positive
from marl_robots.core.step import VecEnv
from marl_robots.learning.action_critics import ActionCritic, JointCritic
from marl_robots.learning.actor_critic import ActorCritic, ActorCriticSettings
from marl_robots.learning.batches import Batch, join
from marl_robots.learning.heads import Atoms
from marl_robots.learning.losses import weighted_mean
from marl_robots.learning.squashed import GAUSSIAN_ENTROPY, SoftActor

# A uniform action has the entropy of a Gaussian of 0.48, and nothing in [-1, 1] has more.
MAX_SPREAD = 0.45
FRUGAL_SPREAD = 0.125
FRUGAL_REPLAY = 500_000
LOG_TEMPERATURE_RANGE = (-20.0, 10.0)


@dataclass(frozen=True, kw_only=True)
class MasacSettings(ActorCriticSettings):
    twin_critics: bool = True
    atoms: Atoms = 1
    target_spread: Annotated[Positive, Field(le=MAX_SPREAD)] = 0.07
    initial_temperature: Positive = 0.01
    temperature_rate: NonNegative = 0.002

    def for_budget(self, steps: int, given: Collection[str]) -> dict[str, Any]:
        """Few steps cannot pay for blind noise, so the policy takes over the exploring."""
        changes = super().for_budget(steps, given)
        kept = math.sqrt(changes.get("steps_per_update", math.inf) / self.steps_per_update)
        if kept >= 1:
            return changes
        return changes | {
            "initial_noise": kept * self.initial_noise,
            "final_noise": kept * self.final_noise,
            "target_spread": min(self.target_spread + (1 - kept) * FRUGAL_SPREAD, MAX_SPREAD),
            "replay_size": max(self.replay_size, min(steps, FRUGAL_REPLAY)),
        }


class Temperatures(nn.Module):
    """Each descends log(alpha) * (entropy - target), with the entropy taken for each action."""

    logs: Tensor

    def __init__(self, own: Tensor, settings: MasacSettings) -> None:
        super().__init__()
        self.sizes, self.rate = own.sum(dim=-1), settings.temperature_rate
        self.target = GAUSSIAN_ENTROPY + math.log(settings.target_spread)
        self.register_buffer("logs", torch.full((len(own), 1), settings.initial_temperature).log())

    def follow(self, log_densities: Tensor, weights: Tensor) -> None:
        excess = (-log_densities.detach() / self.sizes - self.target) * weights
        self.logs.sub_(ranks.average(excess.mean(dim=1, keepdim=True)), alpha=self.rate)
        self.logs.clamp_(*LOG_TEMPERATURE_RANGE)


class Masac(ActorCritic, recordable=True):
    Settings = MasacSettings
    actor_kind = SoftActor
    settings: MasacSettings

    def __init__(self, env: VecEnv, settings: MasacSettings, generator: torch.Generator) -> None:
        super().__init__(env, settings, generator)
        self.temperatures = Temperatures(self.own, settings)

    def build_critic(self) -> ActionCritic:
        spec = self.env.spec
        return JointCritic(spec, self.settings, spec.num_rewards, self.settings.atoms)

    def explore(self, group: str, outputs: Tensor) -> Tensor:
        """The family's noise comes on top: entropy alone leaves many seeds in a poor gait."""
        return self.perturbed(group, self.draw(self.team.actors[group], outputs)[0])

    def draw(self, actor: SoftActor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return actor.sample(outputs, self.randn_like(outputs.chunk(2, dim=-1)[0]))

    def sample(self, outputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        """A joint action for what `team.review` returned, and each agent's log density."""
        drawn = [self.draw(*pair) for pair in zip(self.team.actors.values(), outputs, strict=True)]
        return join([actions for actions, _ in drawn]), torch.cat([each for _, each in drawn])

    def update_critics(self, batch: Batch) -> None:
        """y = r + discount * (min Q'(s', a') - alpha * log pi(a')). A team shares the bonus."""
        with torch.no_grad():
            actions, log_densities = self.sample(self.team.review(batch.later))
        bonus = -self.temperatures.logs.exp() * log_densities
        if self.env.spec.shared_reward:
            bonus = bonus.sum(dim=0, keepdim=True)
        self.fit_critics(batch._replace(rewards=batch.rewards + batch.discounts * bonus), actions)

    def actor_loss(self, batch: Batch) -> Tensor:
        outputs = self.team.review(batch.now)
        actions, log_densities = self.sample(outputs)
        temperatures = self.figures["temperature"] = self.temperatures.logs.exp()
        self.temperatures.follow(log_densities, batch.weights)
        costs = self.penalty(outputs, batch) + weighted_mean(
            temperatures * log_densities, batch.weights
        )
        return costs - weighted_mean(self.actor_values(batch, actions), batch.weights)

    def actor_values(self, batch: Batch, actions: Tensor) -> Tensor:
        return torch.stack([each.value(batch.now, actions) for each in self.critics]).amin(dim=0)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"temperatures": self.temperatures}
