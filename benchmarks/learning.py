"""Returns after a fixed time, in Gymnasium-Robotics' own environment. Run it on a quiet machine."""

import argparse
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


def measure(task, minutes, seed, folder, options):
    run = folder / f"{task}-{minutes}min-seed{seed}"
    began = time.perf_counter()
    cli("train", task, "--minutes", minutes, "--seed", seed, "--out", run, *options)
    seconds = time.perf_counter() - began
    theirs, ours = (
        json.loads(cli("eval", run, "--json", "--episodes", EPISODES, *where))["return_mean"]
        for where in (["--reference"], [])
    )
    steps = json.loads((run / "summary.json").read_text())["env_steps"]
    print(
        f"| {task} | {seconds:.0f} | {seed} | {steps:,} | {theirs:,.0f} | {ours:,.0f} |", flush=True
    )
    return theirs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("--cases", nargs="+", default=HEADLINES, metavar="TASK:MINUTES")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--out", type=Path, default=Path(time.strftime("runs/bench-%Y%m%d-%H%M%S")))
    arguments, options = parser.parse_known_args()
    print("| Task | Seconds | Seed | Steps | Return upstream | Return here |\n" + "|---" * 6 + "|")
    for case in arguments.cases:
        task, minutes = case.rsplit(":", 1)
        returns = [measure(task, minutes, seed, arguments.out, options) for seed in arguments.seeds]
        print(f"| {task} | | median | | {statistics.median(returns):,.0f} | |", flush=True)
