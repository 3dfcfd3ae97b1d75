"""All of training on a GPU that can be checked without one."""

import tomllib
from pathlib import Path

import pytest
import tomli_w
import torch
from games import ITERATION, QUICK, flat_weights, make_learner, small, weights_of
from torch.utils._pytree import tree_leaves

import marl_robots as mr
from marl_robots.cli.main import main
from marl_robots.core import devices, recording
from marl_robots.core.seeds import restore_generator
from marl_robots.learning.algorithms import ALGORITHMS
from marl_robots.learning.algorithms.mappo import Mappo
from marl_robots.learning.learner import read_figures
from marl_robots.tasks.task import task_tables
from marl_robots.training.monitor import Monitor
from marl_robots.training.plan import Plan

NO_GPU = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has a GPU")
OPTIONS = [
    ("mappo", {"gru_size": 4, "history": 2, "share_weights": True}),
    ("happo", {"gru_size": 4}),
    ("maddpg", {"ensemble_size": 2, "infer_policies": True, "atoms": 11}),
    ("masac", {"gru_size": 4, "history": 2, "sequence_length": 4}),
    ("iddpg", {"importance_weights": True}),
]


@pytest.mark.parametrize(("algo", "options"), [*((name, {}) for name in ALGORITHMS), *OPTIONS])
def test_replayed_graphs_learn_exactly_what_python_does(algo, options, emulated_graphs):
    """A frozen schedule, a rebound tensor or a skipped counter would make the two differ."""
    options = {"rollout_length": 4, "warmup_steps": 100, "warmup_episode_steps": 3, **options}

    def train(replaying):
        env = Monitor(mr.make("hopper-3x1", 8, backend="warp", max_episode_steps=9))
        learner, figures = make_learner(algo, env, **options), []
        if not replaying:
            env.recorder._tapes = Forgetful()
        for iteration in range(7):
            figures.append(read_figures(learner.iterate(iteration / 7, 100)) | env.drain())
        return flat_weights(learner.team), figures, env.env_steps

    before = emulated_graphs.replayed
    plain_weights, *plain = train(replaying=False)
    assert emulated_graphs.replayed == before
    weights, *logged = train(replaying=True)
    assert emulated_graphs.replayed > before
    assert torch.equal(weights, plain_weights)
    assert logged == plain


class Forgetful(dict):
    """With these as its tapes, a recorder rehearses for ever."""

    def __contains__(self, key):
        return False


def test_a_users_subclass_is_not_recorded_unless_it_asks(emulated_graphs):
    class Counting(Mappo):
        calls = 0

        def update_actors(self, experience, ended):
            self.calls += 1

    env = mr.make("hopper-3x1", 2, backend="warp")
    learner = Counting(env, Counting.Settings(rollout_length=2), torch.Generator())
    for _ in range(4):
        learner.iterate(0.0, 100)
    assert learner.calls == 4


def test_what_a_recorded_step_returns_stays_valid(emulated_graphs):
    env = mr.make("hopper-3x1", 2, backend="warp")
    env.reset()
    steps = [env.step(env.random_actions()) for _ in range(4)]
    assert len({step.observation.flat.sum().item() for step in steps}) == 4
    assert len({step.reward.sum().item() for step in steps}) == 4


def test_the_emulation_refuses_a_wait_for_the_device(emulated_graphs):
    recorder, value = recording.Recorder("cpu"), torch.ones(())
    assert recorder.run("read", lambda: float(value)) == 1
    with pytest.raises(AssertionError, match="cannot be recorded"):
        recorder.run("read", lambda: float(value))


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_a_learner_keeps_all_its_tensors_on_the_default_device(algo, monkeypatch):
    """The meta device stands in for a GPU: its tensors do not mix with the CPU's either."""

    def adam(*arguments, **keywords):
        assert all(x.is_meta for x in tree_leaves((arguments, keywords)) if torch.is_tensor(x))

    monkeypatch.setattr("marl_robots.learning.optimiser.adam", adam)
    env = mr.make("hopper-3x1", 8)
    env.reset()
    step = env.step(env.random_actions())
    seen = type(step.observation)(env.spec, step.observation.flat.to("meta"))
    moved = type(step)(seen, seen, *(each.to("meta") for each in step[2:] if each is not None))
    env.reset, env.step = lambda: seen, lambda actions, cut: moved
    algorithm = ALGORITHMS[algo]
    with torch.device("meta"):
        settings = algorithm.Settings(**small(algo, rollout_length=4, gru_size=2))
        learner = algorithm(Monitor(env), settings, torch.Generator("cpu"))
        figures = learner.iterate(0.0, 100)
    assert all(each.is_meta for each in figures.values() if torch.is_tensor(each))
    assert all(each.is_meta for each in (*learner.team.parameters(), *learner.team.buffers()))


