"""Weights & Biases: the real client offline, where only loopback exists, and otherwise a mock."""

import csv
import json
import socket
import struct
import sys
from pathlib import Path
from unittest import mock

import pytest
from games import ITERATION, QUICK, SMALL
from loopback import output_of, start_isolated

import marl_robots as mr
from marl_robots.training import wandb_log

BLOCK = 32768


@pytest.fixture
def client(monkeypatch):
    fake = mock.MagicMock(Error=type("Error", (Exception,), {}))
    monkeypatch.setitem(sys.modules, "wandb", fake)
    monkeypatch.setattr(wandb_log, "find_spec", lambda name: fake)
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    return fake


def records_in(content):
    """LevelDB's log format, after a header of 7 bytes. A small run fits in one block."""
    from wandb.proto.wandb_internal_pb2 import Record

    assert len(content) < BLOCK
    at = 7
    while at < len(content):
        (size,) = struct.unpack_from("<H", content, at + 4)
        yield Record.FromString(content[at + 7 : at + 7 + size])
        at += 7 + size


def test_the_real_client_gets_the_figures_and_the_settings_and_nothing_of_the_machine(tmp_path):
    options = [
        "--steps",
        2 * ITERATION,
        "--out=run",
        "--wandb=robots",
        "--env.max_episode_steps=20",
    ]
    options += [f"--learner.{name}={value}" for name, value in SMALL.items()]
    command = [sys.executable, "-m", "marl_robots", "train", "hopper-2agent", *options]
    child = start_isolated(*command, WANDB_MODE="offline", HOME=str(tmp_path / "home"))
    output = output_of(child)
    assert child.returncode == 0, output
    (log,) = Path("wandb").glob("offline-run-*/*.wandb")
    records = list(records_in(log.read_bytes()))
    history = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in each.history.item}
        for each in records
        if each.HasField("history")
    ]
    with Path("run/metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in ("env_steps", "reward", "eval_return"):
        expected = [float(row[name]) for row in rows]
        assert [row[name] for row in history] == pytest.approx(expected, rel=1e-5)
    (run,) = (each.run for each in records if each.HasField("run"))
    config = {item.key: json.loads(item.value_json) for item in run.config.update}
    assert (run.project, run.display_name, config["learner"]["epochs"]) == ("robots", "run", 2)
    assert run.host != socket.gethostname()
    assert str(tmp_path).encode() not in log.read_bytes()
    assert not [path for path in log.with_name("files").rglob("*") if path.is_file()]


def test_only_the_argument_turns_it_on(client):
    run = mr.train("hopper-2agent", steps=ITERATION, wandb="robots", **QUICK)
    assert "wandb" not in (run.path / "settings.toml").read_text()
    mr.resume(run, steps=2 * ITERATION, progress=False)
    mr.train(run.path / "settings.toml", steps=1, progress=False)
    assert client.init.call_count == 1
    mr.resume(run, steps=3 * ITERATION, wandb="robots", progress=False)
    logged = [call.args[0]["env_steps"] for call in client.init.return_value.log.call_args_list]
    assert logged == [ITERATION, 3 * ITERATION]
    with pytest.raises(mr.UserError, match="Unknown train setting 'wandb'"):
        mr.train("hopper-2agent", train={"wandb": "robots"})


def test_a_refusal_or_a_missing_package_is_explained_before_training(client, monkeypatch):
    client.init.side_effect = client.Error("No API key.")
    with pytest.raises(mr.UserError, match=r"No API key\. Check.*wandb login"):
        mr.train("hopper-2agent", steps=1, out="run", wandb="robots", **QUICK)
    assert not list(Path("run").iterdir())
    monkeypatch.setattr(wandb_log, "find_spec", lambda name: None)
    with pytest.raises(mr.UserError, match=r"pip install '\.\[wandb\]'"):
        mr.train("hopper-2agent", steps=1, wandb="robots", **QUICK)
