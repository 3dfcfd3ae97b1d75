"""Rates, start-up and memory, beside bare MuJoCo and the peers. Run it on a quiet machine.

Rates drift, so the things that are compared take turns, and each figure is a median.
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from mujoco.batch import Batch

import marl_robots as mr
from marl_robots.core.machine import usable_cores
from marl_robots.core.settings import to_table
from marl_robots.physics.models import known_deprecations_ignored
from marl_robots.scenarios.split.upstream import import_mamujoco
from marl_robots.tasks.task import Task, task_tables
from marl_robots.training.plan import Plan

HEADLINE = "cheetah-2x3"
# Each with the number of batched steps that are timed.
BODIES = {HEADLINE: 150, "hopper-3x1": 60, "ant-4x2": 30}
TEAMS = [
    *(f"transport-{name}" for name in ("push", "door", "carry", "mixed")),
    "navigation",
    "predator-prey",
]
CONTESTS = ["soccer-2v2", "soccer-1v1", "sumo", "kick-and-defend"]
WORLDS = 512
ROUNDS = 3
CLI = [sys.executable, "-m", "marl_robots"]


def rate(step, actions, worlds):
    """Steps per second on the second pass, once the robots have met the floor."""
    for _ in ("warm-up", "timed"):
        began = time.perf_counter()
        for action in actions:
            step(action)
    return worlds * len(actions) / (time.perf_counter() - began)


def our_rate(task, steps, worlds=WORLDS, **settings):
    env = mr.make(task, worlds, **settings)
    env.reset()
    return rate(env.step, [env.random_actions() for _ in range(steps)], worlds)


def bare_rate(task, steps, worlds=WORLDS, **settings):
    """The unchanged model from the task's starts, with the controls of random play."""
    scenario = Task.load(task, {"env": settings}).scenario
    batch = Batch(scenario.compiled, worlds, usable_cores())
    batch.qpos, batch.qvel = (x.numpy() for x in scenario.start(worlds, torch.Generator()))
    controls = batch.bind("ctrl")

    def step(action):
        controls[:] = action
        batch.step(nstep=scenario.substeps)

    env = mr.make(task, worlds, **settings)
    env.reset()
    drawn = [
        (env.step(env.random_actions()), env.simulation.physics.ctrl.numpy().copy())[1]
        for _ in range(steps)
    ]
    return rate(step, drawn, worlds)


def single_rate(env, steps=2000):
    env.reset(seed=0)

    def step(actions):
        env.step(actions)
        if not env.agents:
            env.reset()

    actions = [{a: env.action_space(a).sample() for a in env.agents} for _ in range(steps)]
    return rate(step, actions, 1)


def peer_rate(python, script, *arguments):
    command = [Path(python).absolute(), Path(__file__).absolute().parent / "peers" / script]
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [*command, *map(str, arguments)], cwd=scratch, capture_output=True, text=True
        )
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stdout.split()[-1])


