"""A task in its upstream environment, as an independent judge of a team."""

import dataclasses
from typing import Any

from pettingzoo.utils import BaseParallelWrapper

from marl_robots.core.errors import UserError
from marl_robots.core.step import VecEnv
from marl_robots.envs.from_pettingzoo import PettingZooWorlds
from marl_robots.evaluation.dm_soccer import UpstreamSoccer
from marl_robots.physics.models import known_deprecations_ignored
from marl_robots.scenarios import MAMUJOCO
from marl_robots.scenarios.base import Scenario
from marl_robots.scenarios.contest.soccer import Soccer
from marl_robots.scenarios.split.arms import Arm
from marl_robots.scenarios.split.body import SplitBody
from marl_robots.scenarios.split.upstream import import_mamujoco

BROKEN_UPSTREAM = {
    "CoupledHalfCheetah": "it fails on this version of MuJoCo",
    "ManySegmentAnt": "its agents read the wrong joints",
    "Pusher": "the order of its readings changes from run to run",
}


class WholeState(BaseParallelWrapper[Any, Any, Any]):
    """The same agents, each seeing the state."""

    def observation_space(self, agent: str) -> Any:
        return self.state_space

    @property
    def state_space(self) -> Any:
        return self.unwrapped.state_space

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        seen, infos = self.env.reset(seed=seed, options=options)
        return dict.fromkeys(seen, self.state()), infos

    def step(self, actions: Any) -> Any:
        seen, *rest = self.env.step(actions)
        return dict.fromkeys(seen, self.state()), *rest


def reference_worlds(scenario: Scenario, worlds: int, seed: int) -> VecEnv:
    if isinstance(scenario, Soccer):
        return UpstreamSoccer(scenario, worlds, seed)
    name = type(scenario).__name__
    if name not in MAMUJOCO or not isinstance(scenario, SplitBody):
        raise UserError("This task has no upstream environment. Leave out --reference.")
    if name in BROKEN_UPSTREAM and (name == "CoupledHalfCheetah" or not scenario.is_single_agent):
        raise UserError(
            f"MaMuJoCo's {name} cannot judge: {BROKEN_UPSTREAM[name]}. Leave out --reference."
        )
    arguments = _arguments(scenario)
    if isinstance(scenario, Arm) and "reset_noise_scale" in arguments:
        raise UserError(f"Gymnasium's {name} has no reset_noise_scale. Leave out --reference.")

    def make() -> Any:
        with known_deprecations_ignored():
            env = import_mamujoco("mamujoco_v1").parallel_env(scenario=name, **arguments)
        env.state_space = env.single_agent_env.observation_space
        return WholeState(env) if scenario.agent_obsk == "full" else env

    return PettingZooWorlds(make, worlds, seed, scenario.spec)


def _arguments(scenario: SplitBody) -> dict[str, Any]:
    """Only what the task changed, so that all else is upstream's own default."""
    arguments = {
        field.name: getattr(scenario, field.name)
        for field in dataclasses.fields(scenario)
        if getattr(scenario, field.name) != field.default and field.name != "agents"
    }
    arguments["agent_conf"] = scenario.agent_conf
    if scenario.is_single_agent:
        return arguments | {"agent_obsk": None}
    depth = 0 if scenario.agent_obsk == "full" else int(scenario.agent_obsk)
    if by_ring := scenario.local_categories:
        arguments["local_categories"] = by_ring + by_ring[-1:] * depth
    arguments["agent_obsk"] = depth
    if scenario.agents is not None or scenario.agent_conf in scenario.ADDED_SPLITS:
        arguments["agent_factorization"] = _factorisation(scenario)
        arguments["agent_conf"] = scenario.agent_conf or "custom"
    return arguments


def _factorisation(scenario: SplitBody) -> dict[str, Any]:
    """A split that upstream lacks, made of upstream's own nodes."""
    conf = next(iter(scenario.SPLITS), scenario.agent_conf)
    if conf is None:
        raise UserError("MaMuJoCo cannot split this body. Leave out --reference.")
    parts, edges, roots = import_mamujoco("obsk").get_parts_and_edges(type(scenario).__name__, conf)
    nodes = {scenario.controls[node.act_ids]: node for part in parts for node in part}
    partition = [tuple(nodes[c.name] for c in agent.outputs) for agent in scenario.spec.agents]
    return {"partition": partition, "edges": edges, "globals": roots}
