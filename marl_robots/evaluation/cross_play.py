"""Teams made of robots that were trained apart."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.step import Policy
from marl_robots.evaluation.episodes import Score

Tensors = dict[str, Tensor]


class Mixed:
    """Implements `Policy`: the first team drives the agents named, and the second the rest."""

    def __init__(self, first: Policy, second: Policy, agents: Collection[str]) -> None:
        first.spec.check_fits(second.spec)
        if any(getattr(team, "rounds", 1) > 1 for team in (first, second)):
            raise UserError(
                "A team with rounds of messages within a step cannot be mixed. Train with 1."
            )
        self.spec, self._teams = first.spec, (first, second)
        self._from_first = {
            group.name: torch.tensor([[agent.name in agents] for agent in group.agents])
            for group in self.spec.groups
        }

    def initial_memory(self, worlds: int) -> Tensors:
        return {
            f"{number} {group}": own
            for number, team in enumerate(self._teams)
            for group, own in team.initial_memory(worlds).items()
        }

    def act(
        self, observation: Mapping[str, Tensor], memory: Mapping[str, Tensor]
    ) -> tuple[Tensors, Tensors]:
        commands: list[Tensors] = []
        following: Tensors = {}
        for number, team in enumerate(self._teams):
            chosen, kept = team.act(observation, {g: memory[f"{number} {g}"] for g in observation})
            commands.append(chosen)
            following |= {f"{number} {group}": own for group, own in kept.items()}
        first, second = commands
        return {g: first[g].where(own, second[g]) for g, own in self._from_first.items()}, following


@dataclass(frozen=True)
class CrossPlay:
    teams: list[str]
    agents: list[str]
    """Those that a row's team drives. A column's team drives the others."""
    scores: list[list[Score]]
