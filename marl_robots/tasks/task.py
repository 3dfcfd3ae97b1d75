"""A task: one of our scenarios with its reward weights, or someone else's ParallelEnv."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Finite, check
from marl_robots.core.step import VecEnv
from marl_robots.envs.batched import BatchedEnv
from marl_robots.envs.from_pettingzoo import EnvFactory, PettingZooWorlds
from marl_robots.envs.simulation import Engine, reward_weights
from marl_robots.scenarios import KINDS, build_scenario, scenario_table
from marl_robots.scenarios.base import Scenario
from marl_robots.tasks.files import Tables, find_task_file, override, read_task_file

TaskSource = str | Path | EnvFactory
"""A shipped name, a kind of scenario, the path of a task file, or a ParallelEnv factory."""

FOREIGN = "pettingzoo"
# Foreign worlds step one after another, so few of them and long rollouts serve best.
FOREIGN_TUNING = {
    "ppo": {"num_envs": 16, "rollout_length": 128, "minibatch_size": 512},
    "off-policy": {"num_envs": 16, "rollout_length": 32, "steps_per_update": 16},
}


def task_tables(source: TaskSource, changes: Mapping[str, Any]) -> Tables:
    if callable(source):
        tables = {"name": FOREIGN, "env": {"kind": FOREIGN}, "tuned": FOREIGN_TUNING}
    elif source in KINDS:
        tables = {"name": source, "env": {"kind": source}}
    elif isinstance(source, str | Path):
        tables = read_task_file(find_task_file(source))
    else:
        raise UserError(
            "The task must be a name, a path or a function that makes a ParallelEnv, "
            f"not a {type(source).__name__}."
        )
    return override(tables, changes)


@dataclass(frozen=True)
class Task:
    name: str
    description: str
    rewards: Mapping[str, float]
    """The weights that differ from the scenario's own."""
    source: Scenario | EnvFactory | None
    """None for a stored run on a foreign env: its code is never loaded from a file."""

    @staticmethod
    def from_tables(tables: Tables, source: TaskSource | None = None) -> "Task":
        name, description = tables["name"], tables.get("description", "")
        if tables["env"].get("kind") == FOREIGN:
            if tables["rewards"] or len(tables["env"]) > 1:
                raise UserError("A ParallelEnv has no env or rewards settings. Remove them.")
            return Task(name, description, {}, source if callable(source) else None)
        scenario = build_scenario(tables["env"])
        rewards = check(dict[str, Finite], tables["rewards"], "rewards")
        reward_weights(scenario, rewards)
        return Task(name, description, rewards, scenario)

    @staticmethod
    def load(source: TaskSource, changes: Mapping[str, Any]) -> "Task":
        return Task.from_tables(task_tables(source, changes), source)

    def to_tables(self) -> Tables:
        env = (
            scenario_table(self.source) if isinstance(self.source, Scenario) else {"kind": FOREIGN}
        )
        return {
            "name": self.name,
            "description": self.description,
            "env": env,
            "rewards": self.rewards,
        }

    @property
    def scenario(self) -> Scenario:
        if not isinstance(self.source, Scenario):
            raise UserError(
                "This needs one of marl-robots' own tasks, but the task is a PettingZoo "
                "environment. Play that yourself, with load_team(...).act(observations)."
            )
        return self.source

    def batched(self, num_envs: int, seed: int, engine: Engine = Engine()) -> VecEnv:  # noqa: B008
        if isinstance(self.source, Scenario):
            return BatchedEnv(self.source, self.rewards, num_envs, seed, engine)
        if self.source is None:
            raise UserError(
                "The team was trained on a PettingZoo environment, whose code is not stored with "
                "it. In Python, pass the same factory as task=..."
            )
        if engine.is_warp:
            raise UserError("A ParallelEnv has its own physics, on the CPU. Use the device cpu.")
        return PettingZooWorlds(self.source, num_envs, seed)
