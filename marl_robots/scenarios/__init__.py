"""The rules of each game, and their lookup from a task's `[env]` table."""

from collections.abc import Mapping
from typing import Any

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.settings import check
from marl_robots.scenarios.base import Scenario
from marl_robots.scenarios.contest.chase import Chase
from marl_robots.scenarios.contest.kicking import KickAndDefend
from marl_robots.scenarios.contest.races import RunToGoal, YouShallNotPass
from marl_robots.scenarios.contest.soccer import Soccer
from marl_robots.scenarios.contest.sumo import Sumo
from marl_robots.scenarios.split import ants, arms, humanoids, pendulums, planar, swimmers
from marl_robots.scenarios.split.mjcf import SplitMjcf
from marl_robots.scenarios.team.briefed import Deception, Errand
from marl_robots.scenarios.team.carrying import Carry
from marl_robots.scenarios.team.coverage import Coverage
from marl_robots.scenarios.team.doorway import Doorway
from marl_robots.scenarios.team.pursuit import Pursuit
from marl_robots.scenarios.team.pushing import Push
from marl_robots.scenarios.team.scenario import TeamScenario

MAMUJOCO: dict[str, type[Scenario]] = {
    body.__name__: body
    for body in (
        ants.Ant,
        planar.CoupledHalfCheetah,
        planar.HalfCheetah,
        planar.Hopper,
        humanoids.Humanoid,
        humanoids.HumanoidStandup,
        pendulums.InvertedDoublePendulum,
        pendulums.InvertedPendulum,
        ants.ManySegmentAnt,
        swimmers.ManySegmentSwimmer,
        arms.Pusher,
        arms.Reacher,
        swimmers.Swimmer,
        planar.Walker2d,
    )
}
GAMES: dict[str, type[Scenario]] = {
    "mjcf": SplitMjcf,
    "team": TeamScenario,
    "push": Push,
    "doorway": Doorway,
    "carry": Carry,
    "coverage": Coverage,
    "pursuit": Pursuit,
    "errand": Errand,
    "decoy": Deception,
    "soccer": Soccer,
    "ring": Sumo,
    "race": RunToGoal,
    "blockade": YouShallNotPass,
    "penalty": KickAndDefend,
}
KINDS = ("mamujoco", *GAMES)


def scenario_class(table: Mapping[str, Any]) -> type[Scenario]:
    """One of ours, as an `[env]` table names it."""
    if "kind" not in table:
        raise UserError(f"The setting env.kind is required. Set it to one of: {', '.join(KINDS)}.")
    if table["kind"] not in KINDS:
        raise unknown_name("env.kind", table["kind"], (*KINDS, "FILE.py:CLASS"))
    if table["kind"] == "pursuit":
        learning = check(bool, table.get("learning_prey", False), "env.learning_prey")
        return Chase if learning else Pursuit
    if table["kind"] in GAMES:
        return GAMES[table["kind"]]
    name = str(table.get("scenario", ""))
    if name not in MAMUJOCO:
        raise unknown_name("env.scenario", name, MAMUJOCO)
    return MAMUJOCO[name]