def train(*options):
    """Trains through the command line. Returns the rows of metrics.csv, and peak memory in GB."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [*CLI, "train", *options, "--out", scratch]
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        with Path(scratch, "metrics.csv").open() as file:
            return list(csv.DictReader(file)), usage.ru_maxrss * 1024 / 1e9


def training_rate(*options):
    rows, _ = train(*options, "--minutes", "0.3")
    return statistics.median(float(row["steps_per_second"]) for row in rows)


def medians(*measures):
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def table(title, *columns):
    print(f"\n### {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    shown = (f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


def environments(peers):
    table("Env steps/s", "Task", "Ours", "Bare", "Of bare", "EnvPool", "Of EnvPool")
    for task, steps in BODIES.items():
        body = type(Task.load(task, {}).scenario).__name__
        ours, bare, pool = medians(
            lambda: our_rate(task, steps),
            lambda: bare_rate(task, steps),
            lambda: peer_rate(peers, "envpool_rate.py", body, WORLDS, usable_cores(), steps),
        )
        row(task, ours, bare, f"{ours / bare:.0%}", pool, f"{ours / pool:.1f}x")


def training(peers):
    ours, float32, bare = medians(
        lambda: training_rate(HEADLINE),
        lambda: training_rate(HEADLINE, "--learner.precision", "float32"),
        lambda: bare_rate(HEADLINE, BODIES[HEADLINE]),
    )
    settings = json.dumps(to_table(Plan.from_tables(task_tables(HEADLINE, {})).learner))
    others = {
        "Ours": ours,
        "Ours in float32": float32,
        "TorchRL": peer_rate(peers, "torchrl_mappo.py", settings),
        "skrl": peer_rate(peers, "skrl_mappo.py", settings),
        "Bare physics": bare,
    }
    table(f"MAPPO on {HEADLINE}", "", "Steps/s", "Of bare", "Ours is")
    for name, value in others.items():
        row(name, value, f"{value / bare:.0%}", f"{ours / value:.1f}x")


def off_policy(peers):
    """With an actor step in every update, as TorchRL's loss has it."""
    columns = ("Steps per update", "Ours", "Ours in float32", "TorchRL", "Ours is", "In float32")
    table(f"MADDPG on {HEADLINE}, steps/s", *columns)
    for ratio in (128, 8):
        learner = {"steps_per_update": ratio, "actor_interval": 1}
        plan = Plan.from_tables(task_tables(HEADLINE, {"algo": "maddpg", "learner": learner}))
        options = [HEADLINE, "--algo=maddpg", *(f"--learner.{k}={v}" for k, v in learner.items())]
        ours = training_rate(*options), training_rate(*options, "--learner.precision=float32")
        theirs = peer_rate(peers, "torchrl_maddpg.py", json.dumps(to_table(plan.learner)))
        row(ratio, *ours, theirs, *(f"{each / theirs:.1f}x" for each in ours))
    # Few updates, so that the replay fills quickly.
    full = ("--learner.replay_size=1000000", "--learner.steps_per_update=2048", "--steps=1200000")
    _, memory = train(HEADLINE, "--algo=maddpg", *full)
    print(f"\nPeak memory with a full replay of a million steps: {memory:.2f} GB")


def one_world(peers):
    table("One world through PettingZoo, steps/s", "Task", "Ours", "MaMuJoCo", "Ratio")
    for task in BODIES:
        body = Task.load(task, {}).scenario
        with known_deprecations_ignored():
            upstream = import_mamujoco("mamujoco_v1").parallel_env(
                type(body).__name__, body.agent_conf
            )
        ours, theirs = medians(
            lambda: single_rate(mr.parallel_env(task)), lambda: single_rate(upstream)
        )
        row(task, ours, theirs, f"{ours / theirs:.2f}x")


def scaling(peers):
    table("Microseconds per step on ManySegmentSwimmer", "Agents", "Env", "Bare", "Training")
    for agents in (2, 5, 10, 20):
        swimmer = {"scenario": "ManySegmentSwimmer", "agent_conf": f"{agents}x1"}
        steps = 100 // agents
        rates = medians(
            lambda: our_rate("mamujoco", steps, **swimmer),
            lambda: bare_rate("mamujoco", steps, **swimmer),
        )
        options = [f"--env.{name}={value}" for name, value in swimmer.items()]
        rates.append(training_rate("mamujoco", *options))
        row(agents, *(f"{1e6 / each:.1f}" for each in rates))
    table(f"Microseconds per step on {HEADLINE}", "Worlds", "Env", "Bare", "Training")
    for worlds in (256, 1024, 8192):
        rates = medians(
            lambda: our_rate(HEADLINE, 20, worlds), lambda: bare_rate(HEADLINE, 20, worlds)
        )
        rates.append(training_rate(HEADLINE, f"--learner.num_envs={worlds}"))
        row(worlds, *(f"{1e6 / each:.1f}" for each in rates))


