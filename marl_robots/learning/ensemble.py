"""Policy ensembles: several sub-policies for each agent, of which one plays each episode."""

import torch
from torch import Tensor, nn

from marl_robots.core.specs import TeamSpec
from marl_robots.learning.actor import ActorKind, ActorTeam
from marl_robots.learning.batches import View
from marl_robots.learning.learner import LearnerSettings


class Ensemble(ActorTeam):
    """As a `Policy`, and in export, it is every agent's first sub-policy.

    A step's note is the sub-policy that took it, and only that one learns from it.
    """

    def __init__(
        self, spec: TeamSpec, settings: LearnerSettings, kind: ActorKind, size: int
    ) -> None:
        super().__init__(spec, settings, kind)
        self.others = [ActorTeam(spec, settings, kind) for _ in range(size - 1)]
        self._registered = nn.ModuleList(self.others)
        for group in spec.groups:
            for other in self.others:
                other.actors[group.name].normaliser = self.actors[group.name].normaliser
            self.register_buffer(
                f"{group.name}_playing", torch.zeros(group.size, settings.num_envs, 1)
            )

    def redraw(self, group: str, started: Tensor, generator: torch.Generator) -> Tensor:
        """Who plays in each world, shape (agent, world, 1), drawn anew where an episode started."""
        playing = self.get_buffer(f"{group}_playing")
        drawn = torch.randint(len(self.others) + 1, playing.shape, generator=generator)
        return playing.copy_(drawn.where(started.unsqueeze(-1), playing)).clone()

    def think(
        self, group: str, readings: Tensor, memory: Tensor, playing: Tensor, dtype: torch.dtype
    ) -> list[Tensor]:
        """See `Actor.think`."""
        each = [team.actors[group].think(readings, memory, dtype) for team in (self, *self.others)]
        return [_chosen(alternatives, playing) for alternatives in zip(*each, strict=True)]

    def review(self, view: View) -> list[Tensor]:
        each = [super().review(view), *(other.review(view) for other in self.others)]
        pairs = zip(zip(*each, strict=True), view.groups, strict=True)
        return [_chosen(alternatives, seen.notes) for alternatives, seen in pairs]


def _chosen(alternatives: tuple[Tensor, ...], playing: Tensor) -> Tensor:
    result = alternatives[0]
    for number, alternative in enumerate(alternatives[1:], start=1):
        result = alternative.where(playing == number, result)
    return result
