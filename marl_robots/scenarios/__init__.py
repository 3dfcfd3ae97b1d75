"""The rules of each game, and their lookup from a task's `[env]` table."""

from collections.abc import Mapping
from typing import Any

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.settings import parse, to_table
from marl_robots.scenarios.base import Scenario
from marl_robots.scenarios.split import ants, arms, humanoids, pendulums, planar, swimmers
from marl_robots.scenarios.split.mjcf import SplitMjcf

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
KINDS = ("mamujoco", "mjcf")


def build_scenario(table: Mapping[str, Any]) -> Scenario:
    settings = dict(table)
    if "kind" not in settings:
        raise UserError(f"The setting env.kind is required. Set it to one of: {', '.join(KINDS)}.")
    kind = settings.pop("kind")
    if kind not in KINDS:
        raise unknown_name("env.kind", kind, KINDS)
    if kind == "mjcf":
        return parse(SplitMjcf, settings, "env")
    name = str(settings.pop("scenario", ""))
    if name not in MAMUJOCO:
        raise unknown_name("env.scenario", name, MAMUJOCO)
    return parse(MAMUJOCO[name], settings, "env")


def scenario_table(scenario: Scenario) -> dict[str, Any]:
    """The inverse of `build_scenario`, with every default spelt out."""
    if isinstance(scenario, SplitMjcf):
        return {"kind": "mjcf", **to_table(scenario)}
    return {"kind": "mamujoco", "scenario": type(scenario).__name__, **to_table(scenario)}
