"""The commands that score teams. Their docstrings are the help text."""

import dataclasses
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

import marl_robots as mr
from marl_robots.cli.options import (
    Algo,
    AsJson,
    Command,
    OtherTask,
    Overrides,
    TeamName,
    Trust,
    WhichCheckpoint,
    optional,
)
from marl_robots.cli.results import (
    cross_play_lines,
    match_line,
    score_lines,
    stress_lines,
    tournament_lines,
)
from marl_robots.core.files import numbered


@dataclass(frozen=True)
class Eval(Command):
    """Score a team, with deterministic actions."""

    team: TeamName
    episodes: int = 32
    """How many to play."""
    seed: int = 0
    """Decides the episodes' starts."""
    opponent: Annotated[str | None, optional("TEAM")] = None
    """In a contest, where each plays both sides in turn. The default is random."""
    reference: bool = False
    """Play in the upstream environment: Gymnasium-Robotics' or dm_control's."""
    messages: Annotated[Literal["mute", "shuffle"] | None, optional("mute|shuffle")] = None
    """Take the team's messages away, or swap them with another episode's."""
    json: AsJson = False
    checkpoint: WhichCheckpoint = None
    task: OtherTask = None
    trust: Trust = False

    SECTIONS = ("env", "rewards", "perturbations")

    def execute(self, overrides: Overrides, began: float) -> None:
        options = self.options
        as_json = options.pop("json")
        from marl_robots.core.settings import to_table

        score = mr.evaluate(**options, **overrides)
        if as_json:
            print(json.dumps(to_table(score)))
            return
        print(*score_lines(score, self.opponent, self.reference), sep="\n")


@dataclass(frozen=True)
class Tournament(Command):
    """Play every team against every other, and rate them."""

    teams: Annotated[Positional[tuple[str, ...]], arg(metavar="TEAM TEAM...")]
    """Runs, snapshots such as RUN/pool/010.pt, bundles, shipped controllers, scripted or random."""
    matches: int = 100
    """For each pair, half of them on each side."""
    seed: int = 0
    """Decides the matches' starts."""
    picture: Annotated[Path | None, optional("FILE.png")] = None
    """Draw each team's results against each other one."""
    json: AsJson = False
    task: OtherTask = None
    trust: Trust = False

    SECTIONS = ("env",)

    def execute(self, overrides: Overrides, began: float) -> None:
        options = self.options
        as_json = options.pop("json")
        result = mr.tournament(**options, **overrides)
        if as_json:
            print(json.dumps(dataclasses.asdict(result)))
            return
        print(*tournament_lines(result), sep="\n")
        if self.picture is not None:
            print(f"Wrote {self.picture}.")


@dataclass(frozen=True)
class Exploit(Command):
    """Train a fresh opponent against a frozen team, to see how easily that is beaten."""

    team: TeamName
    algo: Algo = None
    steps: Annotated[int | None, optional("N")] = None
    """A budget of environment steps."""
    minutes: Annotated[float | None, optional("M")] = None
    """A budget of time for the training. The default is 5."""
    seed: Annotated[int | None, optional("S")] = None
    """The default is the team's own."""
    device: Annotated[str | None, optional("cpu|cuda")] = None
    """Where to train. The default is cpu."""
    matches: int = 200
    """How many the two play at the end."""
    out: Annotated[Path | None, optional("DIR")] = None
    """The fresh team's run folder. The default is a new one under runs/."""
    task: OtherTask = None
    trust: Trust = False

    SECTIONS = ("learner", "train")

    def execute(self, overrides: Overrides, began: float) -> None:
        run, score = mr.exploit(**self.options, **overrides, began=began)
        print(f"The fresh team is in {run.path}.\n{match_line(score, self.team)}")


@dataclass(frozen=True)
class Stress(Command):
    """Find where a team breaks. Options like --bounds.friction "[0.5, 1.2]" say what to expect."""

    teams: Annotated[Positional[tuple[str, ...]], arg(metavar="TEAM...")]
    """One, or several to show side by side."""
    out: Annotated[Path | None, optional("DIR")] = None
    """For report.html and report.json. The default is a new folder under reports/."""
    only: Annotated[tuple[str, ...], optional("NAME...")] = ()
    """The perturbations to try. The default is all that suit the task."""
    episodes: Annotated[int | None, optional("N")] = None
    """At each level. The default is 32 for a success rate, and 12 for a return."""
    seed: int = 0
    """Decides the episodes' starts."""
    threshold: Annotated[float | None, optional("SHARE")] = None
    """Exit with status 1 if one perturbation within its bounds leaves less of the score."""
    json: AsJson = False
    task: OtherTask = None
    trust: Trust = False

    SECTIONS = ("bounds",)

    def execute(self, overrides: Overrides, began: float) -> None:
        options = {name: value for name, value in self.options.items() if value is not None}
        as_json = options.pop("json")
        stem = Path(self.teams[0]).name if self.teams else ""
        out = options.setdefault(
            "out", next(p for p in numbered(Path("reports"), stem) if not p.exists())
        )
        report = mr.stress_test(**options, **overrides)
        print(*[json.dumps(report.to_dict())] if as_json else stress_lines(report, out), sep="\n")
        if self.threshold is not None and not report.passed:
            sys.exit(1)


@dataclass(frozen=True)
class CrossPlay(Command):
    """Score teams made of one team's first robots and another's last."""

    teams: Annotated[Positional[tuple[str, ...]], arg(metavar="TEAM TEAM...")]
    """Trained apart, on the same task."""
    episodes: int = 64
    """For each mixed team."""
    seed: int = 0
    """Decides the episodes' starts."""
    json: AsJson = False
    task: OtherTask = None
    trust: Trust = False

    def execute(self, overrides: Overrides, began: float) -> None:
        options = self.options
        as_json = options.pop("json")
        result = mr.cross_play(**options)
        print(
            *[json.dumps(dataclasses.asdict(result))] if as_json else cross_play_lines(result),
            sep="\n",
        )
