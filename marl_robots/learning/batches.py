"""What an off-policy update is given, and the two layouts of a team's actions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from marl_robots.core.specs import TeamSpec


class Network(Protocol):
    @property
    def outputs(self) -> Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor | None]]:
        """See `Actor.outputs`."""


class Sequences(NamedTuple):
    """What a recurrent actor must run through to reach a batch's rows. See `StackedGru.forward`."""

    features: Tensor
    first_state: Tensor
    carried: Tensor
    rows: Tensor


class GroupView(NamedTuple):
    """What one group saw, each of shape (agent, batch, feature)."""

    features: Tensor
    """Standardised readings, with their history."""
    gru_state: Tensor
    """As it was then. Critics read it; an actor works out its own from `sequences`."""
    notes: Tensor
    """The `Decisions.notes` of the step that the batch starts from."""
    sequences: Sequences | None = None

    def outputs_of(self, actor: Network) -> Tensor:
        if self.sequences is None:
            return actor.outputs(self.features, self.gru_state, None)[0]
        features, first_state, carried, rows = self.sequences
        return actor.outputs(features, first_state, carried)[0].index_select(1, rows)

    def of_agent(self, index: int) -> "GroupView":
        own, sequences = slice(index, index + 1), self.sequences
        if sequences is not None:
            features, first_state = sequences.features[own], sequences.first_state[own]
            sequences = sequences._replace(features=features, first_state=first_state)
        return GroupView(self.features[own], self.gru_state[own], self.notes[own], sequences)


class View(NamedTuple):
    """A batch of moments."""

    state: Tensor
    """Standardised, shape (1, batch, state)."""
    groups: Sequence[GroupView]


class Batch(NamedTuple):
    """A target is `rewards + discounts * value(later)`."""

    now: View
    later: View
    """Up to `n_step` steps on, or the true last observation of an episode."""
    actions: Tensor
    """A joint action."""
    rewards: Tensor
    """Discounted sums, scaled: shape (reward, batch), with one row if the team shares it."""
    discounts: Tensor
    """(batch,): zero after a termination."""
    weights: Tensor
    """(batch,): zero for a row on which no step was taken, which must not be learned from."""


def join(by_group: Sequence[Tensor]) -> Tensor:
    """From (agent, batch, output) for each group to a joint action, shape (1, batch, command)."""
    return torch.cat([own for group in by_group for own in group.split(1)], dim=-1)


def split(spec: TeamSpec, joint: Tensor) -> list[Tensor]:
    """The inverse of `join`."""
    return [
        joint[0, :, spec.group_outputs[group.name]].unflatten(1, (group.size, -1)).transpose(0, 1)
        for group in spec.groups
    ]


def ownership(spec: TeamSpec) -> Tensor:
    """Which columns of a joint action are each agent's, shape (agent, 1, command).

    `torch.where(ownership, new, old)` is a joint action for each agent, in which it alone changed.
    """
    owners = [number for number, agent in enumerate(spec.grouped_agents) for _ in agent.outputs]
    return torch.arange(len(spec.agents)).view(-1, 1, 1) == torch.tensor(owners)
