"""The commands that make and show teams, and the table of all. Their docstrings are the help text.

Nothing heavy is imported until a command runs, so that `--help` is quick.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import Positional, UseAppendAction, arg

import marl_robots as mr
from marl_robots.cli.comparing import Compare
from marl_robots.cli.deploying import Deploy, Diagnose, Export, Rehearse, Simulate
from marl_robots.cli.describe import info_lines, list_lines
from marl_robots.cli.judging import CrossPlay, Eval, Exploit, Stress, Tournament
from marl_robots.cli.options import (
    Algo,
    AsJson,
    Command,
    OtherTask,
    Overrides,
    RunPath,
    TaskName,
    TeamName,
    Trust,
    Wandb,
    WhichCheckpoint,
    optional,
)
from marl_robots.cli.sweeping import Sweep

if TYPE_CHECKING:
    from marl_robots.training.run_folder import Run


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
    wandb: Wandb = None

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
    wandb: Wandb = None

    def execute(self, overrides: Overrides, began: float) -> None:
        _report(mr.resume(**self.options, began=began))


def _report(run: "Run") -> None:
    from marl_robots.core import ranks

    if ranks.rank() > 0:
        return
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
    **{kind.__name__.lower(): kind for kind in (Tournament, Exploit, Stress, Sweep, Compare)},
    **{kind.__name__.lower(): kind for kind in (Export, Rehearse, Deploy, Simulate, Diagnose)},
    "cross-play": CrossPlay,
    "check-robot": CheckRobot,
}
