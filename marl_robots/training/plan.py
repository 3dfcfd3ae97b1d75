"""All the settings of a run, resolved from a task's tables."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from marl_robots.core import ranks
from marl_robots.core.devices import backend_for
from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.machine import usable_cores
from marl_robots.core.settings import Count, Positive, Seed, check, parse, to_table
from marl_robots.envs.simulation import Engine
from marl_robots.learning.algorithms import ALGORITHMS, FAMILIES, algorithm_names, find_algorithm
from marl_robots.learning.learner import LearnerSettings
from marl_robots.scenarios.base import Scenario
from marl_robots.scenarios.contest.base import Contest
from marl_robots.scenarios.team.scenario import TeamScenario
from marl_robots.selfplay.settings import SelfPlaySettings
from marl_robots.tasks.files import TASK_FORMAT, Tables, override
from marl_robots.tasks.paths import map_paths, paths_in
from marl_robots.tasks.task import Task, TaskSource
from marl_robots.training.tuning import (
    CONTEST_TUNING,
    FINE_TUNING,
    GPU_TUNING,
    ROBUST_TUNING,
    TEAM_ALGORITHM,
    TEAM_TUNING,
)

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
    processes: Count | None = None
    """By default, as many as torchrun started."""
    evaluations: Count = 6
    eval_episodes: Count = 16
    checkpoint_seconds: Positive | None = None
    robust: bool = False
    widening: bool | None = None
    """By default, as `robust`, except in a contest."""

    def __post_init__(self) -> None:
        backend_for(self.device, self.backend)
        if self.steps is not None and self.minutes is not None:
            raise UserError("A budget is either steps or minutes. Give one of them.")

    @property
    def engine(self) -> Engine:
        sharing = ranks.launched_here()
        share = max(1, usable_cores() // sharing) if sharing > 1 else None
        return Engine(self.device, self.backend, self.threads or share)


@dataclass(frozen=True)
class Plan:
    task: Task
    algo: str
    learner: LearnerSettings
    train: TrainSettings
    selfplay: SelfPlaySettings | None
    """For a contest."""

    @staticmethod
    def from_tables(
        tables: Tables,
        source: TaskSource | None = None,
        trust: bool = False,
        fine_tuning: bool = False,
    ) -> "Plan":
        task = Task.from_tables(tables, source, trust)
        is_contest = isinstance(task.source, Contest)
        is_team = is_contest or isinstance(task.source, TeamScenario)
        selfplay = None
        if is_contest or tables["selfplay"]:
            if not is_contest and task.source is not None:
                raise UserError("This task is not a contest. Take out its selfplay settings.")
            selfplay = parse(SelfPlaySettings, tables["selfplay"], "selfplay")
        algo = tables.get("algo", TEAM_ALGORITHM if is_team else DEFAULT_ALGORITHM)
        algorithm = find_algorithm(algo)
        train = tables["train"]
        if "steps" not in train:
            train = {"minutes": DEFAULT_MINUTES, **train}
        if ranks.launched() > 1:
            train = {"processes": ranks.launched(), **train}
        budget = parse(TrainSettings, train, "train")
        tuned = dict(tables["tuned"])
        for_gpu = _checked_tuning(tuned.pop("cuda", {}), "tuned.cuda")
        for_robust = _checked_tuning(tuned.pop("robust", {}), "tuned.robust")
        built_in = [TEAM_TUNING] * is_team + [CONTEST_TUNING] * is_contest
        tunings = [*built_in, _checked_tuning(tuned, "tuned")]
        if budget.device == "cuda":
            tunings += [GPU_TUNING, for_gpu]
        if budget.robust:
            if not isinstance(task.source, Scenario | None):
                raise UserError("A ParallelEnv has its own physics, so it cannot be made robust.")
            # Memory would be no use at a control period other than the one practised.
            practised = selfplay is not None and "control_period" in selfplay.practice
            tunings += [ROBUST_TUNING] * (not practised) + [for_robust]
        tunings += [FINE_TUNING] * fine_tuning
        names = (*algorithm.families(), algo)
        layers = [*(each.get(name, {}) for each in tunings for name in names), tables["learner"]]
        learner = {name: value for layer in layers for name, value in layer.items()}
        settings = parse(algorithm.Settings, learner, "learner")
        if budget.steps is not None:
            steps = budget.steps // (budget.processes or 1)
            learner |= {**settings.for_budget(steps, tables["learner"]), **tables["learner"]}
            settings = parse(algorithm.Settings, learner, "learner")
        if settings.message_rounds > 1:
            delay = task.conditions.ranges.get("radio_delay", (0, 0))[1]
            if is_contest or (delay and task.source and delay >= task.scenario.period):
                raise UserError(
                    "Rounds within a step need a radio quicker than a step, and no contest. "
                    "Set learner.message_rounds to 1."
                )
        return Plan(task, algo, settings, budget, selfplay)

    @cached_property
    def rehearsal(self) -> Task:
        """The task under the perturbations of training."""
        settings = self.train
        # A contest's rewards cancel out, so they cannot show whether a team copes.
        usual = settings.robust and self.selfplay is None
        widening = usual if settings.widening is None else settings.widening
        conditions = replace(self.task.conditions, widening=widening)
        if settings.robust:
            conditions = conditions.robust(self.task.scenario)
        return replace(self.task, conditions=conditions)

    @cached_property
    def practice(self) -> Contest:
        """The contest as it is played in training."""
        game = real = self.task.scenario
        if self.selfplay is not None and (changes := self.selfplay.practice):
            if paths_in(changes) or "kind" in changes:
                raise UserError("selfplay.practice cannot name a file or a kind. Put it in env.")
            tables = override(self.task.to_tables(), {"env": changes})
            try:
                game = Task.from_tables(tables, trust=True).scenario
                real.spec.check_fits(game.spec)
            except UserError as error:
                raise UserError(f"In selfplay.practice: {error}") from None
        if not isinstance(game, Contest):
            raise UserError("With selfplay.practice, the task is no contest. Change that table.")
        if not math.isclose(game.period, real.period) and (
            self.learner.history > 1 or self.learner.gru_size
        ):
            raise UserError(
                "An actor with memory must practise at the task's own control period. Give "
                "env.control_period and selfplay.practice.control_period the same value."
            )
        return game

    def to_tables(self) -> Tables:
        """A task file that repeats this run."""
        return {
            "format": TASK_FORMAT,
            "algo": self.algo,
            **self.task.to_tables(),
            "train": to_table(self.train),
            "learner": to_table(self.learner),
            **({} if self.selfplay is None else {"selfplay": to_table(self.selfplay)}),
        }

    def without_folders(self) -> Tables:
        """Its tables with only the names of files, which are the same on any machine."""
        tables = self.to_tables()
        tables["env"] = map_paths(tables["env"], lambda path: Path(path).name)
        if opponent := tables.get("selfplay", {}).get("opponent"):
            tables["selfplay"]["opponent"] = Path(opponent).name
        return tables


def _checked_tuning(tuned: Mapping[str, Any], section: str) -> Mapping[str, Mapping[str, Any]]:
    """A slip in another learner's table is reported now, not on the day that it is used."""
    for name, table in check(dict[str, dict[str, Any]], tuned, section).items():
        if name not in FAMILIES | ALGORITHMS and name not in algorithm_names():
            raise unknown_name(f"learner in [{section}]", name, [*FAMILIES, *algorithm_names()])
        parse((FAMILIES.get(name) or find_algorithm(name)).Settings, table, f"{section}.{name}")
    return tuned
