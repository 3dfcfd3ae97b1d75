"""HASAC (Liu et al. 2024): MASAC whose actors update in turn, each against those before it."""

from dataclasses import dataclass
from typing import Any

import torch

from marl_robots.core.step import VecEnv
from marl_robots.learning.algorithms.masac import Masac, MasacSettings
from marl_robots.learning.batches import Batch
from marl_robots.learning.losses import weighted_mean
from marl_robots.learning.turns import Turn, Turns, refuse_shared_weights


@dataclass(frozen=True, kw_only=True)
class HasacSettings(MasacSettings):
    def __post_init__(self) -> None:
        refuse_shared_weights(self, "hasac", instead="masac")


class Hasac(Masac, recordable=True):
    Settings = HasacSettings

    def __init__(self, env: VecEnv, settings: HasacSettings, generator: torch.Generator) -> None:
        super().__init__(env, settings, generator)
        self.turns = Turns(self.team, self.optimiser_for, generator.initial_seed())

    def update_actors(self, batch: Batch) -> None:
        spec, views = self.env.spec, dict(zip(self.team.actors, batch.now.groups, strict=True))
        with torch.no_grad():
            joint, log_densities = self.sample(self.team.review(batch.now))
        temperatures = self.figures["temperature"] = self.temperatures.logs.exp()
        self.temperatures.follow(log_densities, batch.weights)

        def update(turn: Turn) -> None:
            number, group, index, actor, optimiser = turn
            seen = views[group.name].of_agent(index)
            own = spec.agent_outputs[group.agents[index].name]
            outputs = seen.outputs_of(actor)
            action, log_density = self.draw(actor, outputs)
            values = self.actor_values(batch, joint.slice_scatter(action, 2, own.start, own.stop))
            costs = temperatures[number] * log_density - values[number % spec.num_rewards]
            loss = self.penalty([outputs], batch) + weighted_mean(costs, batch.weights)
            optimiser.step(loss, self.actor_learning_rate)
            with torch.no_grad():
                joint[..., own] = self.draw(actor, seen.outputs_of(actor))[0]

        self.turns.take(update)

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"turns": self.turns}
