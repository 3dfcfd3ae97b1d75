"""How the teams that self-play makes fare, with sides swapped. Use a quiet machine."""

import argparse
import json
import time
from pathlib import Path

from learning import cli

DUELS = ["sumo", "run-to-goal", "you-shall-not-pass", "kick-and-defend"]
ABLATIONS = {
    "both": [],
    "no-annealing": ["--selfplay.final_dense_share", 1],
    "no-pool": ["--selfplay.opponents", "latest"],
}
ABLATION_STEPS = 1_500_000
MATCHES = 400


def trained(task, run, options):
    """A run that is there already is scored again, not trained again."""
    if not run.exists():
        cli("train", task, "--out", run, *options)
    summary = json.loads((run / "summary.json").read_text())
    print(f"\n{run.name}: {summary['train_seconds']:.0f} s, {summary['env_steps']:,} steps")
    return run


def report(label, team, opponent, *options):
    command = ("eval", team, "--opponent", opponent, "--episodes", MATCHES, "--json", *options)
    score = json.loads(cli(*command))
    won, lost = score["win_rate"], score["loss_rate"]
    shares = f"won {won:.1%}, drew {abs(1 - won - lost):.1%}, lost {lost:.1%}"
    print(f"{label}: {shares}; {score['length_mean']:.0f} steps a match", flush=True)


def soccer(task, out, options):
    run = trained(task, out / task, options)
    report("scripted against random", "scripted", "random", "--task", task)
    for opponent in ("random", "scripted"):
        report(f"against {opponent}", run, opponent)
    report("against scripted, in dm_control", run, "scripted", "--reference")


def duel(task, out, options):
    run = trained(task, out / task, options)
    report("against itself at a tenth of the training", run, run / "pool/010.pt")


def ablation(_, out, options):
    options = ["--steps", ABLATION_STEPS, *options]
    runs = [trained("soccer-1v1", out / name, own + options) for name, own in ABLATIONS.items()]
    picture = out / "ablation.png"
    print(cli("tournament", *runs, "scripted", "--matches", MATCHES, "--picture", picture))


if __name__ == "__main__":
    cases = {"soccer-2v2": soccer, **dict.fromkeys(DUELS, duel), "ablation": ablation}
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `train`.")
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    parser.add_argument("--out", type=Path, default=Path(time.strftime("runs/play-%Y%m%d-%H%M%S")))
    arguments, options = parser.parse_known_args()
    for case in arguments.cases:
        cases[case](case, arguments.out, options)
