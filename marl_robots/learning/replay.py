"""The replay: a preallocated ring of rows for each world, which holds every observation once.

A row is an observation and the step taken from it, so the next observation is the next row, and
history, n-step returns and sequences are all read from neighbouring rows. The last observation of
an episode has a row of its own on which no step was `taken`, and so has the newest observation.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from marl_robots.core.specs import TeamSpec
from marl_robots.learning.batches import join
from marl_robots.learning.rollout import Rollout

TAKEN, TERMINATED, FIRST_REWARD = range(3)
"""The columns of `outcomes`."""


def column_widths(spec: TeamSpec, gru_size: int, note_size: int) -> dict[str, int]:
    return {
        "observations": len(spec.channels),
        "gru_states": len(spec.agents) * gru_size,
        "actions": len(spec.commands),
        "notes": len(spec.agents) * note_size,
        "outcomes": FIRST_REWARD + spec.num_rewards,
    }


class Replay:
    def __init__(self, widths: Mapping[str, int], worlds: int, length: int) -> None:
        self._worlds, self._length = worlds, length
        self._columns = {name: torch.zeros(worlds * length, size) for name, size in widths.items()}
        self._newest = torch.full((worlds,), -1)
        """Positions count a world's rows since the run began."""

    def add(self, rollout: Rollout) -> None:
        columns, decisions = self._columns, rollout.decisions.values()
        worlds, steps = torch.arange(self._worlds), torch.arange(len(rollout.started))
        positions = self._newest + steps.unsqueeze(1) + rollout.started.cumsum(dim=0)
        self._newest.copy_(positions[-1] + 1)
        gru_size = columns["gru_states"].shape[1] // len(rollout.rewards)

        def gru_states(memories: list[Tensor]) -> Tensor:
            return join([memory[..., memory.shape[-1] - gru_size :] for memory in memories])[0]

        rewards = rollout.rewards[: columns["outcomes"].shape[1] - FIRST_REWARD]
        outcomes = torch.stack((~rollout.diverged, rollout.terminated, *rewards), dim=-1)
        outcomes = outcomes.masked_fill_(rollout.diverged.unsqueeze(-1), 0.0).flatten(0, 1)
        after = {
            "observations": rollout.last_observation.flat,
            "gru_states": gru_states([each.next_memory for each in decisions]),
            "outcomes": torch.zeros_like(outcomes),
        }
        before = {
            "observations": rollout.observation.flat,
            "gru_states": gru_states([each.memory for each in decisions]),
            "actions": join([each.actions for each in decisions])[0],
            "notes": join([each.notes for each in decisions])[0],
            "outcomes": outcomes,
        }
        # Where an episode goes on, the second write replaces the first.
        for values, where in ((after, positions + 1), (before, positions)):
            rows = self._rows(worlds, where).flatten()
            for name, value in values.items():
                columns[name].index_copy_(0, rows, value)

    def draw(
        self, count: int, past: int, length: int, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """`count` windows of consecutive rows, and their outcomes: (past + length, count).

        Row `past` of each is drawn uniformly. Rows that lie beyond the newest are not `taken`.
        """
        worlds = torch.randint(self._worlds, (count,), generator=generator)
        newest = self._newest.index_select(0, worlds)
        choices = newest.clamp(max=self._length - 1 - past)
        first = newest - 1 - torch.randint(2**62, (count,), generator=generator) % choices
        positions = first + torch.arange(-past, length).unsqueeze(1)
        rows = self._rows(worlds, positions)
        return rows, self.read("outcomes", rows) * (positions < newest).unsqueeze(-1)

    def read(self, column: str, rows: Tensor) -> Tensor:
        return functional.embedding(rows, self._columns[column])

    def _rows(self, worlds: Tensor, positions: Tensor) -> Tensor:
        return worlds * self._length + positions % self._length

    def _filled(self) -> dict[str, Tensor]:
        filled = min(int(self._newest.max()) + 1, self._length)
        return {
            name: column.unflatten(0, (self._worlds, self._length))[:, :filled]
            for name, column in self._columns.items()
        }

    def state_dict(self) -> dict[str, Any]:
        # Saving a view would save all the rows behind it.
        filled = {
            name: rows if rows.shape[1] == self._length else rows.clone()
            for name, rows in self._filled().items()
        }
        return {"newest": self._newest, "length": self._length, **filled}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        if stored["length"] != self._length:
            raise RuntimeError("The size of the replay has changed.")
        self._newest.copy_(stored["newest"])
        for name, rows in self._filled().items():
            rows.copy_(stored[name])
