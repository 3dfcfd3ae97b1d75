"""What the PPO family shares: collect, estimate advantages, update, fit the critic."""

import functools
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import torch
from pydantic import Field
from torch import Tensor

from marl_robots.core.machine import require_memory
from marl_robots.core.settings import Count, Fraction, Natural, NonNegative, Positive
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import VecEnv
from marl_robots.learning.actor import GaussianActor, Widths
from marl_robots.learning.critics import Critic
from marl_robots.learning.learner import Figures, Learner, LearnerSettings
from marl_robots.learning.losses import (
    clipped_surrogate_loss,
    saturation_loss,
    value_loss,
)
from marl_robots.learning.messages import DIFFERENTIABLE
from marl_robots.learning.optimiser import ClippedAdam
from marl_robots.learning.relay import Relay
from marl_robots.learning.returns import generalised_advantages, standardise
from marl_robots.learning.rollout import Decisions, Rollout

# Far outside the clip range; it only keeps exp() finite.
MAX_LOG_RATIO = 20.0


@dataclass(frozen=True, kw_only=True)
class PpoSettings(LearnerSettings):
    minibatch_size: Count = 2048
    epochs: Count = 4
    critic_widths: Widths = (128, 128)
    gae_lambda: Fraction = 0.95
    clip: Positive = 0.2
    entropy_bonus: NonNegative = 0.003
    final_entropy_share: Fraction = 1.0
    saturation_penalty: NonNegative = 0.01
    action_history: Annotated[Natural, Field(le=100)] = 0

    @property
    def echoes(self) -> int:
        return self.action_history


class Minibatch(NamedTuple):
    rows: Tensor
    """Whole sequences, step-major."""
    first_rows: Tensor
    carried: Tensor | None
    """See `StackedGru.forward`."""


class Experience(NamedTuple):
    """What some agents did in a rollout and how good it was. The tensors are (agent, row)."""

    decisions: Decisions
    log_densities: Tensor
    advantages: Tensor
    features: Callable[[Tensor], Tensor] | None = None
    """From rows to their features, if those are not just the stored ones."""

    def of_agent(self, index: int) -> "Experience":
        own = slice(index, index + 1)
        decisions = Decisions(*(column[own] for column in self.decisions))
        return Experience(decisions, self.log_densities[own], self.advantages[own])


