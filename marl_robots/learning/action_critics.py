"""Critics of actions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from marl_robots.core.specs import TeamSpec
from marl_robots.learning.actor import ActorSettings, Widths
from marl_robots.learning.batches import View, ownership, split
from marl_robots.learning.heads import head_with
from marl_robots.learning.networks import Mlp, StackedLinear


@dataclass(frozen=True, kw_only=True)
class CriticSettings(ActorSettings):
    critic_widths: Widths = (256, 256)
    normalised_critics: bool = False


class CriticNetwork(nn.Module):
    def __init__(
        self, agents: int, copies: int, inputs: int, outputs: int, settings: CriticSettings
    ) -> None:
        super().__init__()
        widths = settings.critic_widths
        # On a CPU, SiLU would take a quarter of an update's time.
        self.body = Mlp(copies, inputs, widths, agents, settings.normalised_critics, torch.relu_)
        self.head = StackedLinear(copies, widths[-1], outputs, gain=0.3)

    def forward(self, x: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.body(x))
        return outputs.float()


class ActionCritic(nn.Module, ABC):
    def __init__(self, rows: int, atoms: int = 1) -> None:
        super().__init__()
        self.rows = rows
        """1 for the team's value, or one for each of `grouped_agents`."""
        self.head = head_with(atoms)

    @abstractmethod
    def forward(self, view: View, actions: Tensor) -> Tensor:
        """The outputs for `head`, given a joint action."""

    def value(self, view: View, actions: Tensor) -> Tensor:
        return self.head.value(self(view, actions))


class JointCritic(ActionCritic):
    """Q(s, a). Given a joint action for each agent, it returns a row for each."""

    own: Tensor

    def __init__(self, spec: TeamSpec, settings: CriticSettings, rows: int, atoms: int = 1) -> None:
        super().__init__(rows, atoms)
        inputs = len(spec.state) + len(spec.commands)
        self.network = CriticNetwork(rows, rows, inputs, self.head.size, settings)
        self.register_buffer("own", ownership(spec), persistent=False)

    def forward(self, view: View, actions: Tensor) -> Tensor:
        if actions.requires_grad and len(actions) < self.rows:
            # No agent may be moved for the sake of another's reward.
            actions = actions.where(self.own, actions.detach())
        rows = max(self.rows, len(actions))
        parts = (view.state, actions.to(view.state.dtype))
        x = torch.cat([part.expand(rows, -1, -1) for part in parts], dim=-1)
        outputs: Tensor = self.network(x.view(self.rows, -1, x.shape[-1]))
        return outputs.view(rows, -1, self.head.size)


class LocalCritic(ActionCritic):
    """Q_i(o_i, a_i), which also reads its actor's memory and the first `notes` of a step's."""

    def __init__(
        self, spec: TeamSpec, settings: CriticSettings, atoms: int = 1, notes: int = 0
    ) -> None:
        super().__init__(len(spec.agents), atoms)
        self.spec, self.notes = spec, notes
        self.networks = nn.ModuleList()
        for group in spec.groups:
            seen = settings.history * group.num_inputs + settings.gru_size + notes
            sizes = (
                settings.biases(group),
                settings.copies(group),
                seen + group.num_outputs,
                self.head.size,
            )
            self.networks.append(CriticNetwork(*sizes, settings))

    def forward(self, view: View, actions: Tensor) -> Tensor:
        outputs = []
        for network, seen, own in zip(
            self.networks, view.groups, split(self.spec, actions), strict=True
        ):
            others = torch.cat((seen.gru_state, seen.notes[..., : self.notes], own), dim=-1)
            outputs.append(network(torch.cat((seen.features, others.to(seen.features.dtype)), -1)))
        return torch.cat(outputs)
