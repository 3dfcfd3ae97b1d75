"""From the teams that a user names to their policies, and the task that they are to play."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from marl_robots.core.errors import UserError
from marl_robots.core.step import Policy
from marl_robots.evaluation.policies import RandomPolicy
from marl_robots.scenarios.base import Scenario
from marl_robots.tasks.files import Tables, override
from marl_robots.tasks.task import Task, TaskSource, task_tables
from marl_robots.teams import Team, TeamSource, copy_team, load_team
from marl_robots.training.launch import Rival
from marl_robots.training.plan import Plan
from marl_robots.training.run_folder import Checkpoint

BASELINES = ("scripted", "random")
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


def _policy(team: Entrant, task: Task) -> Policy:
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
    return played, [_policy(team, played) for team in loaded]


def rival_of(plan: Plan, kept: Path | None = None) -> Rival | None:
    """A run that has begun has `kept` its own copy of a trained opponent."""
    if plan.selfplay is None or (name := plan.selfplay.opponent) is None:
        return None
    if name in BASELINES:
        return Rival(_policy(name, plan.task), lambda folder: None)
    return Rival(_policy(kept or name, plan.task), functools.partial(copy_team, name))
