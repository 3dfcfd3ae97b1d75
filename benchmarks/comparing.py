"""The wall clock of the whole `compare` command on 100 runs. Use a quiet machine.

One tiny real run of each task and learner is copied for each seed, and given made-up results of a
full run's size. `compare` never opens a checkpoint, so their size does not matter.
"""

import argparse
import csv
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import marl_robots as mr
from marl_robots.training.driver import MAX_LOGGED_ROWS
from marl_robots.training.run_folder import Run

TASKS = ["cheetah-2x3", "hopper-3x1", "ant-4x2", "walker-2x3"]
ALGOS = ["mappo", "ippo", "happo", "maddpg", "masac"]
MUST, AIM = 10.0, 3.0
STEPS, EVALUATIONS = 5_000_000, 6


def fill(run, seed, skill, random):
    tables = run.read_settings()
    tables["train"] |= {"seed": seed, "steps": STEPS}
    run.write_settings(tables)
    with (run.path / "metrics.csv").open(newline="") as file:
        last = list(csv.DictReader(file))[-1]
    peak, seconds = 1000 * skill * random.normal(1, 0.12), 100 * skill * random.normal(1, 0.03)
    shares = np.arange(1, MAX_LOGGED_ROWS + 1) / MAX_LOGGED_ROWS
    returns = peak * np.tanh(2.5 * shares) * random.normal(1, 0.02, len(shares))
    evaluated = {MAX_LOGGED_ROWS * (n + 1) // EVALUATIONS - 1 for n in range(EVALUATIONS)}
    with (run.path / "metrics.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, last)
        writer.writeheader()
        for row, (share, earned) in enumerate(zip(shares, returns, strict=True)):
            made_up = {"env_steps": round(share * STEPS), "seconds": f"{share * seconds:.6g}"}
            made_up["episode_return"] = f"{0.9 * earned:.6g}"
            made_up["eval_return"] = f"{earned:.6g}" if row in evaluated else ""
            writer.writerow(last | made_up)
    ended = {"env_steps": STEPS, "train_seconds": seconds, "last_return": returns[-1]}
    run.write_json("summary.json", run.summary | ended | {"seed": seed})


def lay_out(folder, tasks, seeds):
    random = np.random.default_rng(0)
    tiny = {"learner": {"num_envs": 2}, "env": {"max_episode_steps": 5}, "progress": False}
    for task, (number, algo) in itertools.product(tasks, enumerate(ALGOS)):
        first = mr.train(task, algo, steps=4, out=folder / task / algo / "seed-0", **tiny)
        for seed in range(1, seeds):
            shutil.copytree(first, first.path.with_name(f"seed-{seed}"))
        for seed in range(seeds):
            fill(Run(first.path.with_name(f"seed-{seed}")), seed, 1 + 0.15 * number, random)


def timed(runs, out):
    command = [sys.executable, "-m", "marl_robots", "compare", runs, "--out", out, "--json"]
    began = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    seconds = time.perf_counter() - began
    assert [run["status"] for run in json.loads(printed)["runs"]] == ["counted"] * 100
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--out", type=Path, help="Keep the runs and the reports in this folder.")
    arguments = parser.parse_args()
    print("| Tasks | Learners | Seeds | Median, s | Slowest, s | Must, s | Aim, s |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for tasks in (TASKS[:1], TASKS):
            folder = (arguments.out or Path(scratch)) / f"{len(tasks)}-tasks"
            seeds = 100 // (len(tasks) * len(ALGOS))
            lay_out(folder / "runs", tasks, seeds)
            times = [
                timed(folder / "runs", folder / f"report-{n}") for n in range(arguments.repeats)
            ]
            cells = (len(tasks), len(ALGOS), seeds, f"{statistics.median(times):.2f}")
            print("|", *(f"{x} |" for x in (*cells, f"{max(times):.2f}", MUST, AIM)), flush=True)
