"""One member of a league: a learner for each role of the contest, and its traits."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch

from marl_robots.core.seeds import derive_seed
from marl_robots.core.step import Policy
from marl_robots.envs import smoothness
from marl_robots.envs.batched import BatchedEnv
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.learner import Figures, Learner
from marl_robots.learning.off_policy import OffPolicyLearner
from marl_robots.selfplay.opponents import FixedOpponent, Opponents, PoolOpponents
from marl_robots.selfplay.pool import Pool
from marl_robots.selfplay.side import SideEnv
from marl_robots.selfplay.traits import expressed, plain_traits
from marl_robots.training.metrics import Row
from marl_robots.training.monitor import Monitor
from marl_robots.training.plan import Plan
from marl_robots.training.trainee import build_learner


class Role(NamedTuple):
    prefix: str
    """Of its figures in the log."""
    env: SideEnv
    monitor: Monitor
    learner: Learner


class Member:
    def __init__(
        self, plan: Plan, pool: Pool, team: ActorTeam, rival: Policy | None, seed: int
    ) -> None:
        """`team` shows the actors of both sides. A `rival` takes the place of the pool."""
        assert plan.selfplay is not None
        self._plan, self._settings, game = plan, plan.selfplay, plan.practice
        rows, sides = plan.learner.num_envs, game.spec.sides
        is_mirrored = game.SYMMETRIC and rival is None
        mirrored = int(rows * plan.selfplay.mirror_share / 2) * is_mirrored
        self.roles: list[Role] = []
        for number, side in enumerate(sides[: 1 if game.SYMMETRIC else 2]):
            own_seed, other, faced = (
                derive_seed(seed, side.name),
                sides[1 - number],
                rows - 2 * mirrored,
            )
            opponents: Opponents = (
                PoolOpponents(pool, team, other, faced, own_seed)
                if rival is None
                else FixedOpponent(rival, other, faced)
            )
            worlds = BatchedEnv(
                game,
                plan.task.rewards,
                rows - mirrored,
                own_seed,
                plan.train.engine,
                plan.rehearsal.conditions,
            )
            worlds.simulation.breadth.fill_(plan.selfplay.breadth(0.0))
            env = SideEnv(worlds, number, mirrored, opponents)
            monitor = Monitor(env)
            prefix = f"{side.name}/" * number
            learner = build_learner(plan, monitor, own_seed)
            self.roles.append(Role(prefix, env, monitor, learner))
            if isinstance(learner, OffPolicyLearner) and isinstance(opponents, PoolOpponents):
                opponents.share_noise(learner.noise)
        self._terms, lasting = worlds.term_names, (*game.OUTCOME_TERMS, *smoothness.TERMS)
        self.traits = plain_traits(plan.learner, (t for t in self._terms if t not in lasting))
        self.newest = 0
        """Its last snapshot in the pool."""

    @property
    def sparring(self) -> Iterator[PoolOpponents]:
        opponents = (role.env.opponents for role in self.roles)
        return (each for each in opponents if isinstance(each, PoolOpponents))

    def iterate(self, progress: float, max_length: int) -> Figures:
        dense, traits = self._settings.dense_share(progress), self.traits
        names = [f"reward/{term}" for term in self._terms]
        scales = torch.tensor([dense * traits[name] if name in traits else 1.0 for name in names])
        figures: dict[str, float | torch.Tensor] = {}
        for prefix, env, _, learner in self.roles:
            env.term_scales.copy_(scales)
            env.env.simulation.breadth.fill_(self._settings.breadth(progress))
            learner.settings = expressed(self._plan.learner, traits)
            figures |= {prefix + k: v for k, v in learner.iterate(progress, max_length).items()}
        return figures

    def drain(self) -> Row:
        return {r.prefix + k: v for r in self.roles for k, v in r.monitor.drain().items()}

    def fill(self, team: ActorTeam) -> ActorTeam:
        """Give both sides of `team` this member's weights."""
        for side, role in zip(team.spec.sides, (self.roles[0], self.roles[-1]), strict=True):
            for group, actor in zip(side.groups, role.learner.team.actors.values(), strict=True):
                team.actors[group].load_state_dict(actor.state_dict())
        return team

    def state_dict(self) -> dict[str, Any]:
        learners = [role.learner.state_dict() for role in self.roles]
        return {"learners": learners, "traits": dict(self.traits), "newest": self.newest}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        for role, own in zip(self.roles, stored["learners"], strict=True):
            role.learner.load_state_dict(own)
        self.traits, self.newest = dict(stored["traits"]), stored["newest"]
