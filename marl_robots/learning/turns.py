"""Updating one agent at a time."""

import random
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from torch import nn

from marl_robots.core import ranks
from marl_robots.core.errors import UserError
from marl_robots.core.recording import in_any_order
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
    def __init__(
        self, team: ActorTeam, optimiser_for: Callable[[nn.Module], ClippedAdam], seed: int
    ) -> None:
        # Processes that average their gradients must all update the same agent.
        self._seed, self._rounds = ranks.first(seed), 0
        # An optimiser each, or Adam's momentum would move the agents whose turn it is not.
        self.all = [
            Turn(number, group, place, actor, optimiser_for(actor))
            for number, (group, place, actor) in enumerate(team.members())
        ]

    def take(self, update: Callable[[Turn], None]) -> None:
        """Update each agent, in a new order. Turns pass things on by changing tensors in place."""
        in_any_order([partial(update, turn) for turn in self.all], self._next_order)

    def _next_order(self) -> list[int]:
        self._rounds += 1
        count = len(self.all)
        return random.Random(f"{self._seed} {self._rounds}").sample(range(count), count)

    def state_dict(self) -> dict[str, Any]:
        optimisers = [turn.optimiser.state_dict() for turn in self.all]
        return {"order": (self._seed, self._rounds), "optimisers": optimisers}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        self._seed, self._rounds = stored["order"]
        for turn, own in zip(self.all, stored["optimisers"], strict=True):
            turn.optimiser.load_state_dict(own)


def refuse_shared_weights(settings: ActorSettings, algo: str, instead: str) -> None:
    if settings.share_weights:
        raise UserError(
            f"{algo} updates one agent at a time, so its agents cannot share weights. "
            f"Set learner.share_weights to false, or use {instead}."
        )
