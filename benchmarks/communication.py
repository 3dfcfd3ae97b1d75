"""What talking teams achieve, what they keep without messages, and what talk costs in speed.

Use a quiet machine. A folder that already holds a case's run is scored without training it again.
"""

import argparse
import csv
import json
import statistics
import tempfile
import time
from pathlib import Path

import tomli_w
from learning import cli

from marl_robots.tasks.task import task_tables

METHODS = ("commnet", "dial", "rial")
LOSS = ("--perturbations.radio_loss", 0.3)
CASES = {method: ("speaker-listener", "--learner.messages", method) for method in METHODS} | {
    "silent": ("speaker-listener", "--perturbations.radio_loss", 1),
    "lossy": ("speaker-listener", *LOSS),
    "guided": ("transport-guided",),
    "guided-lossy": ("transport-guided", *LOSS),
    "deception": ("deception",),
}
CLEAR = ("--perturbations.radio_loss", 0)
TESTS = (CLEAR, (*CLEAR, "--messages", "mute"), (*CLEAR, "--messages", "shuffle"), LOSS)
EPISODES, TIMED_STEPS = 400, 60_000


def report(name, run):
    summary = json.loads((run / "summary.json").read_text())
    tests = [()] if name == "silent" else TESTS
    scores = (json.loads(cli("eval", run, "--json", "--episodes", EPISODES, *x)) for x in tests)
    cells = (name, f"{summary['train_seconds']:.0f}", *(f"{x['success_rate']:.1%}" for x in scores))
    print("|", " | ".join(cells), "|", flush=True)


def rate(task, method):
    """The median, once started. With no method, the task has no radio."""
    tables = task_tables(task, {"learner": {"messages": method or "rial"}})
    if method is None:
        del tables["env"]["radio"]
    with tempfile.TemporaryDirectory() as scratch:
        file, run = Path(scratch, "task.toml"), Path(scratch, "run")
        file.write_text(tomli_w.dumps(tables))
        quick = ("--train.evaluations", 1, "--train.eval_episodes", 1)
        cli("train", file, "--steps", TIMED_STEPS, "--out", run, *quick)
        rows = csv.DictReader((run / "metrics.csv").read_text().splitlines())
        return statistics.median(float(row["steps_per_second"]) for row in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("--cases", nargs="+", choices=[*CASES, "speed"], default=[*CASES, "speed"])
    parser.add_argument("--out", type=Path, default=Path(time.strftime("runs/talk-%Y%m%d-%H%M%S")))
    arguments, options = parser.parse_known_args()
    print("| Case | Seconds | Success | Muted | Shuffled | At 30% loss |")
    for name in (each for each in arguments.cases if each in CASES):
        if not (run := arguments.out / name).exists():
            cli("train", *CASES[name], "--out", run, *options)
        report(name, run)
    for task in ("speaker-listener", "transport-guided") * ("speed" in arguments.cases):
        plain = rate(task, None)
        shares = (f"{method} {rate(task, method) / plain:.0%}" for method in METHODS)
        print(f"| {task} | {plain:,.0f} steps/s without messages |", " | ".join(shares), "|")