def edit_train_table(run, **changes):
    path = run.path / "settings.toml"
    tables = tomllib.loads(path.read_text())
    tables["train"] |= changes
    path.write_text(tomli_w.dumps(tables))


def on_warp(algo="mappo"):
    return {**QUICK, "learner": small(algo), "train": {**QUICK["train"], "backend": "warp"}}


@NO_GPU
@pytest.mark.parametrize("algo", ["mappo", "masac"])
def test_a_gpu_run_scores_resumes_and_exports_without_a_gpu(algo, emulated_graphs, capsys):
    run = mr.train("hopper-3x1", algo, steps=3 * ITERATION, **on_warp(algo))
    edit_train_table(run, device="cuda")
    stored = run.load("latest")
    # A CUDA generator's state is a seed and an offset.
    stored["learner"]["generator"] = torch.arange(16, dtype=torch.uint8)
    stored["learner"]["collector"]["env"]["env"]["starts"] = torch.ones(16, dtype=torch.uint8)
    run.save("latest", stored)
    before = weights_of(run)

    assert mr.resume(run, steps=5 * ITERATION, progress=False).summary["env_steps"] == 5 * ITERATION
    assert "goes on on the CPU" in capsys.readouterr().err
    assert run.read_settings()["train"]["device"] == "cuda"
    assert not torch.equal(weights_of(run), before)
    if algo == "mappo":
        mr.export_team(run, "bundle")
        assert mr.evaluate("bundle", 2).returns == pytest.approx(mr.evaluate(run, 2).returns, 1e-3)


def test_a_cpu_run_goes_on_on_warp(emulated_graphs):
    run = mr.train("hopper-3x1", steps=ITERATION, **QUICK)
    edit_train_table(run, backend="warp")
    before = emulated_graphs.replayed
    summary = mr.resume(run, steps=4 * ITERATION, progress=False).summary
    assert (summary["env_steps"], summary["diverged"]) == (4 * ITERATION, 0)
    assert emulated_graphs.replayed > before


def test_the_other_kind_of_generator_state_is_a_seed():
    def draw(state):
        restore_generator(generator := torch.Generator(), torch.full((16,), state).byte())
        return torch.rand((), generator=generator)

    assert draw(1) == draw(1) != draw(2)


def test_the_device_chooses_the_tuning():
    Path("task.toml").write_text(
        "[env]\nkind='mamujoco'\nscenario='Hopper'\n[tuned.ppo]\nnum_envs=4\ngamma=0.5\nepochs=2\n"
        "[tuned.cuda.mappo]\nepochs=7\n"
    )

    def learner(device, **changes):
        tables = task_tables("task.toml", {"train": {"device": device}, "learner": changes})
        found = Plan.from_tables(tables).learner
        return found.num_envs, found.gamma, found.epochs

    assert learner("cpu") == (4, 0.5, 2)
    assert learner("cuda") == (8192, 0.5, 7)
    assert learner("cuda", num_envs=9, epochs=1) == (9, 0.5, 1)
    Path("task.toml").write_text(Path("task.toml").read_text() + "epoch=1")
    with pytest.raises(mr.UserError, match=r"tuned\.cuda\.mappo.*'epochs'"):
        learner("cpu")


@NO_GPU
def test_asking_for_a_gpu_that_is_not_there_leaves_nothing_behind(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "cheetah-2x3", "--device", "cuda"])
    assert "CUDA" in capsys.readouterr().err
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        RuntimeError("Failed to allocate 1024 bytes on device 'cuda:0'"),
    ],
)
def test_running_out_of_gpu_memory_names_the_remedy(error):
    with pytest.raises(mr.UserError, match="Lower num_envs"), devices.on_device("meta"):
        raise error
