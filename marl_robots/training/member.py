"""One member of a league: a learner for each role of the contest.

It may live in another process, so its methods take and give only data.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from marl_robots.core.seeds import derive_seed
from marl_robots.core.step import Policy
from marl_robots.envs import smoothness
from marl_robots.envs.batched import BatchedEnv
from marl_robots.evaluation.ratings import Array
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.algorithms import find_algorithm
from marl_robots.learning.learner import Figures, Learner
from marl_robots.learning.off_policy import OffPolicyLearner
from marl_robots.perturbations.catalogue import Range
from marl_robots.selfplay.opponents import FixedOpponent, Opponents, PoolOpponents
from marl_robots.selfplay.pool import Weights
from marl_robots.selfplay.side import SideEnv
from marl_robots.selfplay.traits import Traits, expressed, heritage, plain_traits, take_after
from marl_robots.training.metrics import Row
from marl_robots.training.monitor import Monitor
from marl_robots.training.plan import Plan
from marl_robots.training.trainee import build_learner, seeded_weights, spread_of


def untrained_team(plan: Plan) -> ActorTeam:
    with seeded_weights(plan, plan.train.seed):
        return find_algorithm(plan.algo).build_team(plan.task.scenario.spec, plan.learner)


def frozen(team: ActorTeam) -> Weights:
    return {name: tensor.to("cpu", copy=True) for name, tensor in team.state_dict().items()}


class Role(NamedTuple):
    prefix: str
    """Of its figures in the log."""
    env: SideEnv
    monitor: Monitor
    learner: Learner


class Member:
    def __init__(self, plan: Plan, team: ActorTeam, rival: Policy | None, seed: int) -> None:
        """`team` shows the actors of both sides. A `rival` takes the place of the pool."""
        assert plan.selfplay is not None
        self._plan, self._settings, game = plan, plan.selfplay, plan.practice
        self._team, self._pool = team, [frozen(team)]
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
                PoolOpponents(self._pool, team, other, faced, own_seed)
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
        self._dense_terms = [term for term in self._terms if term not in lasting]

    @property
    def sparring(self) -> Iterator[PoolOpponents]:
        opponents = (role.env.opponents for role in self.roles)
        return (each for each in opponents if isinstance(each, PoolOpponents))

    def plain_traits(self) -> Traits:
        return plain_traits(self._plan.learner, self._dense_terms)

    def worlds(self) -> int:
        return sum(role.env.env.num_envs for role in self.roles)

    def env_steps(self) -> int:
        """A world in which a learner plays both sides counts once."""
        return sum(r.monitor.env_steps // r.env.num_envs * r.env.env.num_envs for r in self.roles)

    def diverged(self) -> int:
        return sum(role.monitor.diverged for role in self.roles)

    def ranges_reached(self) -> dict[str, Range]:
        return self.roles[0].env.env.ranges_reached()

    def iterate(self, progress: float, max_length: int, traits: Traits) -> tuple[Figures, int]:
        """Its figures, and all the steps that it has taken."""
        dense = self._settings.dense_share(progress)
        names = [f"reward/{term}" for term in self._terms]
        scales = torch.tensor([dense * traits[name] if name in traits else 1.0 for name in names])
        figures: dict[str, float | torch.Tensor] = {}
        for prefix, env, _, learner in self.roles:
            env.term_scales.copy_(scales)
            env.env.simulation.breadth.fill_(self._settings.breadth(progress))
            learner.settings = expressed(self._plan.learner, traits)
            figures |= {prefix + k: v for k, v in learner.iterate(progress, max_length).items()}
        return {**figures, **spread_of(self.roles[0].env.env)}, self.env_steps()

    def drain(self) -> Row:
        return {r.prefix + k: v for r in self.roles for k, v in r.monitor.drain().items()}

    def weights(self) -> Weights:
        """Of a team in which it plays both sides."""
        team = self._team
        for side, role in zip(team.spec.sides, (self.roles[0], self.roles[-1]), strict=True):
            for group, actor in zip(side.groups, role.learner.team.actors.values(), strict=True):
                team.actors[group].load_state_dict(actor.state_dict())
        return frozen(team)

    def taken(self) -> Array:
        """In this round: the points that it took from each snapshot, and those that it gave."""
        return sum((each.taken for each in self.sparring), np.zeros((2, 1)))

    def begin_round(self, snapshots: Sequence[Weights], odds: Array) -> None:
        """`snapshots` are those that have just joined the pool."""
        self._pool.extend(snapshots)
        for opponents in self.sparring:
            opponents.begin_round(odds)

    def heritage(self) -> list[dict[str, Any]]:
        return [heritage(role.learner) for role in self.roles]

    def take_after(self, inherited: Sequence[Mapping[str, Any]]) -> None:
        for role, own in zip(self.roles, inherited, strict=True):
            take_after(role.learner, own)

    def adopt(self, weights: Weights) -> None:
        team, self._pool[0] = self._team, weights
        team.load_state_dict(weights)
        for side, role in zip(team.spec.sides, self.roles, strict=False):
            role.learner.adopt(team.actors[group] for group in side.groups)
        for opponents in self.sparring:
            opponents.reseat()

    def store(self) -> list[dict[str, Any]]:
        return [role.learner.state_dict() for role in self.roles]

    def restore(self, pool: Sequence[Weights], learners: Sequence[Mapping[str, Any]]) -> None:
        self._pool[:] = pool
        for role, own in zip(self.roles, learners, strict=True):
            role.learner.load_state_dict(own)

    def close(self) -> None:
        for role in self.roles:
            role.monitor.close()
