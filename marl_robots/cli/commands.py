"""One dataclass for each command. Their docstrings are the help text.

Nothing heavy is imported until a command runs, so that `--help` is quick.
"""

import dataclasses
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from tyro.conf import Positional, UseAppendAction, arg

import marl_robots as mr
from marl_robots.cli.describe import info_lines, list_lines
from marl_robots.cli.results import cross_play_lines, match_line, stress_lines, tournament_lines
from marl_robots.core.files import numbered

if TYPE_CHECKING:
    from marl_robots.training.run_folder import Run

Overrides = Mapping[str, Any]
TaskName = Annotated[Positional[str], arg(metavar="TASK", help="A shipped name, or a TOML file.")]
TeamName = Annotated[
    Positional[str],
    arg(metavar="TEAM", help="A run folder, a bundle, a shipped controller, scripted or random."),
]
RunPath = Annotated[Positional[Path], arg(metavar="RUN", help="A folder that `train` made.")]
Algo = Annotated[
    str | None,
    arg(
        metavar="NAME",
        help="ippo, mappo, happo, coma, iddpg, maddpg, matd3, m3ddpg, masac, hasac, facmac, comix, "
        "covdn, or one that you have installed.",
        help_behavior_hint="(default: the task's)",
    ),
]
WhichCheckpoint = Annotated[
    Literal["best", "latest"] | None,
    arg(metavar="best|latest", help="Which of a run's.", help_behavior_hint="(default: best)"),
]
OtherTask = Annotated[
    str | None,
    arg(metavar="TASK", help="Play on another task with the same agents.", help_behavior_hint=""),
]
AsJson = Annotated[bool, arg(help="Print one JSON object.")]
Trust = Annotated[bool, arg(help="Run the Python files that are stored with the team.")]


def optional(metavar: str) -> Any:
    return arg(metavar=metavar, help_behavior_hint="")