class OnPolicyLearner(Learner):
    """An algorithm supplies its critic and its update of the actors."""

    Settings = PpoSettings
    family = "ppo"
    actor_kind = GaussianActor
    settings: PpoSettings

    def __init__(self, env: VecEnv, settings: PpoSettings, generator: torch.Generator) -> None:
        require_memory(
            _estimate_bytes(env.spec, settings),
            "The learner",
            "Lower num_envs, rollout_length, minibatch_size, history or the networks' sizes.",
        )
        super().__init__(env, settings, generator)
        self.entropy_bonus = torch.tensor(settings.entropy_bonus)
        self.critic = self.build_critic()
        self.critic_optimiser = self.optimiser_for(self.critic)

    @abstractmethod
    def build_critic(self) -> Critic: ...

    @abstractmethod
    def update_actors(self, experience: dict[str, Experience], ended: Tensor) -> None:
        """`experience` is by group. `ended` is the rollout's, for `minibatches`."""

    def optimiser_for(self, module: torch.nn.Module) -> ClippedAdam:
        return ClippedAdam(module.parameters(), self.settings.max_gradient_norm)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"critic": self.critic, "critic_optimiser": self.critic_optimiser}

    def iterate(self, progress: float, max_length: int) -> Figures:
        fall = progress * (1 - self.settings.final_entropy_share)
        self.entropy_bonus.fill_(self.settings.entropy_bonus * (1 - fall))
        length = self.prepare(progress, max_length)
        return self.recorder.run(("learn", length), lambda: self.learn(self.collect(length)))

    def learn(self, rollout: Rollout) -> Figures:
        actors = self.team.actors
        inputs, next_inputs = self.critic_inputs(rollout)
        features, following = (self.critic.features(x, self.dtype) for x in (inputs, next_inputs))
        advantages, returns = self.estimate(rollout, features, following)
        weights = (~rollout.diverged).flatten().float()
        by_agent = standardise(advantages, weights).expand(len(self.env.spec.agents), -1)
        by_group = by_agent.split([group.size for group in self.env.spec.groups])
        is_relayed = self.env.spec.speakers and self.settings.messages in DIFFERENTIABLE
        relay = Relay(self.team, rollout) if is_relayed else None
        experience = {
            name: Experience(
                decisions,
                self.log_densities(name, decisions),
                own,
                None if relay is None else functools.partial(relay.features, name),
            )
            for (name, decisions), own in zip(rollout.decisions.items(), by_group, strict=True)
        }
        self.update_actors(experience, rollout.ended)
        loss = self.fit_critic(features, returns, weights)

        # Only now, so that the update saw its inputs just as the rollout did.
        self.update_normalisers(rollout)
        for network, seen in zip(self.critic.networks, inputs, strict=True):
            network.normaliser.update(seen)
        noise = torch.cat([actor.log_noise.detach().flatten() for actor in actors.values()]).exp()
        return {"value_loss": loss, "action_noise": noise, "learning_rate": self.learning_rate}

    def decide(self, group: str, readings: Tensor, memory: Tensor, started: Tensor) -> Decisions:
        actor = self.team.actors[group]
        features, means, next_memory = actor.think(readings, memory, self.dtype)
        actions = self.sample(group, means)
        next_memory = actor.echoed(next_memory, actions)
        return Decisions(features, memory, next_memory, means, actions, means[..., :0])

    def sample(self, group: str, means: Tensor) -> Tensor:
        noise = self.randn_like(means)
        return torch.addcmul(means, noise, self.team.actors[group].log_noise.exp())

    @torch.no_grad()
    def log_densities(self, group: str, decisions: Decisions) -> Tensor:
        return self.team.actors[group].log_density(decisions.actions, decisions.outputs)

    def critic_inputs(self, rollout: Rollout) -> tuple[list[Tensor], list[Tensor]]:
        """What the critic is given before each step, and after it."""
        before = {name: each.memory for name, each in rollout.decisions.items()}
        after = {name: each.next_memory for name, each in rollout.decisions.items()}
        inputs = self.critic.inputs
        return inputs(rollout.observation, before), inputs(rollout.last_observation, after)

    @torch.no_grad()
    def estimate(
        self, rollout: Rollout, features: Sequence[Tensor], following: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """The advantages and the lambda-returns, each of shape (critic row, rollout row)."""
        critic, settings = self.critic, self.settings
        values = critic.values(features)
        advantages = generalised_advantages(
            rollout.rewards[: critic.rows],
            values.unflatten(1, rollout.ended.shape),
            critic.values(following).unflatten(1, rollout.ended.shape),
            terminated=rollout.terminated,
            ended=rollout.ended,
            diverged=rollout.diverged,
            gamma=self.gamma,
            gae_lambda=settings.gae_lambda,
        ).flatten(1)
        return advantages, advantages + values

    def fit_critic(self, features: Sequence[Tensor], returns: Tensor, weights: Tensor) -> Tensor:
        self.critic.returns.update(returns.unsqueeze(-1))
        targets = self.critic.returns(returns.unsqueeze(-1)).squeeze(-1)
        for rows in self._shuffled(len(weights), self.settings.minibatch_size):
            predicted = self.critic([take(x, rows) for x in features])
            loss = value_loss(predicted, take(targets, rows), weights.index_select(0, rows))
            self.critic_optimiser.step(loss, self.learning_rate)
        return loss.detach() / self.critic.rows

    def minibatches(self, ended: Tensor) -> Iterator[Minibatch]:
        """All epochs over a rollout: single steps, or sequences for a GRU."""
        settings, (steps, worlds) = self.settings, ended.shape
        if not settings.gru_size:
            for rows in self._shuffled(steps * worlds, settings.minibatch_size):
                yield Minibatch(rows, rows, None)
            return
        length = max(
            n for n in range(1, min(steps, settings.sequence_length) + 1) if steps % n == 0
        )
        sequences = torch.arange(steps * worlds).view(-1, length, worlds).transpose(0, 1).flatten(1)
        for chosen in self._shuffled(sequences.shape[1], max(1, settings.minibatch_size // length)):
            rows = sequences[:, chosen]
            yield Minibatch(rows.flatten(), rows[0], ~ended.flatten()[rows].unsqueeze(-1))

    def whole_rollout(self, ended: Tensor) -> Minibatch:
        """Every row, in order."""
        rows = torch.arange(ended.numel())
        return Minibatch(rows, rows[: ended.shape[1]], ~ended.unsqueeze(-1))

    def _shuffled(self, count: int, size: int) -> Iterator[Tensor]:
        for _ in range(self.settings.epochs):
            order = torch.randperm(count, generator=self.generator)
            yield from order.tensor_split(math.ceil(count / size))

    def replay(
        self, actor: GaussianActor, experience: Experience, batch: Minibatch
    ) -> tuple[Tensor, Tensor]:
        """The actions' probability now over their probability then, and the mean actions now."""
        decisions, rows = experience.decisions, batch.rows
        memory = decisions.memory if actor.gru is None else take(decisions.memory, batch.first_rows)
        relayed = experience.features
        features = take(decisions.features, rows) if relayed is None else relayed(rows)
        means, _ = actor.outputs(features, memory, batch.carried)
        now = actor.log_density(take(decisions.actions, rows), means)
        return (now - take(experience.log_densities, rows)).clamp(max=MAX_LOG_RATIO).exp(), means

    def policy_loss(self, actor: GaussianActor, experience: Experience, batch: Minibatch) -> Tensor:
        settings = self.settings
        ratio, means = self.replay(actor, experience, batch)
        # A Gaussian's entropy, up to a constant. Shared weights count once for each agent.
        entropy = actor.judged_part(actor.log_noise).sum() * (len(ratio) / len(actor.log_noise))
        return (
            clipped_surrogate_loss(ratio, take(experience.advantages, batch.rows), settings.clip)
            + settings.saturation_penalty * saturation_loss(actor.judged_part(means))
            - self.entropy_bonus * entropy
        )


def take(data: Tensor, rows: Tensor) -> Tensor:
    return data.index_select(1, rows)


def _estimate_bytes(spec: TeamSpec, settings: PpoSettings) -> float:
    """A generous figure for the rollout, the activations and the weights with their moments."""
    agents, rows = len(spec.agents), settings.num_envs * settings.rollout_length
    widths = (*settings.actor_widths, *settings.critic_widths, 6 * settings.gru_size)
    features = len(spec.channels) * settings.history
    rollout = rows * (
        8 * features + 4 * agents * settings.gru_size + 3 * max(settings.critic_widths)
    )
    activations = 3 * min(rows, settings.minibatch_size) * agents * sum(widths)
    weights = 5 * (features * max(widths) + agents * sum(width**2 for width in widths))
    return 4.0 * (rollout + activations + weights)
