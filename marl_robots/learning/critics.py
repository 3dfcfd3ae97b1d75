"""State-value critics."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from marl_robots.core.step import Observation
from marl_robots.learning.actor import ActorSettings, ActorTeam
from marl_robots.learning.networks import Mlp, Normaliser, StackedLinear

# Returns grow as the team improves, so their statistics must forget.
RETURN_STATISTICS_RATE = 0.05


class ValueNetwork(nn.Module):
    def __init__(
        self, agents: int, copies: int, inputs: int, widths: Sequence[int], outputs: int
    ) -> None:
        super().__init__()
        self.normaliser = Normaliser(copies, inputs)
        self.body = Mlp(copies, inputs, widths, agents)
        self.head = StackedLinear(copies, widths[-1], outputs, gain=1.0)

    def forward(self, features: Tensor) -> Tensor:
        """Shape (agent * output, batch)."""
        values: Tensor = self.head(self.body(features))
        return values.float().mT.flatten(0, 1)


class Critic(nn.Module, ABC):
    """Predicts standardised returns: one row for the team, or one for each of `grouped_agents`."""

    def __init__(self, networks: Sequence[ValueNetwork], rows: int) -> None:
        super().__init__()
        self.rows = rows
        self.networks = networks
        self._registered = nn.ModuleList(networks)
        self.returns = Normaliser(rows, 1, RETURN_STATISTICS_RATE)

    @abstractmethod
    def inputs(self, observation: Observation, memory: Mapping[str, Tensor]) -> list[Tensor]:
        """What each network sees of a batch, shape (agent, batch, input)."""

    def features(self, inputs: Sequence[Tensor], dtype: torch.dtype) -> list[Tensor]:
        return [
            network.normaliser.clipped(x).to(dtype).contiguous()
            for network, x in zip(self.networks, inputs, strict=True)
        ]

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return torch.cat([network(x) for network, x in zip(self.networks, features, strict=True)])

    def values(self, features: Sequence[Tensor]) -> Tensor:
        """In the units of the reward, shape (row, batch).

        They are zero until it has seen returns: its first guesses would drown a small reward.
        """
        standardised = self(features).unsqueeze(-1) * (self.returns.count > 0)
        return self.returns.restore(standardised).squeeze(-1)


class CentralCritic(Critic):
    """V(s), of the privileged state and of any `extra` inputs that the caller appends to it."""

    def __init__(self, team: ActorTeam, widths: Sequence[int], extra: int = 0) -> None:
        rows = team.spec.num_rewards
        super().__init__([ValueNetwork(1, 1, len(team.spec.state) + extra, widths, rows)], rows)

    def inputs(self, observation: Observation, memory: Mapping[str, Tensor]) -> list[Tensor]:
        return [observation.state.unsqueeze(0)]


class LocalCritics(Critic):
    """V(o_i), of each agent's own readings, its actor's memory and any perturbations' levels."""

    def __init__(self, team: ActorTeam, widths: Sequence[int], actors: ActorSettings) -> None:
        networks = []
        for group in team.spec.groups:
            levels = team.spec.channels[team.spec.conditions]
            inputs = group.num_inputs + team.actors[group.name].memory_size + len(levels)
            networks.append(
                ValueNetwork(actors.biases(group), actors.copies(group), inputs, widths, 1)
            )
        super().__init__(networks, len(team.spec.agents))

    def inputs(self, observation: Observation, memory: Mapping[str, Tensor]) -> list[Tensor]:
        levels = observation.flat[:, observation.spec.conditions]
        return [
            torch.cat(
                (readings.transpose(0, 1), memory[name], levels.expand(len(memory[name]), -1, -1)),
                dim=-1,
            )
            for name, readings in observation.items()
        ]
