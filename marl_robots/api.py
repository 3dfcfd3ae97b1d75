"""The Python calls. The command line is a thin layer over these."""

import functools
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Count, Positive, Seed, Whole, check
from marl_robots.core.step import Policy
from marl_robots.envs.batched import BatchedEnv
from marl_robots.envs.simulation import Engine
from marl_robots.envs.to_pettingzoo import ScenarioParallelEnv
from marl_robots.evaluation.episodes import Score, score
from marl_robots.evaluation.policies import RandomPolicy
from marl_robots.evaluation.reference import reference_worlds
from marl_robots.scenarios.base import Scenario
from marl_robots.tasks.files import override
from marl_robots.tasks.task import Task, TaskSource, task_tables
from marl_robots.training.launch import resume_run, start_run
from marl_robots.training.plan import Plan
from marl_robots.training.run_folder import Checkpoint, Run

if TYPE_CHECKING:
    from marl_robots.teams import Team, TeamSource

Table = Mapping[str, Any] | None
VIDEO_SECONDS = 10.0
BASELINES = ("scripted", "random")


def make(
    task: str | Path,
    num_envs: int = 512,
    seed: int = 0,
    device: str = "cpu",
    *,
    backend: str | None = None,
    threads: int | None = None,
    rewards: Table = None,
    **env: Any,
) -> BatchedEnv:
    """Many worlds of a task, as torch tensors. Other keywords change its `[env]` table."""
    loaded = Task.load(task, _given(env=env, rewards=rewards))
    return BatchedEnv(
        loaded.scenario,
        loaded.rewards,
        check(Count, num_envs, "num_envs"),
        check(Seed, seed, "seed"),
        Engine(device, backend, check(Count | None, threads, "threads")),
    )


def parallel_env(
    task: str | Path,
    *,
    render_mode: str | None = None,
    backend: str | None = None,
    rewards: Table = None,
    **env: Any,
) -> ScenarioParallelEnv:
    """One world of a task, as a PettingZoo ParallelEnv. Other keywords change its `[env]` table."""
    loaded = Task.load(task, _given(env=env, rewards=rewards))
    return ScenarioParallelEnv(loaded.scenario, loaded.rewards, render_mode, backend)


def train(
    task: TaskSource,
    algo: str | None = None,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    out: str | Path | None = None,
    env: Table = None,
    rewards: Table = None,
    learner: Table = None,
    train: Table = None,
    progress: bool = True,
    began: float | None = None,
) -> Run:
    """Train a team on a task, or on a function that makes a PettingZoo ParallelEnv.

    `env`, `rewards`, `learner` and `train` change the task file's tables of those names.
    `minutes` count from `began`, a `time.monotonic()`, which by default is now.
    Ctrl-C saves the run, and then raises `KeyboardInterrupt`.
    """
    began = time.monotonic() if began is None else began
    train = {**(train or {}), **_given(steps=steps, minutes=minutes, seed=seed, device=device)}
    changes = _given(algo=algo, env=env, rewards=rewards, learner=learner, train=train)
    plan = Plan.from_tables(task_tables(task, changes), task)
    return start_run(plan, None if out is None else Path(out).expanduser(), began, progress)


def resume(
    run: "TeamSource",
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str | None = None,
    task: TaskSource | None = None,
    trust: bool = False,
    progress: bool = True,
    began: float | None = None,
) -> Run:
    """Go on from a run's latest checkpoint. `steps` or `minutes` sets a new total budget.

    It stays on its own `device`, or on a machine that lacks that one goes on on the CPU.
    A run on a ParallelEnv needs that factory again, as `task`.
    """
    began = time.monotonic() if began is None else began
    if task is not None and not callable(task):
        raise UserError(
            "A run goes on with its own task. Pass task= only for a ParallelEnv factory."
        )
    changes = _given(steps=steps, minutes=minutes, device=device)
    return resume_run(Run.open(Path(run).expanduser()), changes, task, trust, began, progress)


def evaluate(
    team: "TeamSource | Team",
    episodes: int = 32,
    seed: int = 0,
    *,
    reference: bool = False,
    checkpoint: Checkpoint | None = None,
    task: TaskSource | None = None,
    trust: bool = False,
    env: Table = None,
    rewards: Table = None,
) -> Score:
    """Score a team with deterministic actions, on its own task unless `task` names another.

    The team may be `scripted` or `random`, given a `task`. `trust` lets a stored task run its
    Python files. With `reference`, the episodes are played in Gymnasium-Robotics' own environment.
    """
    if reference and rewards:
        raise UserError("The reference has upstream's rewards. Leave out one of the two options.")
    policy, played = _team_and_task(team, checkpoint, task, _given(env=env, rewards=rewards), trust)
    make_env = functools.partial(reference_worlds, played.scenario) if reference else played.batched
    return score(policy, make_env, check(Count, episodes, "episodes"), check(Seed, seed, "seed"))


def play(
    team: "TeamSource | Team",
    video: str | Path | None = None,
    *,
    seconds: float | None = None,
    seed: int = 0,
    width: int = 640,
    checkpoint: Checkpoint | None = None,
    task: TaskSource | None = None,
    trust: bool = False,
    env: Table = None,
    rewards: Table = None,
) -> None:
    """Show a team in MuJoCo's viewer, or write an .mp4 or .gif `video`."""
    from marl_robots.evaluation.playback import record, show

    policy, played = _team_and_task(team, checkpoint, task, _given(env=env, rewards=rewards), trust)
    seconds = check(Positive | None, seconds, "seconds")
    width = check(Annotated[Whole, Field(ge=128, le=3840)], width, "width")
    world = BatchedEnv(played.scenario, played.rewards, 1, check(Seed, seed, "seed"), Engine())
    if video is None:
        show(policy, world, seconds)
    else:
        record(policy, world, Path(video).expanduser(), seconds or VIDEO_SECONDS, width)


def export_team(
    run: "TeamSource", out: str | Path, *, checkpoint: Checkpoint | None = None
) -> list[Path]:
    """Write a bundle with one verified ONNX controller per agent, and return those files."""
    from marl_robots.export.bundle import export_run

    return export_run(Run.open(Path(run).expanduser()), Path(out).expanduser(), checkpoint)


def _team_and_task(
    team: "TeamSource | Team",
    checkpoint: Checkpoint | None,
    task: TaskSource | None,
    changes: Mapping[str, Any],
    trust: bool,
) -> tuple[Policy, Task]:
    from marl_robots.teams import Team, load_team

    if team in BASELINES:
        if task is None:
            raise UserError(f"Say which task the {team} baseline is to play, with --task.")
        played = Task.load(task, changes)
        scenario = played.scenario
        return scenario.script() if team == "scripted" else RandomPolicy(scenario.spec), played
    loaded = team if isinstance(team, Team) else load_team(team, checkpoint)
    if task is None:
        played = Task.from_tables(override(loaded.tables, changes), trust=trust)
    else:
        played = Task.load(task, changes)
    if isinstance(played.source, Scenario):
        loaded = loaded.resized(played.source.spec)
    return loaded.policy, played


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
