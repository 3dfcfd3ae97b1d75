"""All the settings of a run, resolved from a task's tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from marl_robots.core.devices import backend_for
from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.settings import Count, Positive, Seed, check, parse, to_table
from marl_robots.envs.simulation import Engine
from marl_robots.learning.algorithms import ALGORITHMS, FAMILIES, algorithm_names, find_algorithm
from marl_robots.learning.learner import LearnerSettings
from marl_robots.scenarios.team.scenario import TeamScenario
from marl_robots.tasks.files import TASK_FORMAT, Tables
from marl_robots.tasks.task import Task, TaskSource
from marl_robots.training.tuning import GPU_TUNING, TEAM_ALGORITHM, TEAM_TUNING

DEFAULT_ALGORITHM = "mappo"
DEFAULT_MINUTES = 2.0


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    steps: Count | None = None
    minutes: Positive | None = None
    seed: Seed = 0
    device: str = "cpu"
    backend: str | None = None
    threads: Count | None = None
    evaluations: Count = 6
    eval_episodes: Count = 16
    checkpoint_seconds: Positive | None = None

    def __post_init__(self) -> None:
        backend_for(self.device, self.backend)
        if self.steps is not None and self.minutes is not None:
            raise UserError("A budget is either steps or minutes. Give one of them.")

    @property
    def engine(self) -> Engine:
        return Engine(self.device, self.backend, self.threads)


@dataclass(frozen=True)
class Plan:
    task: Task
    algo: str
    learner: LearnerSettings
    train: TrainSettings

    @staticmethod
    def from_tables(
        tables: Tables, source: TaskSource | None = None, trust: bool = False
    ) -> "Plan":
        task = Task.from_tables(tables, source, trust)
        is_team = isinstance(task.source, TeamScenario)
        algo = tables.get("algo", TEAM_ALGORITHM if is_team else DEFAULT_ALGORITHM)
        algorithm = find_algorithm(algo)
        train = tables["train"]
        if "steps" not in train:
            train = {"minutes": DEFAULT_MINUTES, **train}
        budget = parse(TrainSettings, train, "train")
        tuned = dict(tables["tuned"])
        for_gpu = _checked_tuning(tuned.pop("cuda", {}), "tuned.cuda")
        tunings = [TEAM_TUNING if is_team else {}, _checked_tuning(tuned, "tuned")]
        if budget.device == "cuda":
            tunings += [GPU_TUNING, for_gpu]
        names = (*algorithm.families(), algo)
        layers = [*(each.get(name, {}) for each in tunings for name in names), tables["learner"]]
        learner = {name: value for layer in layers for name, value in layer.items()}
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


def _checked_tuning(tuned: Mapping[str, Any], section: str) -> Mapping[str, Mapping[str, Any]]:
    """A slip in another learner's table is reported now, not on the day that it is used."""
    for name, table in check(dict[str, dict[str, Any]], tuned, section).items():
        if name not in FAMILIES | ALGORITHMS and name not in algorithm_names():
            raise unknown_name(f"learner in [{section}]", name, [*FAMILIES, *algorithm_names()])
        parse((FAMILIES.get(name) or find_algorithm(name)).Settings, table, f"{section}.{name}")
    return tuned
