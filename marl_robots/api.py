"""The Python calls. The command line is a thin layer over these."""

import functools
import os
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from marl_robots.core.errors import UserError
from marl_robots.core.files import optional_path
from marl_robots.core.settings import Count, Positive, Seed, Whole, check
from marl_robots.core.shipped import BASELINES
from marl_robots.envs.batched import BatchedEnv
from marl_robots.envs.simulation import Engine
from marl_robots.envs.to_pettingzoo import ScenarioParallelEnv
from marl_robots.evaluation.episodes import Score
from marl_robots.evaluation.matches import check_matches, play_matches, versus
from marl_robots.evaluation.policies import Garbled
from marl_robots.evaluation.tournament import Tournament
from marl_robots.lineup import (
    Entrant,
    Judge,
    exploiter_tables,
    given,
    line_up,
    policy_of,
    require_contest,
    rival_of,
)
from marl_robots.tasks.files import override
from marl_robots.tasks.task import Task, TaskSource, task_tables
from marl_robots.teams import TeamSource
from marl_robots.training.launch import resume_run, start_run
from marl_robots.training.plan import Plan
from marl_robots.training.run_folder import OPPONENT, Checkpoint, Run

Table = Mapping[str, Any] | None
VIDEO_SECONDS = 10.0
EXPLOIT_MINUTES = 5.0
MAX_ENTRANTS = 64


def make(
    task: str | Path,
    num_envs: int = 512,
    seed: int = 0,
    device: str = "cpu",
    *,
    backend: str | None = None,
    threads: int | None = None,
    rewards: Table = None,
    perturbations: Table = None,
    **env: Any,
) -> BatchedEnv:
    """Many worlds of a task, as torch tensors. Other keywords change its `[env]` table."""
    loaded = Task.load(task, given(env=env, rewards=rewards, perturbations=perturbations))
    return BatchedEnv(
        loaded.scenario,
        loaded.rewards,
        check(Count, num_envs, "num_envs"),
        check(Seed, seed, "seed"),
        Engine(device, backend, check(Count | None, threads, "threads")),
        loaded.conditions,
    )


def parallel_env(
    task: str | Path,
    *,
    render_mode: str | None = None,
    backend: str | None = None,
    rewards: Table = None,
    perturbations: Table = None,
    **env: Any,
) -> ScenarioParallelEnv:
    """One world of a task, as a PettingZoo ParallelEnv. Other keywords change its `[env]` table."""
    loaded = Task.load(task, given(env=env, rewards=rewards, perturbations=perturbations))
    return ScenarioParallelEnv(
        loaded.scenario, loaded.rewards, loaded.conditions, render_mode, backend
    )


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
    selfplay: Table = None,
    perturbations: Table = None,
    robust: bool = False,
    start_from: Entrant | None = None,
    train: Table = None,
    wandb: str | None = None,
    progress: bool = True,
    began: float | None = None,
) -> Run:
    """Train a team on a task, or on a function that makes a PettingZoo ParallelEnv.

    `env`, `rewards`, `learner`, `selfplay`, `perturbations` and `train` change those tables of the
    task file. `robust` adds the usual perturbations, and `start_from` is a team to fine-tune.
    `minutes` count from `began`, a `time.monotonic()`, which by default is now.
    Ctrl-C saves the run, and then raises `KeyboardInterrupt`.
    """
    began = time.monotonic() if began is None else began
    train = {**(train or {}), **given(steps=steps, minutes=minutes, seed=seed, device=device)}
    train |= {"robust": True} if robust else {}
    changes = given(algo=algo, env=env, rewards=rewards, learner=learner, train=train)
    tables = task_tables(task, changes | given(selfplay=selfplay, perturbations=perturbations))
    plan = Plan.from_tables(tables, task, fine_tuning=start_from is not None)
    teacher = None if start_from is None else policy_of(start_from, plan.task)
    return start_run(plan, optional_path(out), began, progress, rival_of(plan), teacher, wandb)


def exploit(
    team: TeamSource,
    algo: str | None = None,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    learner: Table = None,
    train: Table = None,
    matches: int = 200,
    out: str | Path | None = None,
    task: str | Path | None = None,
    trust: bool = False,
    progress: bool = True,
    began: float | None = None,
) -> tuple[Run, Score]:
    """Train a fresh team against a frozen one, and score it against that one.

    It trains with the frozen team's own settings, or those of `task`.
    """
    began = time.monotonic() if began is None else began
    check_matches(check(Count, matches, "matches"))
    budget = {"minutes": EXPLOIT_MINUTES} if steps is None else {}
    budget |= given(steps=steps, minutes=minutes, seed=seed, device=device)
    changes = given(algo=algo, learner=learner, train={**(train or {}), **budget})
    tables = override(exploiter_tables(team, task, algo), changes)
    require_contest(Task.from_tables(tables, task, trust), "exploit")
    plan = Plan.from_tables(tables, task, trust)
    run = start_run(plan, optional_path(out), began, progress, rival_of(plan))
    frozen = team if team in BASELINES else run.path / OPPONENT
    return run, evaluate(run, matches, plan.train.seed, opponent=frozen, trust=trust or bool(task))