def teams(peers):
    table("Team env steps/s", "Task", "Ours", "Bare", "Of bare", "One world through PettingZoo")
    for task in TEAMS:
        ours, bare = medians(lambda: our_rate(task, 12), lambda: bare_rate(task, 12))
        row(task, ours, bare, f"{ours / bare:.0%}", single_rate(mr.parallel_env(task), 300))
    table("Microseconds per step on transport-push", "Rovers", "Env", "Physics in it", "Ours")
    for robots in (2, 4, 8, 16, 32):
        whole, physics = split_seconds(mr.make(TEAMS[0], WORLDS, num_robots=robots), 96 // robots)
        row(robots, *(f"{1e6 * each:.1f}" for each in (whole, physics, whole - physics)))


def contests(peers):
    table("Contest env steps/s", "Task", "Ours", "Bare", "Of bare", "One world through PettingZoo")
    for task in CONTESTS:
        ours, bare = medians(lambda: our_rate(task, 20), lambda: bare_rate(task, 20))
        row(task, ours, bare, f"{ours / bare:.0%}", single_rate(mr.parallel_env(task), 300))
    ours, theirs = medians(
        lambda: our_rate(CONTESTS[0], 80),
        lambda: peer_rate(sys.executable, "dm_soccer_rate.py", usable_cores()),
    )
    table("Soccer, two against two, steps/s", "Ours", "dm_control, a process a core", "Ratio")
    row(ours, theirs, f"{ours / theirs:.1f}x")


def robustness(peers):
    table("With the perturbations of --robust", "Task", "Off", "On", "Of off", "`stress`, s")
    for task, steps in ((HEADLINE, 100), (TEAMS[0], 12)):
        plan = Plan.from_tables(task_tables(task, {"train": {"robust": True}}))
        usual = plan.rehearsal.conditions.to_table()
        off, on = medians(
            lambda: restarting_rate(task, steps),
            lambda: restarting_rate(task, steps, perturbations=usual),
        )
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            subprocess.run(
                [*CLI, "stress", task, "--out", scratch], check=True, capture_output=True
            )
        row(task, off, on, f"{on / off:.0%}", time.perf_counter() - began)


def restarting_rate(task, steps, **settings):
    """A few worlds restart on every step, as in training."""
    env = mr.make(task, WORLDS, **settings)
    env.reset()
    cut = torch.arange(WORLDS) % 128 == 0
    actions = [env.random_actions() for _ in range(steps)]
    return rate(lambda action: env.step(action, cut), actions, WORLDS)


def split_seconds(env, steps):
    """For a step of one world: all of it, and the part inside the back end's own step."""
    physics, spent = env.simulation.physics, []
    advance = physics.step

    def timed(substeps):
        began = time.perf_counter()
        diverged = advance(substeps)
        spent.append(time.perf_counter() - began)
        return diverged

    physics.step = timed
    env.reset()
    # A few worlds restart on every step, as in training.
    cut = torch.arange(env.num_envs) % 64 == 0
    actions = [env.random_actions() for _ in range(steps)]
    whole = 1 / rate(lambda action: env.step(action, cut), actions, env.num_envs)
    return whole, sum(spent[steps:]) / steps / env.num_envs


def start_up(peers):
    def help_seconds():
        began = time.perf_counter()
        subprocess.run([*CLI, "--help"], check=True, capture_output=True)
        return time.perf_counter() - began

    rows, memory = train(HEADLINE, "--minutes", "0.5")
    table("Start-up and memory", "", "")
    row("`--help`", f"{medians(help_seconds)[0]:.2f} s")
    row("First rollout and update done", f"{float(rows[0]['seconds']):.1f} s")
    row("Peak memory in training", f"{memory:.2f} GB")


if __name__ == "__main__":
    measures = (environments, training, off_policy, one_world, scaling, teams, contests)
    sections = {each.__name__: each for each in (*measures, robustness, start_up)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has peers.txt installed")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    arguments = parser.parse_args()
    for name in arguments.only:
        sections[name](arguments.peers)
