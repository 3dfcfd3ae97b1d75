"""Updating one agent at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import nn

from marl_robots.core.errors import UserError
from marl_robots.core.specs import Group
from marl_robots.learning.actor import ActorSettings, ActorTeam
from marl_robots.learning.optimiser import ClippedAdam


class Turn(NamedTuple):
    number: int
    """In `grouped_agents`."""
    group: Group
    place: int
    """In its group."""
    actor: Any
    optimiser: ClippedAdam


class Turns:
    def __init__(self, team: ActorTeam, optimiser_for: Callable[[nn.Module], ClippedAdam]) -> None:
        # An optimiser each, or Adam's momentum would move the agents whose turn it is not.
        self.all = [
            Turn(number, group, place, actor, optimiser_for(actor))
            for number, (group, place, actor) in enumerate(team.members())
        ]

    def shuffled(self, generator: torch.Generator) -> list[Turn]:
        return [self.all[i] for i in torch.randperm(len(self.all), generator=generator).tolist()]

    def parts(self) -> dict[str, Any]:
        return {f"optimiser_{turn.number}": turn.optimiser for turn in self.all}


def refuse_shared_weights(settings: ActorSettings, algo: str, instead: str) -> None:
    if settings.share_weights:
        raise UserError(
            f"{algo} updates one agent at a time, so its agents cannot share weights. "
            f"Set learner.share_weights to false, or use {instead}."
        )
