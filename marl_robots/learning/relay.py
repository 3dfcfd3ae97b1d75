"""Letting the listeners' losses reach the speakers' weights, for DIAL and CommNet."""

import torch
from torch import Tensor
from torch.nn import functional

from marl_robots.core.messages import slots_of
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.messages import Tensors
from marl_robots.learning.rollout import Rollout


class Relay:
    """Gives a rollout's features, with the messages as the speakers would now send them.

    What was heard stands, rounding, noise and losses included, and moves by as much as the
    speaker's unrounded message has moved. One sent before the rollout began stays as it was.
    """

    def __init__(self, team: ActorTeam, rollout: Rollout) -> None:
        assert team.switchboard is not None
        self._team, self._board, self._decisions = team, team.switchboard, rollout.decisions
        self._delivered = {
            name: slots_of(group, rollout.observation[name].transpose(0, 1))
            for name, group in self._board.listening.items()
        }
        # All links of a world have one delay.
        freshness = torch.stack([x[..., 0].amax(dim=(0, 2)) for x in self._delivered.values()])
        ages = (1 / freshness.amax(dim=0).clamp(min=1e-3)).round().long()
        self._sources = torch.arange(len(ages)) - ages * rollout.ended.shape[1]
        self._rows: Tensor | None = None
        self._features: Tensors = {}

    def features(self, group: str, rows: Tensor) -> Tensor:
        """All groups of one minibatch share the work."""
        if rows is not self._rows:
            self._rows = rows
            stored = {n: each.features.index_select(1, rows) for n, each in self._decisions.items()}
            is_across_steps = self._team.rounds == 1
            self._features = (self._across if is_across_steps else self._within)(stored, rows)
        return self._features[group]

    def _across(self, features: Tensors, rows: Tensor) -> Tensors:
        sources, changes = self._sources.index_select(0, rows), []
        earlier = sources.clamp(min=0)
        for name in self._board.speaking:
            actor, made = self._team.actors[name], self._decisions[name]
            own, memory, means, actions = (
                each.index_select(1, earlier)
                for each in (made.features, made.memory, made.outputs, made.actions)
            )
            now = actor.outputs(own, memory)[0] + (actions - means)
            changes.append(actor.voice.soft(now) - actor.voice.soft(actions))
        change = torch.cat(changes) * (sources >= 0).unsqueeze(1)
        for name, delivered in self._delivered.items():
            slots = delivered.index_select(1, rows)
            moved = functional.pad(self._board.routed(name, change), (1, 0)) * (slots[..., :1] > 0)
            features[name] = self._board.with_heard(name, features[name], slots + moved)
        return features

    def _within(self, features: Tensors, rows: Tensor) -> Tensors:
        for name, slots in self._delivered.items():
            features[name] = self._board.with_heard(
                name, features[name], slots.index_select(1, rows)
            )
        memory = {name: each.memory.index_select(1, rows) for name, each in self._decisions.items()}
        return self._board.confer(features, memory, self._team.rounds - 1)
