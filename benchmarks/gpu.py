"""Every GPU check and measurement. It is sized for under 10 minutes on an H100.

With --device cpu it runs at a toy size on Warp's CPU device, which tests only this script.
"""

import argparse
import csv
import json
import statistics
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from unittest import mock

import mujoco_warp as mjw
import torch
import warp as wp
from learning import cli

import marl_robots as mr
from marl_robots.core.recording import no_collection
from marl_robots.learning.algorithms import ALGORITHMS
from marl_robots.physics.capacity import Capacity

HEADLINE, ANT = "cheetah-2x3", "ant-4x2"
# (Must, Aim)
SHARE_OF_BARE = (0.7, 0.9)
TRAINING_RATE = (1.5e6, 4e6)
RETURNS = {HEADLINE: (12_000, 15_000), ANT: (5_000, 7_500)}
BRIEF = {"evaluations": 1, "eval_episodes": 1, "backend": "warp"}


def verdict(name, value, targets):
    reached = ("below the floor", "above the floor", "at the aim")[sum(value >= t for t in targets)]
    print(f"| {name} | {value:,.2f} | {reached} |", flush=True)


def wait():
    if DEVICE == "cuda":
        torch.cuda.synchronize()


def make(task, worlds):
    env = mr.make(task, worlds, device=DEVICE, backend="warp")
    env.reset()
    return env


def rate(step, actions, worlds):
    for _ in ("warm-up", "timed"):
        wait()
        began = time.perf_counter()
        for action in actions:
            step(action)
        wait()
    return worlds * len(actions) / (time.perf_counter() - began)


def bare_rate(env, steps):
    """All substeps in one graph, from the same starts and with buffers of the same size."""
    scenario, physics = env.simulation.scenario, env.simulation.physics
    contacts, constraints = physics.capacity
    with wp.ScopedDevice(DEVICE):
        model = mjw.put_model(scenario.compiled)
        model.opt.warn_overflow = False
        data = mjw.make_data(scenario.compiled, env.num_envs, nconmax=contacts, njmax=constraints)
        with no_collection(), wp.ScopedCapture() as capture:
            for _ in range(scenario.substeps):
                mjw.step(model, data)
        wp.to_torch(data.qpos).copy_(physics.qpos)
        controls = wp.to_torch(data.ctrl)

        def step(action):
            controls.copy_(action)
            wp.capture_launch(capture.graph)

        actions = torch.empty(steps, *controls.shape, device=DEVICE).uniform_(-1, 1)
        return rate(step, actions, env.num_envs)


def back_ends_agree():
    for task in RETURNS:
        ours, judge, errors = make(task, 64), mr.make(task, 64), []
        for _ in range(30):
            judge.load_state_dict(ours.state_dict())
            actions = ours.random_actions()
            found = ours.step(actions).last_observation.flat.cpu()
            expected = judge.step({name: each.cpu() for name, each in actions.items()})
            errors.append((found - expected.last_observation.flat).abs().amax(dim=1))
        assert torch.cat(errors).quantile(0.9) < 1e-3, task


def steps_never_wait():
    env = make(HEADLINE, 64)
    actions = env.random_actions()
    for _ in range(3):
        env.step(actions)
    if DEVICE == "cuda":
        torch.cuda.set_sync_debug_mode("error")
    try:
        env.simulation.physics.qvel[1].fill_(float("nan"))
        steps = [env.step(actions) for _ in range(2)]
    finally:
        if DEVICE == "cuda":
            torch.cuda.set_sync_debug_mode("default")
    assert [step.diverged.nonzero().tolist() for step in steps] == [[[1]], []]


def overflow_is_handled():
    with mock.patch("marl_robots.physics.warp.probe_capacity", return_value=Capacity(32, 48)):
        env = make(HEADLINE, 64)
    physics = env.simulation.physics
    before = physics.capacity
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        physics.qpos[:, 1] = -1.0  # under the floor, which every limb then touches
        assert env.step(env.random_actions()).diverged.any()
        for _ in range(5):
            spoilt = bool(env.step(env.random_actions()).diverged.any())
    assert physics.capacity > before
    assert not spoilt


