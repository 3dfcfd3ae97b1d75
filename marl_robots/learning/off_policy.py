"""What the off-policy family shares: play with noise, keep a replay, fit critics to targets."""

import copy
import functools
import math
from abc import abstractmethod
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from marl_robots.core.errors import UserError
from marl_robots.core.machine import require_memory
from marl_robots.core.settings import Count, Fraction, Positive
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import VecEnv
from marl_robots.learning.action_critics import ActionCritic, CriticSettings
from marl_robots.learning.actor import Actor, ActorTeam
from marl_robots.learning.batches import Batch, View, ownership
from marl_robots.learning.learner import Figures, Learner
from marl_robots.learning.losses import weighted_mean
from marl_robots.learning.noise import SmoothNoise
from marl_robots.learning.optimiser import ClippedAdam
from marl_robots.learning.replay import Replay, column_widths
from marl_robots.learning.returns import RewardScale
from marl_robots.learning.rollout import Decisions, Rollout
from marl_robots.learning.sampling import ReplaySettings, Sampler

# A budget of steps is spread over at least so many updates, if it has enough steps for each.
WANTED_UPDATES = 40_000
MIN_STEPS_PER_UPDATE = 8
# Values are near 1 and one action changes them little, so gradients are far smaller than PPO's.
ADAM_EPSILON = 1e-8


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(ReplaySettings, CriticSettings):
    num_envs: Count = 256
    rollout_length: Count = 8
    steps_per_update: Count = 128
    learning_rate: Positive = 3e-3
    initial_noise: Positive = 0.4
    final_noise: Positive = 0.1
    noise_correlation: Fraction = 0.7
    target_rate: Fraction = 0.05
    scale_rewards: bool = True
    average_rewards: bool = False

    def for_budget(self, steps: int, given: Collection[str]) -> dict[str, Any]:
        if "steps_per_update" in given:
            return {}
        fewer = min(max(steps // WANTED_UPDATES, MIN_STEPS_PER_UPDATE), self.steps_per_update)
        # As many updates as before in the warm-up, and between two rollouts.
        side = math.sqrt(fewer / self.steps_per_update)
        return {
            "steps_per_update": fewer,
            "warmup_steps": self.warmup_steps * fewer // self.steps_per_update,
            "rollout_length": math.ceil(self.rollout_length * side),
            "num_envs": math.ceil(self.num_envs * side),
        }


class OffPolicyLearner(Learner):
    """An algorithm supplies its critics and its update."""

    Settings = OffPolicySettings
    family = "off-policy"
    settings: OffPolicySettings
    note_size = 0
    """The width of `Decisions.notes`."""

    def __init__(self, env: VecEnv, settings: Any, generator: torch.Generator) -> None:
        self.settings, spec = settings, env.spec
        widths = column_widths(spec, settings.gru_size, self.note_size)
        require_memory(
            self.estimate_bytes(spec, sum(widths.values())),
            "The learner",
            "Lower replay_size, batch_size, rollout_length, history or the networks' sizes.",
        )
        super().__init__(env, settings, generator)
        self.replay = Replay(widths, env.num_envs, settings.rows_per_world)
        self.sampler = Sampler(self.replay, self.team, settings)
        self.reward_scale = RewardScale(spec.num_rewards, env.num_envs)
        self.exploration = SmoothNoise(spec, env.num_envs, settings.noise_correlation, generator)
        self.own = ownership(spec)
        self.critics = self.build_critics()
        self.target_team, self.target_critics = copy.deepcopy((self.team, self.critics))
        self._targets = nn.ModuleList([self.target_team, *self.target_critics])
        self._targets.requires_grad_(False)
        self._target_weights: list[Tensor] = list(self._targets.parameters())
        self._weights: list[Tensor] = list(nn.ModuleList([self.team, *self.critics]).parameters())
        self.critic_optimiser = self.optimiser_for(nn.ModuleList(self.critics))
        self.updates = 0
        self.progress, self.noise = torch.zeros(()), torch.tensor(settings.initial_noise)
        self._reward_factor = torch.ones(())
        self._paid_differently = torch.zeros((), dtype=torch.bool)
        self.figures: dict[str, Tensor] = {}
        """Put a tensor here to have its mean logged."""
        self._logged: dict[str, float | Tensor] = {}

    @abstractmethod
    def build_critics(self) -> list[ActionCritic]:
        """Where there are several, the lowest value counts."""

    @abstractmethod
    def update(self, batch: Batch) -> None: ...

    def adopt(self, actors: Iterable[Actor]) -> None:
        super().adopt(actors)
        self.target_team.load_state_dict(self.team.state_dict())

    def update_kind(self) -> Hashable:
        """Whatever makes the next update differ from others. Each kind is recorded apart."""
        return None

    def iterate(self, progress: float, max_length: int) -> Figures:
        settings = self.settings
        self.progress.fill_(progress)
        self.noise.fill_((1 - progress) * settings.initial_noise + progress * settings.final_noise)
        length = self.prepare(progress, max_length)
        self.recorder.run(("play", length), lambda: self.remember(self.collect(length)))
        if self.critics[0].rows < self.env.spec.num_rewards and self._paid_differently:
            raise UserError(
                "This learner's critic values one team reward, but the agents were paid "
                "differently. If they cooperate, set learner.average_rewards to true. If not, use "
                "maddpg or masac, which keep a critic for each reward."
            )
        while self.updates < self.collector.env_steps // settings.steps_per_update:
            kind = ("update", self.update_kind())
            self._logged |= self.recorder.run(kind, self._sample_and_update)
            self.updates += 1
        return {
            **self._logged,
            "action_noise": self.noise,
            "learning_rate": self.learning_rate,
            "reward_scale": self._reward_factor,
            "updates": self.updates,
        }

    def _sample_and_update(self) -> Figures:
        self.update(self.sampler.sample(self.gamma, self._reward_factor, self.generator))
        with torch.no_grad():
            torch._foreach_lerp_(self._target_weights, self._weights, self.settings.target_rate)
        return {name: self.figures.pop(name).detach() for name in list(self.figures)}

    def remember(self, rollout: Rollout) -> None:
        rewards = rollout.rewards[: self.env.spec.num_rewards].masked_fill(rollout.diverged, 0.0)
        if self.settings.average_rewards:
            rewards = rewards.mean(dim=0).expand_as(rewards)
            rollout = replace(rollout, rewards=rewards.expand_as(rollout.rewards))
        self._paid_differently |= (rewards != rewards[0]).any()
        self.replay.add(rollout)
        self.update_normalisers(rollout)
        self.sampler.state_normaliser.update(rollout.observation.state)
        self.reward_scale.update(rewards, rollout.started, self.gamma)
        if self.settings.scale_rewards:
            self._reward_factor.copy_(self.reward_scale.factor)

    def decide(self, group: str, readings: Tensor, memory: Tensor, started: Tensor) -> Decisions:
        features, outputs, next_memory = self.team.actors[group].think(readings, memory, self.dtype)
        actions = self.explore(group, outputs)
        return Decisions(features, memory, next_memory, outputs, actions, actions[..., :0])

    def explore(self, group: str, outputs: Tensor) -> Tensor:
        return self.perturbed(group, self.team.actors[group].best_action(outputs))

    def perturbed(self, group: str, actions: Tensor) -> Tensor:
        return actions.addcmul(self.exploration.draw(group), self.noise).clamp_(-1, 1)

    @torch.no_grad()
    def act(self, team: ActorTeam, view: View) -> Tensor:
        return team.joint_action(team.review(view))

    @torch.no_grad()
    def target(self, batch: Batch, next_actions: Tensor) -> Tensor:
        """r + discount * Q'(s', a'), in the terms of the critics' head."""
        head = self.critics[0].head

        def lower(first: Tensor, second: Tensor) -> Tensor:
            return first.where((head.value(first) <= head.value(second)).unsqueeze(-1), second)

        outputs = [critic(batch.later, next_actions) for critic in self.target_critics]
        rewards = batch.rewards[: self.critics[0].rows]
        return head.target(functools.reduce(lower, outputs), rewards, batch.discounts)

    def critic_loss(self, batch: Batch, target: Tensor) -> Tensor:
        errors = [each.head.error(each(batch.now, batch.actions), target) for each in self.critics]
        return weighted_mean(sum(errors[1:], errors[0]), batch.weights)

    def fit_critics(self, batch: Batch, next_actions: Tensor) -> None:
        loss = self.critic_loss(batch, self.target(batch, next_actions))
        self.figures["critic_loss"] = loss
        self.critic_optimiser.step(loss, self.learning_rate)

    def optimiser_for(self, module: nn.Module) -> ClippedAdam:
        return ClippedAdam(module.parameters(), self.settings.max_gradient_norm, ADAM_EPSILON)

    def estimate_bytes(self, spec: TeamSpec, row_width: int) -> float:
        """A generous figure for the replay with a copy to save, the activations and the weights."""
        settings, agents = self.settings, len(spec.agents)
        widths = (*settings.actor_widths, *2 * settings.critic_widths, 6 * settings.gru_size)
        features = len(spec.channels) * settings.history
        replay = 2 * settings.num_envs * settings.rows_per_world * row_width
        rollout = 8 * settings.num_envs * settings.rollout_length * features
        rows = (settings.batch_size + settings.span) * (1 + settings.n_step / settings.span)
        activations = 4 * settings.batch_size * agents * (sum(widths) + features) + rows * features
        weights = 6 * agents * (features * max(widths) + sum(width**2 for width in widths))
        return 4.0 * (replay + rollout + activations + weights)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {
            "critics": nn.ModuleList(self.critics),
            "targets": self._targets,
            "critic_optimiser": self.critic_optimiser,
            "replay": self.replay,
            "exploration": self.exploration,
            "state_normaliser": self.sampler.state_normaliser,
            "reward_scale": self.reward_scale,
        }

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"updates": self.updates}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        super().load_state_dict(stored)
        self.updates = stored["updates"]
