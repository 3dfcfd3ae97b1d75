"""IDDPG: each agent runs DDPG on its own readings, and treats the others as part of the world.

As they learn, that world changes under its replay. Foerster et al. (2017) give two remedies.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from marl_robots.learning.action_critics import ActionCritic, LocalCritic
from marl_robots.learning.actor import Widths
from marl_robots.learning.actor_critic import ActorCritic, ActorCriticSettings
from marl_robots.learning.batches import Batch, split
from marl_robots.learning.heads import Atoms
from marl_robots.learning.losses import censored_log_density
from marl_robots.learning.rollout import Decisions

FINGERPRINT = 2
"""A step's notes are the training progress, the noise, and then the action's log density."""
LOG_WEIGHT_RANGE = (math.log(0.01), math.log(2.0))


@dataclass(frozen=True, kw_only=True)
class IddpgSettings(ActorCriticSettings):
    critic_widths: Widths = (128, 128)
    atoms: Atoms = 1
    fingerprints: bool = True
    importance_weights: bool = False


class Iddpg(ActorCritic, recordable=True):
    Settings = IddpgSettings
    settings: IddpgSettings
    note_size = FINGERPRINT + 1

    def build_critic(self) -> ActionCritic:
        notes = FINGERPRINT if self.settings.fingerprints else 0
        return LocalCritic(self.env.spec, self.settings, self.settings.atoms, notes)

    def decide(self, group: str, readings: Tensor, memory: Tensor, started: Tensor) -> Decisions:
        made = super().decide(group, readings, memory, started)
        density = censored_log_density(made.actions, made.outputs.tanh(), self.noise)
        fingerprint = [each.expand_as(density) for each in (self.progress, self.noise)]
        return made._replace(notes=torch.stack([*fingerprint, density], dim=-1))

    def update_critics(self, batch: Batch) -> None:
        if self.settings.importance_weights:
            batch = batch._replace(weights=batch.weights * self.importance(batch))
        super().update_critics(batch)

    def importance(self, batch: Batch) -> Tensor:
        """For each agent, the geometric mean over the others of pi_now(a_j) / pi_then(a_j)."""
        spec = self.env.spec
        means, taken = split(spec, self.act(self.team, batch.now)), split(spec, batch.actions)
        log_ratios = torch.cat(
            [
                censored_log_density(actions, mean, self.noise) - seen.notes[..., FINGERPRINT]
                for actions, mean, seen in zip(taken, means, batch.now.groups, strict=True)
            ]
        )
        others = (log_ratios.sum(dim=0) - log_ratios) / max(len(log_ratios) - 1, 1)
        return others.clamp(*LOG_WEIGHT_RANGE).exp()
