"""Self-play: members learn against a pool of snapshots, and the beaten take after the best."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from marl_robots.core.files import write_atomically
from marl_robots.core.machine import require_memory
from marl_robots.core.seeds import derive_seed
from marl_robots.core.step import Policy
from marl_robots.evaluation.episodes import Score
from marl_robots.evaluation.matches import play_matches
from marl_robots.evaluation.policies import RandomPolicy
from marl_robots.evaluation.ratings import expected_scores
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.algorithms import find_algorithm
from marl_robots.learning.learner import Figures
from marl_robots.perturbations.catalogue import Range
from marl_robots.selfplay.pool import Entry, Pool, Weights
from marl_robots.selfplay.traits import mutated, take_after
from marl_robots.training.member import Member
from marl_robots.training.metrics import Row
from marl_robots.training.plan import Plan
from marl_robots.training.run_folder import Run, run_contents
from marl_robots.training.trainee import MakeEnv, seeded_weights, spread_of

CLEARLY_BEATEN = 0.45
"""The share of the points, against the leader, below which a member is replaced."""


class League:
    """Implements `Trainee`. Its team, and its figures, are those of the best-rated member."""

    def __init__(self, plan: Plan, rival: Policy | None) -> None:
        assert plan.selfplay is not None
        self._settings, self._rival, seed = plan.selfplay, rival, plan.train.seed
        self.spec, self._period = plan.task.scenario.spec, plan.task.scenario.period
        if rival is not None:
            rival.spec.check_fits(self.spec)
        with seeded_weights(plan, seed):
            self._team = find_algorithm(plan.algo).build_team(self.spec, plan.learner)
        self.pool = Pool(_frozen(self._team))
        copies = plan.selfplay.population * (plan.selfplay.snapshots + plan.learner.num_envs)
        size = sum(each.nbytes for each in self.pool.weights[0].values())
        require_memory(copies * size, "The opponents", "Lower num_envs or selfplay.population.")
        self._random = np.random.default_rng(derive_seed(seed, "mutations"))
        self.members = [
            Member(plan, self.pool, self._team, rival, derive_seed(seed, f"member {number}"))
            for number in range(plan.selfplay.population)
        ]
        for member in self.members[1:]:
            member.traits = mutated(member.traits, self._random)
        self._roles = [role for member in self.members for role in member.roles]
        self.num_envs = sum(role.env.env.num_envs for role in self._roles)
        self._progress, self._stored_snapshots = 0.0, 0

    @property
    def env_steps(self) -> int:
        """A world in which a learner plays both sides counts once."""
        return sum(r.monitor.env_steps // r.env.num_envs * r.env.env.num_envs for r in self._roles)

    @property
    def diverged(self) -> int:
        return sum(role.monitor.diverged for role in self._roles)

    @property
    def leader(self) -> Member:
        return max(self.members, key=lambda member: self.pool.ratings[member.newest])

    @property
    def team(self) -> ActorTeam:
        return self.leader.fill(self._team)

    def adopt(self, team: ActorTeam) -> None:
        self.pool.weights[0] = _frozen(team)
        for member in self.members:
            for side, role in zip(self.spec.sides, member.roles, strict=False):
                role.learner.adopt(team.actors[group] for group in side.groups)
            for opponents in member.sparring:
                opponents.reseat()

    def ranges_reached(self) -> dict[str, Range]:
        return self.leader.roles[0].env.env.ranges_reached()

    def iterate(self, progress: float, max_length: int) -> Figures:
        settings = self._settings
        if int(progress * settings.snapshots) > int(self._progress * settings.snapshots):
            self._end_round()
        self._progress = progress
        figures = {member: member.iterate(progress, max_length) for member in self.members}
        leader = self.leader
        shown = {
            "dense_share": settings.dense_share(progress),
            "breadth": settings.breadth(progress),
        }
        if self._rival is None:
            shown["elo"] = float(self.pool.ratings[leader.newest])
        if settings.population > 1:
            shown |= {f"trait/{name}": value for name, value in leader.traits.items()}
        return {**figures[leader], **shown, **spread_of(leader.roles[0].env.env)}

    def _end_round(self) -> None:
        pool, settings = self.pool, self._settings
        for number, member in enumerate(self.members):
            taken = sum((each.taken for each in member.sparring), np.zeros((2, 1)))
            entry = Entry(number, self.env_steps, member.newest)
            pool.add(_frozen(member.fill(self._team)), entry, taken)
            member.newest = len(pool) - 1
        pool.rate()
        if len(pool) // settings.population % settings.selection_interval == 0:
            self._select()
        for member in self.members:
            odds = pool.odds(settings, member.newest)
            for opponents in member.sparring:
                opponents.begin_round(odds)

    def _select(self) -> None:
        leader, expected = self.leader, expected_scores(self.pool.ratings)
        for member in self.members:
            if expected[member.newest, leader.newest] < CLEARLY_BEATEN:
                for own, model in zip(member.roles, leader.roles, strict=True):
                    take_after(own.learner, model.learner)
                member.traits, member.newest = mutated(leader.traits, self._random), leader.newest

    def drain(self) -> Row:
        return {member: member.drain() for member in self.members}[self.leader]

    def examine(self, team: ActorTeam, make_env: MakeEnv, episodes: int, seed: int) -> Score:
        opponent = self._rival or RandomPolicy(self.spec)
        return play_matches(team, opponent, make_env, episodes + episodes % 2, seed)

    def store(self, run: Run) -> dict[str, Any]:
        for number in range(self._stored_snapshots, len(self.pool)):
            steps, weights = self.pool.entries[number].env_steps, self.pool.weights[number]
            contents = run_contents(self.spec, self._period, steps, self.ranges_reached())
            run.save(number, contents | {"learner": {"team": weights}})
        self._stored_snapshots = len(self.pool)
        if self._rival is None:
            write_atomically(run.path / "ratings.csv", self.pool.table().encode())
        return {
            "team": self.team.state_dict(),
            "members": [member.state_dict() for member in self.members],
            "pool": self.pool.state_dict(),
            "progress": self._progress,
            "random": self._random.bit_generator.state,
        }

    def restore(self, run: Run, stored: Mapping[str, Any]) -> None:
        if len(stored["members"]) != len(self.members):
            raise RuntimeError("The population has changed.")
        self._stored_snapshots = len(stored["pool"]["entries"])
        weights = [run.load(number)["learner"]["team"] for number in range(self._stored_snapshots)]
        self.pool.load_state_dict(stored["pool"], weights)
        for member, own in zip(self.members, stored["members"], strict=True):
            member.load_state_dict(own)
        self._progress, self._random.bit_generator.state = stored["progress"], stored["random"]

    def close(self) -> None:
        for role in self._roles:
            role.monitor.close()


def _frozen(team: ActorTeam) -> Weights:
    return {name: tensor.to("cpu", copy=True) for name, tensor in team.state_dict().items()}