def resume(
    run: TeamSource,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    device: str | None = None,
    task: TaskSource | None = None,
    trust: bool = False,
    wandb: str | None = None,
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
    changes = given(steps=steps, minutes=minutes, device=device)
    opened = Run.open(Path(run).expanduser())
    find_rival = functools.partial(rival_of, kept=opened.path / OPPONENT)
    return resume_run(opened, changes, task, trust, began, progress, find_rival, wandb)


def evaluate(
    team: Entrant,
    episodes: int = 32,
    seed: int = 0,
    *,
    opponent: Entrant | None = None,
    reference: bool = False,
    messages: Literal["mute", "shuffle"] | None = None,
    checkpoint: Checkpoint | None = None,
    task: TaskSource | None = None,
    trust: bool = False,
    env: Table = None,
    rewards: Table = None,
    perturbations: Table = None,
) -> Score:
    """Score a team with deterministic actions, on its own task unless `task` names another.

    The team may be `scripted` or `random`, given a `task`. `trust` lets a stored task run its
    Python files. With `reference`, the episodes are played in the upstream environment.
    In a contest, it plays each side in half of them, against `opponent`: by default, `random`.
    `messages` takes the team's away, or swaps them with another episode's.
    """
    episodes, seed = check(Count, episodes, "episodes"), check(Seed, seed, "seed")
    changes = given(env=env, rewards=rewards, perturbations=perturbations)
    judge = Judge(team, opponent, reference, checkpoint, task, changes, trust)
    return judge.score(
        episodes, seed, None if messages is None else Garbled(judge.policy, messages)
    )


def tournament(
    teams: Sequence[TeamSource],
    matches: int = 100,
    seed: int = 0,
    *,
    picture: str | Path | None = None,
    task: str | Path | None = None,
    trust: bool = False,
    env: Table = None,
) -> Tournament:
    """Play `matches` between every two teams, on the task of the first that has one."""
    if isinstance(teams, str | os.PathLike) or not 2 <= len(teams) <= MAX_ENTRANTS:
        raise UserError(f"A tournament takes from 2 to {MAX_ENTRANTS} teams. Give that many.")
    if (drawn := optional_path(picture)) is not None and drawn.suffix.lower() != ".png":
        raise UserError(f"Cannot write {picture}. End the name with .png.")
    matches, seed = check(Count, matches, "matches"), check(Seed, seed, "seed")
    played, policies = line_up(teams, None, task, given(env=env), trust)
    require_contest(played, "a tournament")
    result = Tournament.hold(
        [os.fspath(team) for team in teams],
        lambda i, j: play_matches(policies[i], policies[j], played.batched, matches, seed),
    )
    if drawn is not None:
        result.draw(drawn)
    return result


def play(
    team: Entrant,
    video: str | Path | None = None,
    *,
    opponent: Entrant | None = None,
    seconds: float | None = None,
    seed: int = 0,
    width: int = 640,
    checkpoint: Checkpoint | None = None,
    task: TaskSource | None = None,
    trust: bool = False,
    env: Table = None,
    rewards: Table = None,
    perturbations: Table = None,
) -> None:
    """Show a team in MuJoCo's viewer, or write an .mp4 or .gif `video`.

    In a contest it plays both sides, or the first against `opponent`.
    """
    from marl_robots.evaluation.playback import record, show

    teams = [team] if opponent is None else [team, opponent]
    changes = given(env=env, rewards=rewards, perturbations=perturbations)
    played, policies = line_up(teams, checkpoint, task, changes, trust)
    policy = policies[0] if opponent is None else versus(*policies)
    seconds = check(Positive | None, seconds, "seconds")
    width = check(Annotated[Whole, Field(ge=128, le=3840)], width, "width")
    world = BatchedEnv(
        played.scenario, played.rewards, 1, check(Seed, seed, "seed"), Engine(), played.conditions
    )
    if video is None:
        show(policy, world, seconds)
    else:
        record(policy, world, Path(video).expanduser(), seconds or VIDEO_SECONDS, width)
