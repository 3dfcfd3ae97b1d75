"""A sweep against the same runs one after another, and Ray's overhead. Use a quiet machine."""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomli_w
from learning import cli

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from loopback import PREFIX as ISOLATED

CORES = 2
LOOP = """
import sys, marl_robots as mr
task, steps, runs, out = sys.argv[1:]
for seed in range(int(runs)):
    mr.train(task, steps=int(steps), seed=seed, out=f"{out}/{seed}", progress=False)
"""


def sweep(out, task, runs, steps, *options):
    file = out / "sweep.toml"
    file.write_text(tomli_w.dumps({"tasks": [task], "seeds": [*range(runs)]}))
    cli("sweep", file, "--out", out / "sweep", "--train.steps", steps, *options)


def commands(out, task, runs, steps):
    for seed in range(runs):
        cli("train", task, "--steps", steps, "--seed", seed, "--out", out / str(seed))


def loop(out, task, runs, steps):
    subprocess.run([sys.executable, "-c", LOOP, *map(str, (task, steps, runs, out))], check=True)


def race(ways, repeats):
    """The median seconds of each. They take turns, so that a slow spell falls on all."""
    seconds = {name: [] for name in ways}
    for _ in range(repeats):
        for name, way in ways.items():
            with tempfile.TemporaryDirectory() as out:
                began = time.perf_counter()
                way(Path(out))
                seconds[name].append(time.perf_counter() - began)
                runs = [json.loads(each.read_text()) for each in Path(out).rglob("summary.json")]
            each = statistics.fmean(run["train_seconds"] for run in runs)
            print(
                f"  {name}: {seconds[name][-1]:.1f} s, {len(runs)} runs of {each:.1f} s", flush=True
            )
    return {name: statistics.median(own) for name, own in seconds.items()}


def local(options):
    work = (options.task, options.short_runs, options.short_steps)
    print(f"{options.short_runs} runs of {options.short_steps:,} steps")
    ways = {
        "sweep": lambda out: sweep(out, *work),
        "one command after another": lambda out: commands(out, *work),
        "a loop in one Python process": lambda out: loop(out, *work),
    }
    seconds = race(ways, options.repeats)
    for name in list(ways)[1:]:
        print(f"The sweep is {seconds[name] / seconds['sweep']:.2f} times as fast as {name}.")


def on_ray(options):
    """The clock includes joining the cluster, but not starting it."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Ray listens on every interface, so it needs a namespace with only loopback.")
    work = (options.task, options.long_runs, options.long_steps)
    print(f"{options.long_runs} runs of {options.long_steps:,} steps, on {CORES} nodes of one CPU")
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        os.environ |= {"RAY_TMPDIR": scratch, "RAY_USAGE_STATS_ENABLED": "0"}
        from ray.cluster_utils import Cluster

        def with_ray(out):
            sweep(out, *work, "--address", cluster.address)

        # Ray is stopped during the local sweep, so that its own load counts against it.
        seconds = race({"local": lambda out: sweep(out, *work)}, options.repeats)
        cluster = Cluster(enable_token_auth=False)
        try:
            for _ in range(CORES):
                cluster.add_node(num_cpus=1, node_ip_address="127.0.0.1", include_dashboard=False)
            seconds |= race({"Ray": with_ray}, options.repeats)
        finally:
            cluster.shutdown()
    print(f"Ray's overhead is {seconds['Ray'] / seconds['local'] - 1:.1%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=["local", "ray"], default=["local", "ray"])
    parser.add_argument("--task", default="cheetah-2x3")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--short-runs", type=int, default=8)
    parser.add_argument("--short-steps", type=int, default=300_000)
    parser.add_argument("--long-runs", type=int, default=4)
    parser.add_argument(
        "--long-steps", type=int, default=2_000_000, help="About a minute on a core."
    )
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    # The runs that go one after another have both cores.
    os.environ.pop("OMP_NUM_THREADS", None)
    if options.isolated:
        on_ray(options)
        sys.exit()
    if "local" in options.cases:
        local(options)
    if "ray" in options.cases:
        sys.stdout.flush()
        sys.exit(subprocess.run([*ISOLATED, sys.executable, *sys.argv, "--isolated"]).returncode)
