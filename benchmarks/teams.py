"""Each team task's success after its own budget, beside its script's. Use a quiet machine."""

import argparse
import json
import time
from pathlib import Path

from learning import cli

CASES = ["transport-push:0", "transport-push:1", "transport-push:2"]
CASES += [f"{task}:0" for task in ("transport-door", "transport-carry", "transport-mixed")]
CASES += ["navigation:0", "predator-prey:0"]
OTHER_SIZES = {"transport-push": (3, 8)}
EPISODES = 200


def report(label, team, *options):
    score = json.loads(cli("eval", team, "--json", "--episodes", EPISODES, *options))
    figures = (f"{score['success_rate']:.1%}", f"{score['length_mean']:.0f}")
    earned = f"{score['return_mean']:.2f} +/- {score['return_stderr']:.2f}"
    print("|", " | ".join((label, *figures, earned)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("--cases", nargs="+", default=CASES, help="TASK:SEED")
    parser.add_argument("--out", type=Path, default=Path(time.strftime("runs/teams-%Y%m%d-%H%M%S")))
    arguments, options = parser.parse_known_args()
    print("| Team | Success | Steps per episode | Return |\n|---|---|---|---|")
    scripted = set()
    for task, seed in (case.rsplit(":", 1) for case in arguments.cases):
        run = arguments.out / f"{task}-seed{seed}"
        cli("train", task, "--seed", seed, "--out", run, *options)
        summary = json.loads((run / "summary.json").read_text())
        report(
            f"{task}, seed {seed}, {summary['train_seconds']:.0f} s, {summary['env_steps']:,}",
            run,
        )
        for size in OTHER_SIZES.get(task, ()):
            report(f"the same team as {size} robots", run, "--env.num_robots", size)
        if task not in scripted:
            scripted.add(task)
            report(f"{task}, scripted", "scripted", "--task", task)
