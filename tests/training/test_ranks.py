"""One run on two CPU processes, under torchrun."""

import csv
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
from games import ITERATION, QUICK, SMALL, weights_of
from loopback import output_of, start_isolated

import marl_robots as mr
from marl_robots.core import ranks
from marl_robots.training.run_folder import Run

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
ALGOS = ["mappo", "happo", "maddpg", "hasac"]
OF_EACH_PROCESS = {"collector", "generator", "replay", "exploration", "others"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One launch serves all, as starting takes longer than the training."""
    folder = tmp_path_factory.mktemp("ranks")
    child = start_isolated(
        *TORCHRUN, Path(__file__).with_name("on_two_ranks.py"), *ALGOS, cwd=folder
    )
    output = output_of(child)
    assert child.returncode == 0, output
    return folder


@pytest.fixture
def seen(folder):
    return [torch.load(folder / f"seen-{rank}.pt") for rank in range(2)]


def states(folder, name):
    first = Run(folder / "runs" / name).load("latest")["learner"]
    return first, *first["others"]


def test_statistics_and_updates_are_those_of_all_the_data_in_one_process(seen):
    for data, normaliser, weights in (each["by hand"] for each in seen):
        rows = data.flatten(0, 2)
        torch.testing.assert_close(normaliser["mean"].flatten(), rows.mean(dim=0))
        torch.testing.assert_close(normaliser["variance"].flatten(), rows.var(dim=0, correction=0))
        assert normaliser["count"] == len(rows)
        expected = torch.ones(3, requires_grad=True)
        adam = torch.optim.Adam([expected], 0.1, eps=1e-5)
        for batch in data.transpose(0, 1):
            adam.zero_grad()
            (batch @ expected).square().mean().backward()
            torch.nn.utils.clip_grad_norm_(expected, 1.0)
            adam.step()
        torch.testing.assert_close(weights, expected.detach())


@pytest.mark.parametrize("name", [*ALGOS, "timed", "tuned"])
def test_the_processes_play_apart_and_learn_alike(folder, name):
    first, second = states(folder, name)
    for state in (first, second):
        state.get("reward_scale", {}).pop("returns", None)
    shared = first.keys() - OF_EACH_PROCESS
    assert "team" in shared
    torch.testing.assert_close(
        *({k: s[k] for k in shared} for s in (first, second)), rtol=0, atol=0
    )
    earned = [state["collector"]["env"]["running"][0] for state in (first, second)]
    assert not torch.equal(*earned)
    assert not torch.equal(first["generator"], second["generator"])


def test_steps_are_those_of_all_processes_and_only_the_first_writes(folder, seen):
    run = Run(folder / "runs/mappo")
    assert [each["mappo"] for each in seen] == ["runs/mappo"] * 2
    assert run.summary["env_steps"] == 6 * ITERATION
    assert [state["collector"]["env_steps"] for state in states(folder, "mappo")] == [
        3 * ITERATION
    ] * 2
    with (run.path / "metrics.csv").open() as file:
        assert [int(row["env_steps"]) // ITERATION for row in csv.DictReader(file)] == [2, 4, 6]
    assert [bool(each["written"]) for each in seen] == [True, False]
    assert mr.evaluate(run, 2).episodes == 2


def test_ctrl_c_in_either_stops_both_and_resuming_gives_the_same_weights(folder, seen):
    for each in seen:
        assert each["halves"].endswith("--nproc-per-node 2 -m marl_robots resume runs/halves")
    assert torch.equal(*(weights_of(Run(folder / "runs" / name)) for name in ("halves", "hasac")))


def test_the_first_process_keeps_the_clock(folder):
    summary = Run(folder / "runs/timed").summary
    assert summary["finished"]
    assert summary["env_steps"] == sum(s["collector"]["env_steps"] for s in states(folder, "timed"))


def test_fine_tuning_starts_every_process_from_the_team(folder):
    taught, learnt = (states(folder, name)[1]["team"] for name in ("mappo", "tuned"))
    torch.testing.assert_close(learnt["group_0.head.weight"], taught["group_0.head.weight"])


def test_what_cannot_work_is_refused_before_anything_is_written(folder, seen):
    assert all("A contest trains in one process" in each["contest"] for each in seen)
    assert "differs from the first in train" in seen[1]["unlike"]
    assert "lost touch with another process" in seen[0]["unlike"]
    assert not any((folder / "runs" / name).exists() for name in ("contest", "unlike"))


def test_ctrl_c_on_torchrun_saves_the_commands_run():
    options = ["--steps=1000000000", "--out=run", "--train.checkpoint_seconds=0.001"]
    options += [f"--learner.{name}={value}" for name, value in SMALL.items()]
    child = start_isolated(*TORCHRUN, "-m", "marl_robots", "train", "hopper-2agent", *options)
    run = Run(Path("run"))
    try:
        while child.poll() is None and not (
            (run.path / "summary.json").exists() and run.summary["env_steps"]
        ):
            time.sleep(0.02)
    finally:
        child.send_signal(signal.SIGINT)
        output = output_of(child)
    assert "Stopped and saved" in output
    stored = run.load("latest")
    assert stored["env_steps"] == 2 * stored["learner"]["others"][0]["collector"]["env_steps"] > 0
    assert not run.summary["finished"]


def test_a_run_keeps_its_number_of_processes(folder, hopper_run, monkeypatch):
    with pytest.raises(mr.UserError, match=r"takes 2 processes, not 1\. Start it with torchrun"):
        mr.resume(folder / "runs/mappo", steps=100 * ITERATION)
    with pytest.raises(mr.UserError, match=r"or add --train\.processes 1"):
        mr.train(folder / "runs/mappo/settings.toml")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert mr.train("hopper-2agent", steps=1, **QUICK).summary["env_steps"] == 8
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    with pytest.raises(mr.UserError, match=r"takes 1 process, not 2\. Start it without torchrun"):
        mr.resume(hopper_run)


def test_processes_cannot_share_a_gpu(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "test")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(mr.UserError, match="needs a GPU of its own"), ranks.joined("cuda"):
        pass
