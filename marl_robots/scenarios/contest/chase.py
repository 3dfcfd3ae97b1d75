"""Pursuit, with a prey that learns too."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import torch

from marl_robots.core.errors import UserError
from marl_robots.core.physics import Physics
from marl_robots.core.specs import TeamSpec
from marl_robots.scenarios.base import Outcome, Scenario
from marl_robots.scenarios.contest.base import Contest
from marl_robots.scenarios.team.pursuit import Pursuit
from marl_robots.scenarios.team.world import World


@dataclass(frozen=True, kw_only=True)
class Chase(Pursuit, Contest):
    """The prey is paid the opposite of the predators' mean, and wins by lasting the episode."""

    SIDES = ("predators", "prey")
    SYMMETRIC = False
    OUTCOME_TERMS = ("success", "failure")
    PUPPETS = ()

    script = Scenario.script  # type: ignore[assignment]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.robots["prey"].neighbours is not None:
            raise UserError("The prey has no neighbours. Name the predators in its tracks.")

    @cached_property
    def spec(self) -> TeamSpec:
        plain = super().spec
        agents = [dataclasses.replace(a, side=self.SIDES[a.kind == "prey"]) for a in plain.agents]
        return TeamSpec(tuple(agents), plain.state, shared_reward=False)

    def judge(self, sim: Physics, mark: World) -> Outcome:
        terms, over, caught, _ = super().judge(sim, mark)
        assert caught is not None
        prey, paid = len(self.cast["prey"].names), {}
        for name, term in terms.items():
            own = term.float().reshape(len(term), -1).expand(-1, self.size)
            paid[name] = torch.cat((own, -own.mean(dim=1, keepdim=True).expand(-1, prey)), dim=1)
        return Outcome(paid, over, verdict=2 * caught.float() - 1)
