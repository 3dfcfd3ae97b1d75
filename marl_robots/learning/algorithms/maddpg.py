"""MADDPG (Lowe et al. 2017): a critic Q_i(s, a) for each reward.

Actor i climbs it by changing its own action, while the others' stay as the replay has them.
"""

from dataclasses import dataclass
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from marl_robots.core.settings import Count
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import VecEnv
from marl_robots.learning.action_critics import ActionCritic, JointCritic
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.actor_critic import ActorCritic, ActorCriticSettings
from marl_robots.learning.batches import Batch
from marl_robots.learning.ensemble import Ensemble
from marl_robots.learning.heads import Atoms
from marl_robots.learning.inference import InferredPolicies
from marl_robots.learning.rollout import Decisions


@dataclass(frozen=True, kw_only=True)
class MaddpgSettings(ActorCriticSettings):
    atoms: Atoms = 1
    infer_policies: bool = False
    ensemble_size: Annotated[Count, Field(le=64)] = 1


class Maddpg(ActorCritic, recordable=True):
    Settings = MaddpgSettings
    settings: MaddpgSettings

    def __init__(self, env: VecEnv, settings: MaddpgSettings, generator: torch.Generator) -> None:
        self.note_size = int(settings.ensemble_size > 1)
        super().__init__(env, settings, generator)
        if settings.infer_policies:
            self.inferred = InferredPolicies(env.spec, settings)
            self.inference_optimiser = self.optimiser_for(self.inferred)

    @classmethod
    def build_team(cls, spec: TeamSpec, settings: MaddpgSettings) -> ActorTeam:
        if settings.ensemble_size == 1:
            return super().build_team(spec, settings)
        return Ensemble(spec, settings, cls.actor_kind, settings.ensemble_size)

    def build_critic(self) -> ActionCritic:
        spec, settings = self.env.spec, self.settings
        # Agents that infer each other have targets of their own, even if they share the reward.
        rows = len(spec.agents) if settings.infer_policies else spec.num_rewards
        return JointCritic(spec, settings, rows, settings.atoms)

    def actor_values(self, batch: Batch, actions: Tensor) -> Tensor:
        return super().actor_values(batch, actions.where(self.own, batch.actions))

    def next_actions(self, batch: Batch) -> Tensor:
        actions = super().next_actions(batch)
        if self.settings.infer_policies:
            return actions.where(self.own, self.act(self.inferred, batch.later).clamp(-1, 1))
        return actions

    def update(self, batch: Batch) -> None:
        if self.settings.infer_policies:
            self.inference_optimiser.step(self.inferred.loss(batch), self.learning_rate)
        super().update(batch)

    def decide(self, group: str, readings: Tensor, memory: Tensor, started: Tensor) -> Decisions:
        if not isinstance(self.team, Ensemble):
            return super().decide(group, readings, memory, started)
        playing = self.team.redraw(group, started, self.generator)
        features, outputs, kept = self.team.think(group, readings, memory, playing, self.dtype)
        return Decisions(features, memory, kept, outputs, self.explore(group, outputs), playing)

    def parts(self) -> dict[str, Any]:
        own = ("inferred", "inference_optimiser") if self.settings.infer_policies else ()
        return super().parts() | {name: getattr(self, name) for name in own}
