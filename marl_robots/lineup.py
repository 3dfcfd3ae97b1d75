"""From the teams that a user names to their policies, and the task that they are to play."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from marl_robots.core.errors import UserError
from marl_robots.core.shipped import BASELINES
from marl_robots.core.step import Policy, VecEnv
from marl_robots.evaluation.episodes import Score, score
from marl_robots.evaluation.matches import play_matches
from marl_robots.evaluation.policies import RandomPolicy
from marl_robots.evaluation.reference import reference_worlds
from marl_robots.learning.actor import ActorSettings
from marl_robots.learning.algorithms import find_algorithm
from marl_robots.scenarios.base import Scenario
from marl_robots.scenarios.contest.base import Contest
from marl_robots.tasks.files import Tables, override
from marl_robots.tasks.task import Task, TaskSource, task_tables
from marl_robots.teams import Team, TeamSource, copy_team, load_team
from marl_robots.training.launch import Rival
from marl_robots.training.plan import Plan
from marl_robots.training.run_folder import Checkpoint

Entrant = TeamSource | Team


def _loaded(team: Entrant, checkpoint: Checkpoint | None = None) -> Entrant:
    return team if isinstance(team, Team) or team in BASELINES else load_team(team, checkpoint)


def tables_of(teams: Sequence[Entrant], task: TaskSource | None) -> Tables:
    """Those of `task`, or else of the first team that was trained."""
    if task is not None:
        return task_tables(task, {})
    for team in map(_loaded, teams):
        if isinstance(team, Team):
            return team.tables
    raise UserError(f"Say which task the {teams[0]} baseline is to play, with --task.")


def policy_of(team: Entrant, task: Task) -> Policy:
    if not isinstance(team := _loaded(team), Team):
        return task.scenario.script() if team == "scripted" else RandomPolicy(task.scenario.spec)
    if isinstance(task.source, Scenario):
        team = team.resized(task.source.spec)
        team.spec.check_fits(task.source.spec)
    return team.policy


def line_up(
    teams: Sequence[Entrant],
    checkpoint: Checkpoint | None,
    task: TaskSource | None,
    changes: Mapping[str, Any],
    trust: bool,
) -> tuple[Task, list[Policy]]:
    """`checkpoint` is the first team's."""
    loaded = [_loaded(teams[0], checkpoint), *map(_loaded, teams[1:])]
    played = Task.from_tables(override(tables_of(loaded, task), changes), task, trust)
    return played, [policy_of(team, played) for team in loaded]


class Judge:
    """Scores one team: alone, or in a contest against `opponent`, which by default is random."""

    def __init__(
        self,
        team: Entrant,
        opponent: Entrant | None,
        reference: bool,
        checkpoint: Checkpoint | None,
        task: TaskSource | None,
        changes: Mapping[str, Any],
        trust: bool,
    ) -> None:
        if reference and changes.get("rewards"):
            raise UserError(
                "The reference has upstream's rewards. Leave out one of the two options."
            )
        teams = [team] if opponent is None else [team, opponent]
        self.task, (self.policy, *self._others) = line_up(teams, checkpoint, task, changes, trust)
        self._make_env: Callable[[int, int], VecEnv] = self.task.batched
        if reference:
            if self.task.conditions.to_table():
                raise UserError(
                    "The reference cannot be perturbed. Give the plain task, with --task."
                )
            self._make_env = functools.partial(reference_worlds, self.task.scenario)
        if opponent is None and isinstance(self.task.source, Contest):
            self._others = [RandomPolicy(self.task.scenario.spec)]

    def score(
        self,
        episodes: int,
        seed: int,
        stand_in: Policy | None = None,
        prepare: Callable[[VecEnv], VecEnv] = lambda env: env,
    ) -> Score:
        """`stand_in` plays in the team's place, and `prepare` is given each env first."""

        def make_env(worlds: int, seed: int) -> VecEnv:
            return prepare(self._make_env(worlds, seed))

        if not self._others:
            return score(stand_in or self.policy, make_env, episodes, seed)
        return play_matches(stand_in or self.policy, self._others[0], make_env, episodes, seed)


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def require_contest(task: Task, command: str) -> None:
    if not task.scenario.spec.sides:
        raise UserError(f"{task.name} is not a contest, which {command} needs. Use eval.")


def exploiter_tables(team: TeamSource, task: TaskSource | None, algo: str | None) -> Tables:
    """The settings of `team`, as far as they suit `algo` and do not depend on the machine."""
    tables = override(tables_of([team], task), {})
    if task is None:
        for name in ("device", "backend", "threads"):
            tables["train"].pop(name, None)
    if algo is not None and tables["learner"]:
        old, new = (find_algorithm(each) for each in (tables.get("algo", algo), algo))
        same = old.families()[0] == new.families()[0]
        known = {each.name for each in dataclasses.fields(new.Settings if same else ActorSettings)}
        known -= set() if new.relays else {"messages", "message_rounds"}
        # The two that a learner may insist on are left to its own defaults.
        known -= {"share_weights", "identities"} if old is not new else set()
        tables["learner"] = {name: x for name, x in tables["learner"].items() if name in known}
    tables["selfplay"] |= {"opponent": os.fspath(team), "population": 1}
    return tables | {"name": f"{tables['name']}-exploit"}


def rival_of(plan: Plan, kept: Path | None = None) -> Rival | None:
    """A run that has begun has `kept` its own copy of a trained opponent."""
    if plan.selfplay is None or (name := plan.selfplay.opponent) is None:
        return None
    if name in BASELINES:
        return Rival(policy_of(name, plan.task), lambda folder: None)
    return Rival(policy_of(kept or name, plan.task), functools.partial(copy_team, name))