def train_briefly(algo, device, out):
    sizes = {"num_envs": 64, "rollout_length": 4, "warmup_steps": 0}
    if ALGORITHMS[algo].family != "ppo":
        sizes |= {"steps_per_update": 128, "batch_size": 128, "replay_size": 10_000}
    settings = {"learner": sizes, "train": BRIEF, "env": {"max_episode_steps": 20}}
    return mr.train(HEADLINE, algo, steps=1536, device=device, out=out, progress=False, **settings)


def every_learner_is_recorded():
    for algo in ALGORITHMS:
        assert train_briefly(algo, DEVICE, FOLDER / algo).summary["finished"], algo


def runs_cross_devices():
    for first, second in ((DEVICE, "cpu"), ("cpu", DEVICE)):
        run = train_briefly("masac", first, tempfile.mkdtemp(dir=FOLDER))
        assert mr.resume(run, steps=3072, device=second, progress=False).summary["finished"]
    assert mr.export_team(FOLDER / "mappo", FOLDER / "bundle")


def memory_runs_out_clearly():
    try:
        make(ANT, 50_000_000)
    except mr.UserError as error:
        assert "memory" in str(error)  # noqa: PT017
    else:
        raise AssertionError("50 million ants fitted")


def environment_rates():
    for worlds in (4096, 32_768) if DEVICE == "cuda" else (16,):
        for task in RETURNS:
            env = make(task, worlds)
            bare = bare_rate(env, 40)
            ours = rate(env.step, [env.random_actions() for _ in range(40)], worlds)
            name = f"{task}, {worlds:,} worlds: {ours:,.0f} steps/s over bare Warp's {bare:,.0f}"
            verdict(name, ours / bare, SHARE_OF_BARE)


def learning():
    size = ["--minutes", 2] if DEVICE == "cuda" else ["--steps", 4096, "--learner.num_envs", 32]
    for task, targets in RETURNS.items():
        run = FOLDER / task
        cli("train", task, "--device", DEVICE, "--train.backend", "warp", *size, "--out", run)
        with (run / "metrics.csv").open() as file:
            rates = [float(row["steps_per_second"]) for row in csv.DictReader(file)]
        if task == HEADLINE:
            verdict("MAPPO, steps/s", statistics.median(rates), TRAINING_RATE)
        episodes = 32 if DEVICE == "cuda" else 1
        score = json.loads(cli("eval", run, "--reference", "--json", "--episodes", episodes))
        verdict(f"{task}, return upstream", score["return_mean"], targets)


CHECKS = (
    *(back_ends_agree, steps_never_wait, overflow_is_handled, every_learner_is_recorded),
    *(runs_cross_devices, environment_rates, learning, memory_runs_out_clearly),
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--only", nargs="+", choices=[check.__name__ for check in CHECKS])
    arguments, failures = parser.parse_args(), 0
    DEVICE = arguments.device
    FOLDER = Path(time.strftime("runs/gpu-%Y%m%d-%H%M%S"))
    try:
        make(HEADLINE, 1)
    except mr.UserError as error:
        sys.exit(str(error))
    print(torch.cuda.get_device_name() if DEVICE == "cuda" else "Warp's CPU device", flush=True)
    FOLDER.mkdir(parents=True)
    for check in CHECKS:
        needs_gpu = check is memory_runs_out_clearly and DEVICE == "cpu"
        if needs_gpu or check.__name__ not in (arguments.only or [check.__name__]):
            continue
        began, result = time.perf_counter(), "done"
        try:
            check()
        except Exception:
            traceback.print_exc()
            failures, result = failures + 1, "FAILED"
        print(f"| {check.__name__} | {time.perf_counter() - began:.0f} s | {result} |", flush=True)
    sys.exit(bool(failures))
