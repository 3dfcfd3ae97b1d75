"""Starting and resuming runs: the folder, the lock, the threads and Ctrl-C."""

import dataclasses
import errno
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from marl_robots.core.devices import obstacle
from marl_robots.core.errors import UserError
from marl_robots.core.files import write_atomically
from marl_robots.core.machine import usable_cores
from marl_robots.core.step import Policy
from marl_robots.core.threads import torch_threads
from marl_robots.scenarios.base import SCENE, Scenario
from marl_robots.tasks.files import override
from marl_robots.tasks.task import TaskSource
from marl_robots.training.driver import Driver
from marl_robots.training.plan import Plan
from marl_robots.training.progress import progress_bar
from marl_robots.training.run_folder import OPPONENT, Run, versions

# The networks are small: beyond this, more threads only wait for each other.
MAX_TORCH_THREADS = 8


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised once the run is saved."""

    def __init__(self, run: Run) -> None:
        super().__init__(f"Stopped and saved. Go on with: {run.command('resume')}")


class Rival(NamedTuple):
    """The team that `selfplay.opponent` names."""

    policy: Policy
    keep: Callable[[Path], None]
    """Copies it into a new folder."""


def start_run(
    plan: Plan,
    out: Path | None,
    began: float,
    progress: bool,
    rival: Rival | None,
    teacher: Policy | None = None,
) -> Run:
    if progress and isinstance(plan.task.source, Scenario):
        for note in plan.task.source.notes().get(SCENE, ()):
            print(note, file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        # A run trains on its own copies of a user's files, so that it outlives edits and moves.
        plan = dataclasses.replace(plan, task=plan.task.archived(Path(scratch)))
        # Before the folder is made, so that a mistake in the settings leaves nothing behind.
        with closing(Driver(plan, began, rival and rival.policy)) as driver:
            if teacher is not None:
                driver.start_from(teacher)
            run = Run.create(out, f"{plan.task.name}-{plan.algo}")
            with run.locked(), _disk_errors_explained(run):
                for file in Path(scratch).iterdir():
                    write_atomically(run.path / file.name, file.read_bytes())
                if rival is not None:
                    rival.keep(run.path / OPPONENT)
                run.write_settings(plan.to_tables())
                run.write_json("versions.json", versions())
                _drive(driver, run, progress)
    return run


def resume_run(
    run: Run,
    changes: Mapping[str, Any],
    task: TaskSource | None,
    trust: bool,
    began: float,
    progress: bool,
    find_rival: Callable[[Plan], Rival | None],
) -> Run:
    """`changes` may give a new total of steps or minutes, and another device."""
    with run.locked(), _disk_errors_explained(run):
        tables = run.read_settings()
        if "device" in changes:
            tables["train"].pop("backend", None)
        plan = Plan.from_tables(override(tables, {"train": changes}), task, trust)
        here = plan if "device" in changes else _within_reach(plan)
        rival = find_rival(plan)
        with closing(Driver(here, began, rival and rival.policy)) as driver:
            # A process killed in its first moments leaves settings, and nothing else to lose.
            if any(run.path.glob("checkpoints/*.pt")) or (run.path / "summary.json").exists():
                driver.restore(run)
            if changes:
                run.write_settings(plan.to_tables())
            _drive(driver, run, progress)
    return run


def _within_reach(plan: Plan) -> Plan:
    if obstacle(plan.train.device, plan.train.backend) is None:
        return plan
    print("This machine has no GPU back end, so the run goes on on the CPU.", file=sys.stderr)
    train = dataclasses.replace(plan.train, device="cpu", backend=None)
    return dataclasses.replace(plan, train=train)


def _drive(driver: Driver, run: Run, progress: bool) -> None:
    plan = driver.plan
    title = f"{plan.task.name} {plan.algo}"
    bar = progress_bar(title) if progress else nullcontext(lambda share, row: None)
    threads = min(plan.train.threads or usable_cores(), MAX_TORCH_THREADS)
    with torch_threads(threads), deferred_interrupt() as interrupted, bar as report:
        driver.train(run, report, interrupted)
    if not driver.standing.finished:
        raise Interrupted(run)


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM only sets a flag. A second one acts at once."""
    asked = threading.Event()
    on_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)} if on_main else {}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def note(*_: object) -> None:
        asked.set()
        restore()

    for number in before:
        signal.signal(number, note)
    try:
        yield asked.is_set
    finally:
        restore()


@contextmanager
def _disk_errors_explained(run: Run) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise UserError(
            f"Cannot write to {run.path}: {error.strerror}. Earlier checkpoints are intact. "
            f"Make room, then go on with: {run.command('resume')}"
        ) from None
