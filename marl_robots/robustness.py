"""The Python calls that test how a team would fare outside its training."""

import dataclasses
import functools
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.files import require_unused, write_atomically
from marl_robots.core.settings import Count, Fraction, Seed, check
from marl_robots.core.shipped import BASELINES
from marl_robots.core.step import Policy
from marl_robots.evaluation.cross_play import CrossPlay, Mixed
from marl_robots.evaluation.episodes import score
from marl_robots.evaluation.matches import versus
from marl_robots.evaluation.policies import RandomPolicy
from marl_robots.lineup import line_up
from marl_robots.perturbations.catalogue import KINDS, Range, plausible_bounds
from marl_robots.perturbations.conditions import WHOLE_BATCH, Conditions, parse_ranges
from marl_robots.perturbations.rig import Rig
from marl_robots.stress.examiner import Examiner, Subject
from marl_robots.stress.findings import Report
from marl_robots.stress.page import page
from marl_robots.tasks.task import Task
from marl_robots.teams import Team, TeamSource, load_team, settings_file

Table = Mapping[str, Any] | None
MAX_TEAMS = 6
# A success says less than a return, and its episodes are shorter.
EPISODES = {"return": 12, "success rate": 32, "win rate": 16}


def stress_test(
    teams: TeamSource | Sequence[TeamSource],
    out: str | Path | None = None,
    *,
    only: Sequence[str] = (),
    bounds: Table = None,
    episodes: int | None = None,
    seed: int = 0,
    threshold: float = 0.8,
    task: str | Path | None = None,
    trust: bool = False,
    progress: bool = True,
) -> Report:
    """Find where each team breaks. With `out`, write report.html and report.json in that folder.

    `only` names the perturbations to try, and `bounds` gives [low, high] for any of them.
    """
    names = _names(teams, least=1)
    episodes = check(Annotated[Count, Field(ge=2, le=2000)] | None, episodes, "episodes")
    seed, threshold = check(Seed, seed, "seed"), check(Fraction, threshold, "threshold")
    if (folder := None if out is None else Path(out).expanduser()) is not None:
        require_unused(folder, "Choose another --out.")
    played, policies = line_up(names, None, task, {}, trust)
    limits = _bounds(played, only, parse_ranges(bounds or {}, "bounds"))
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    simulator = [name for name in WHOLE_BATCH if name in only or not only]
    say = functools.partial(print, file=sys.stderr) if progress else lambda text: None
    examiner = Examiner(played, limits, simulator, EPISODES["return"], seed, threshold, say)
    examiner = dataclasses.replace(examiner, episodes=episodes or EPISODES[examiner.measure])
    findings = []
    for name, policy in zip(names, policies, strict=True):
        trained = {} if name in BASELINES else load_team(name).perturbations
        command = ["marl-robots", "play", *_replayed(name, names, task, trust)]
        if played.scenario.spec.sides:
            policy, command = _against_random(policy), [*command, "--opponent=random"]
        findings.append(examiner.examine(Subject(name, policy, trained, command)))
    measured = (examiner.measure, examiner.floor, examiner.episodes)
    report = Report(played.name, *measured, seed, threshold, limits, findings)
    if folder is not None:
        write_atomically(folder / "report.json", json.dumps(report.to_dict(), indent=1).encode())
        write_atomically(folder / "report.html", page(report).encode(errors="replace"))
    return report


def _against_random(policy: Policy) -> Policy:
    return versus(policy, RandomPolicy(policy.spec))


def _replayed(name: str, names: Sequence[str], task: str | Path | None, trust: bool) -> list[str]:
    """The arguments with which `play` finds the team, and the task that it was tested on."""
    first = next((each for each in names if each not in BASELINES), name)
    if task is None and name != first:
        task = settings_file(first)
    team = f"./{name}" if name.startswith("-") else name
    return [team, *[f"--task={task}"] * (task is not None), *["--trust"] * trust]


def _bounds(task: Task, only: Sequence[str], given: Mapping[str, Range]) -> dict[str, Range]:
    """The user's, or else the task's own ranges, or else the plausible ones."""
    if isinstance(only, str):
        raise UserError(f"Give the perturbations to try as a list, such as [{only!r}].")
    for name in only:
        if name not in (*KINDS, *WHOLE_BATCH):
            raise unknown_name("perturbation", name, (*KINDS, *WHOLE_BATCH))
    asked = {name: (0.0, 0.0) for name in (*only, *given) if name in KINDS}
    Conditions(asked).check_suits(task.scenario)
    found = plausible_bounds(Rig(task.scenario))
    usual = {name: KINDS[name].nominal for name in found}
    for name, (low, high) in task.conditions.ranges.items():
        usual[name] = usual[name] if low < high else low
        found[name] = (low, high) if low < high else KINDS[name].about(low, found[name])
    for name, (low, high) in given.items():
        found[name] = (low, high) if low < high else (min(low, usual[name]), max(low, usual[name]))
    return {name: each for name, each in found.items() if name in (*only, *given) or not only}


def cross_play(
    teams: Sequence[TeamSource],
    episodes: int = 64,
    seed: int = 0,
    *,
    task: str | Path | None = None,
    trust: bool = False,
) -> CrossPlay:
    """Score each team's first half of the agents together with each team's second half."""
    names = _names(teams, least=2)
    episodes, seed = check(Count, episodes, "episodes"), check(Seed, seed, "seed")
    played, policies = line_up(names, None, task, {}, trust)
    spec = played.scenario.spec
    if spec.sides or len(spec.agents) < 2:
        raise UserError(
            "Cross-play needs several agents on one side. For a contest, use tournament."
        )
    first = spec.agent_names[: len(spec.agents) // 2]
    scores = [
        [score(Mixed(a, b, first), played.batched, episodes, seed) for b in policies]
        for a in policies
    ]
    return CrossPlay(names, first, scores)


def _names(teams: TeamSource | Sequence[TeamSource], least: int) -> list[str]:
    if isinstance(teams, Team):
        raise UserError("Give the team's folder or name, which the report needs.")
    names = [
        os.fspath(each) for each in ([teams] if isinstance(teams, str | os.PathLike) else teams)
    ]
    if not least <= len(names) <= MAX_TEAMS:
        raise UserError(f"Give from {least} to {MAX_TEAMS} teams, not {len(names)}.")
    return names