@dataclass(frozen=True)
class Command:
    SECTIONS: ClassVar[tuple[str, ...]] = ()
    """The tables that options such as --env.agent_obsk may change."""

    def execute(self, overrides: Overrides, began: float) -> None:
        raise NotImplementedError

    @property
    def options(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


@dataclass(frozen=True)
class List(Command):
    """List the shipped tasks and teams."""

    def execute(self, overrides: Overrides, began: float) -> None:
        print(*list_lines(), sep="\n")


@dataclass(frozen=True)
class Info(Command):
    """Show what each agent of a task sees and drives, and all of its settings."""

    task: TaskName
    algo: Algo = None

    SECTIONS = ("env", "rewards", "perturbations", "learner", "selfplay", "train")

    def execute(self, overrides: Overrides, began: float) -> None:
        from marl_robots.tasks.task import task_tables
        from marl_robots.training.plan import Plan

        changes = {**overrides, **({"algo": self.algo} if self.algo else {})}
        print(*info_lines(Plan.from_tables(task_tables(self.task, changes), self.task)), sep="\n")


@dataclass(frozen=True)
class Train(Command):
    """Train a team. Options like --learner.gamma 0.99 change any setting that `info` shows."""

    task: TaskName
    algo: Algo = None
    steps: Annotated[int | None, optional("N")] = None
    """A budget of environment steps. The result repeats exactly."""
    minutes: Annotated[float | None, optional("M")] = None
    """A budget of wall-clock time for the whole command. The default is the task's."""
    seed: Annotated[int | None, optional("S")] = None
    """The default is the task's, or 0."""
    device: Annotated[str | None, optional("cpu|cuda")] = None
    """Where to simulate and learn. The default is the task's, or cpu."""
    out: Annotated[Path | None, optional("DIR")] = None
    """The run folder. The default is a new one under runs/."""
    robust: bool = False
    """Train under the usual perturbations, with an actor that has memory."""
    start_from: Annotated[str | None, arg(name="from", metavar="TEAM", help_behavior_hint="")] = (
        None
    )
    """Fine-tune this team, rather than start afresh."""

    SECTIONS = Info.SECTIONS

    def execute(self, overrides: Overrides, began: float) -> None:
        _report(mr.train(**self.options, **overrides, began=began))


@dataclass(frozen=True)
class Resume(Command):
    """Go on with a run from its latest checkpoint."""

    run: RunPath
    steps: Annotated[int | None, optional("N")] = None
    """A new total, with the steps already taken."""
    minutes: Annotated[float | None, optional("M")] = None
    """A new total, with the time already taken."""
    device: Annotated[str | None, optional("cpu|cuda")] = None
    """The default is the run's own, if this machine has it."""
    trust: Trust = False

    def execute(self, overrides: Overrides, began: float) -> None:
        _report(mr.resume(**self.options, began=began))


def _report(run: "Run") -> None:
    summary = run.summary
    rate = summary.get("best_success_rate")
    success = "" if rate is None else f", with {rate:.0%} success"
    result = f"best return {summary['best_return']:,.1f}{success}"
    if summary.get("win_rate") is not None:
        opponent = "its opponent" if "opponent" in run.read_settings()["selfplay"] else "random"
        result = f"winning {summary['win_rate']:.0%} against {opponent}"
    print(
        f"Finished: {summary['env_steps']:,} steps in {summary['train_seconds']:.0f} s, "
        f"{result}. The run is in {run.path}."
    )
    if summary["diverged"]:
        print(f"The simulation blew up {summary['diverged']:,} times; those steps were left out.")
    print(f"Score it:  {run.command('eval')}\nWatch it:  {run.command('play')}")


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
        where = " in the upstream environment" if self.reference else ""
        if score.win_rate is not None:
            print(match_line(score, self.opponent or "random"))
        print(
            f"Return {score.return_mean:,.1f} +/- {score.return_stderr:,.1f} (standard error) over "
            f"{score.episodes} episodes{where}.\nFrom {min(score.returns):,.1f} to "
            f"{max(score.returns):,.1f}; the mean length is {score.length_mean:,.0f} steps."
        )
        if score.success_rate is not None:
            print(f"It succeeded in {score.success_rate:.1%} of them.")
        if score.diverged:
            print(f"The simulation blew up in {score.diverged} of them, which cut them short.")


@dataclass(frozen=True)
class Play(Command):
    """Watch a team in MuJoCo's viewer, or record it. Each agent's limbs have their own colour."""

    team: TeamName
    video: Annotated[Path | None, optional("FILE")] = None
    """Write an .mp4 or a .gif. This needs no display."""
    opponent: Annotated[str | None, optional("TEAM")] = None
    """In a contest, it plays the second side. By default the team plays both."""
    seconds: Annotated[float | None, optional("S")] = None
    """How long to play. A video has 10 by default; the viewer runs until it is closed."""
    width: int = 640
    """The video's width in pixels."""
    seed: int = 0
    """Decides the episodes' starts."""
    checkpoint: WhichCheckpoint = None
    task: OtherTask = None
    trust: Trust = False

    SECTIONS = ("env", "perturbations")

    def execute(self, overrides: Overrides, began: float) -> None:
        mr.play(**self.options, **overrides)
        if self.video is not None:
            print(f"Wrote {self.video}.")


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


@dataclass(frozen=True)
class Export(Command):
    """Write one ONNX controller for each agent, checked against the trained team."""

    run: RunPath
    out: Annotated[Path, arg(metavar="DIR")]
    """The bundle's folder."""
    checkpoint: WhichCheckpoint = None

    def execute(self, overrides: Overrides, began: float) -> None:
        print("Exported and verified:", *mr.export_team(**self.options), sep="\n  ")


@dataclass(frozen=True)
class CheckRobot(Command):
    """Report on a robot's model. Options like --robot.keyframe stand change its other settings."""

    model: Annotated[Positional[str], arg(metavar="FILE", help="A URDF, xacro, MJCF or .mjz file.")]
    base: Literal["auto", "fixed", "floating"] = "auto"
    """Whether the robot is bolted down."""
    drive: Literal["model", "torque", "position", "velocity", "twist"] = "model"
    """The file's own actuators, or new ones."""
    package: Annotated[UseAppendAction[tuple[str, ...]], optional("NAME=FOLDER")] = ()
    """Where a ROS package is. Repeat it for each."""
    repair_inertia: bool = False
    """Repair impossible inertias, rather than refuse them."""
    json: AsJson = False
    picture: Annotated[Path | None, optional("FILE.png")] = None
    """Draw the robot, and its collision shapes. This needs no display."""

    SECTIONS = ("robot",)

    def execute(self, overrides: Overrides, began: float) -> None:
        from marl_robots.cli.check_robot import package_folders, print_check

        table = self.options
        as_json, picture = table.pop("json"), table.pop("picture")
        table["packages"] = package_folders(table.pop("package"))
        print_check(table | overrides.get("robot", {}), as_json, picture)


COMMANDS: dict[str, type[Command]] = {
    **{kind.__name__.lower(): kind for kind in (List, Info, Train, Resume, Eval, Play)},
    **{kind.__name__.lower(): kind for kind in (Tournament, Exploit, Stress, Export)},
    "cross-play": CrossPlay,
    "check-robot": CheckRobot,
}
