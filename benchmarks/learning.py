"""Returns after a fixed budget, in Gymnasium-Robotics' own environment. Use a quiet machine."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

HEADLINES = ["cheetah-2x3:2", "cheetah-2x3:10", "hopper-3x1:3"]
EPISODES = 100


def cli(*arguments):
    command = [sys.executable, "-m", "marl_robots", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def measure(task, budget, algo, seed, folder, options):
    run = folder / f"{task}-{algo}-{budget}-seed{seed}"
    limit = (
        ["--steps", budget.removesuffix("steps")] if "steps" in budget else ["--minutes", budget]
    )
    began = time.perf_counter()
    cli("train", task, "--algo", algo, *limit, "--seed", seed, "--out", run, *options)
    seconds = time.perf_counter() - began
    theirs, ours = (
        json.loads(cli("eval", run, "--json", "--episodes", EPISODES, *where))["return_mean"]
        for where in (["--reference"], [])
    )
    steps = json.loads((run / "summary.json").read_text())["env_steps"]
    cells = (task, algo, f"{seconds:.0f}", seed, f"{steps:,}", f"{theirs:,.0f}", f"{ours:,.0f}")
    print("|", " | ".join(map(str, cells)), "|", flush=True)
    return theirs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("--cases", nargs="+", default=HEADLINES, help="TASK:MINUTES or TASK:Nsteps")
    parser.add_argument("--algos", nargs="+", default=["mappo"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path(time.strftime("runs/bench-%Y%m%d-%H%M%S")))
    arguments, options = parser.parse_known_args()
    print("| Task | Learner | Seconds | Seed | Steps | Return upstream | Return here |")
    print("|---" * 7 + "|")
    for case, algo in itertools.product(arguments.cases, arguments.algos):
        task, budget = case.rsplit(":", 1)
        returns = [measure(task, budget, algo, s, arguments.out, options) for s in arguments.seeds]
        print(f"| {task} | {algo} | | median | | {statistics.median(returns):,.0f} | |", flush=True)
