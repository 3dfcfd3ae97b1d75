"""All the settings of a run, resolved from a task's tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.settings import Count, Positive, Seed, check, parse, to_table
from marl_robots.envs.simulation import check_device
from marl_robots.learning.algorithms import ALGORITHMS, FAMILIES, algorithm_names, find_algorithm
from marl_robots.learning.learner import LearnerSettings
from marl_robots.tasks.files import TASK_FORMAT, Tables
from marl_robots.tasks.task import Task, TaskSource

DEFAULT_ALGORITHM = "mappo"
DEFAULT_MINUTES = 2.0


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    steps: Count | None = None
    minutes: Positive | None = None
    seed: Seed = 0
    device: str = "cpu"
    threads: Count | None = None
    evaluations: Count = 6
    eval_episodes: Count = 16
    checkpoint_seconds: Positive | None = None

    def __post_init__(self) -> None:
        check_device(self.device)
        if self.steps is not None and self.minutes is not None:
            raise UserError("A budget is either steps or minutes. Give one of them.")


@dataclass(frozen=True)
class Plan:
    task: Task
    algo: str
    learner: LearnerSettings
    train: TrainSettings

    @staticmethod
    def from_tables(tables: Tables, source: TaskSource | None = None) -> "Plan":
        algo = tables.get("algo", DEFAULT_ALGORITHM)
        algorithm = find_algorithm(algo)
        tuned = _checked_tuning(tables["tuned"])
        layers = [
            *(tuned.get(name, {}) for name in (*algorithm.families(), algo)),
            tables["learner"],
        ]
        learner = {name: value for layer in layers for name, value in layer.items()}
        train = tables["train"]
        if "steps" not in train:
            train = {"minutes": DEFAULT_MINUTES, **train}
        task, budget = Task.from_tables(tables, source), parse(TrainSettings, train, "train")
        settings = parse(algorithm.Settings, learner, "learner")
        if budget.steps is not None:
            learner |= {**settings.for_budget(budget.steps, tables["learner"]), **tables["learner"]}
            settings = parse(algorithm.Settings, learner, "learner")
        return Plan(task, algo, settings, budget)

    def to_tables(self) -> Tables:
        """A task file that repeats this run."""
        return {
            "format": TASK_FORMAT,
            "algo": self.algo,
            **self.task.to_tables(),
            "train": to_table(self.train),
            "learner": to_table(self.learner),
        }


def _checked_tuning(tuned: Mapping[str, Any]) -> Mapping[str, Mapping[str, Any]]:
    """A slip in another learner's table is reported now, not on the day that it is used."""
    for name, table in check(dict[str, dict[str, Any]], tuned, "tuned").items():
        if name not in FAMILIES | ALGORITHMS and name not in algorithm_names():
            raise unknown_name("learner in [tuned]", name, [*FAMILIES, *algorithm_names()])
        parse((FAMILIES.get(name) or find_algorithm(name)).Settings, table, f"tuned.{name}")
    return tuned
