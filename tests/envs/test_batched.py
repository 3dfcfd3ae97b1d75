import math
from pathlib import Path

import numpy as np
import pytest
import torch

import marl_robots as mr
from marl_robots.core.shipped import shipped_tasks


def zeros(env):
    return {name: torch.zeros_like(value) for name, value in env.random_actions().items()}


@pytest.mark.parametrize("task", shipped_tasks())
def test_each_world_behaves_like_the_pettingzoo_env(task):
    env, single = mr.make(task, num_envs=3), mr.parallel_env(task)
    env.reset()
    physics = env.simulation.physics
    single.reset(options={"qpos": physics.qpos[1].numpy(), "qvel": physics.qvel[1].numpy()})
    for _ in range(5):
        actions = env.random_actions()
        step = env.step(actions)
        places = {a.name: (g.name, i) for g in env.spec.groups for i, a in enumerate(g.agents)}
        seen, rewards, *_ = single.step(
            {a: actions[g][1, i].numpy() for a, (g, i) in places.items()}
        )
        for agent, (group, index) in places.items():
            np.testing.assert_allclose(step.observation[group][1, index], seen[agent], atol=1e-5)
        np.testing.assert_allclose(step.reward[1], list(rewards.values()), atol=1e-5)
        np.testing.assert_allclose(step.observation.state[1], single.state(), atol=1e-5)
        assert torch.allclose(step.terms.sum(dim=1), step.reward.mean(dim=1), atol=1e-6)


def test_a_step_returns_the_last_observation_and_the_new_episodes_first():
    limited, endless = (mr.make("cheetah-2x3", 4, max_episode_steps=n) for n in (3, 1000))
    limited.reset(), endless.reset()
    for number in (1, 2, 3):
        actions = limited.random_actions()
        step, going_on = limited.step(actions), endless.step(actions)
        assert step.truncated.tolist() == [number == 3] * 4
    assert not step.terminated.any()
    assert torch.equal(step.last_observation.flat, going_on.observation.flat)
    assert step.observation.state.abs().max() < 0.5 < step.last_observation.state.abs().max()


def test_falling_on_the_last_step_terminates_and_does_not_truncate():
    env = mr.make("hopper-3x1", 3, max_episode_steps=1)
    env.reset()
    env.simulation.physics.qpos[:2, 2] = 0.5
    step = env.step(zeros(env))
    assert step.terminated.tolist() == [True, True, False]
    assert step.truncated.tolist() == [False, False, True]
    assert step.terms[:, env.term_names.index("healthy")].tolist() == [0, 0, 1]


@pytest.mark.parametrize("task", ["cheetah-2x3", "hopper-3x1", "ant-4x2"])
@pytest.mark.parametrize("velocity", [math.nan, 1e12])
def test_a_diverged_world_is_flagged_and_harms_no_other(task, velocity, capfd):
    env, twin = mr.make(task, 3), mr.make(task, 3)
    env.reset(), twin.reset()
    env.simulation.physics.qvel[1, 0] = velocity
    step, expected = env.step(zeros(env)), twin.step(zeros(env))
    assert step.diverged.tolist() == step.truncated.tolist() == [False, True, False]
    assert not step.terminated.any()
    assert not step.reward[1].any()
    assert step.last_observation.flat.abs().max() < 100
    assert torch.equal(step.observation.flat[::2], expected.observation.flat[::2])
    assert not env.step(zeros(env)).diverged.any()
    assert capfd.readouterr() == ("", "")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("task", ["cheetah-2x3", "ant-4x2"])
def test_a_reset_leaves_no_trace_of_a_violent_episode(task):
    used, fresh = mr.make(task, 2, seed=1), mr.make(task, 2, seed=7)
    used.reset()
    used.simulation.physics.qvel += 30
    for _ in range(10):
        used.step(used.random_actions())
    assert torch.equal(used.reset(seed=7).flat, fresh.reset().flat)
    for _ in range(10):
        actions = fresh.random_actions()
        assert torch.equal(
            used.step(actions).observation.flat, fresh.step(actions).observation.flat
        )


def test_no_two_worlds_share_a_start_across_neighbouring_seeds():
    starts = torch.cat([mr.make("cheetah-2x3", 64, seed=seed).reset().state for seed in (0, 1)])
    assert len(starts.unique(dim=0)) == 128


def test_reward_weights_can_be_changed_by_name():
    plain, changed = mr.make("cheetah-2x3", 2), mr.make("cheetah-2x3", 2, rewards={"control": -1})
    plain.reset(), changed.reset()
    actions = plain.random_actions()
    effort = actions["group_0"].square().sum(dim=(1, 2))
    difference = plain.step(actions).reward - changed.step(actions).reward
    assert torch.allclose(difference[:, 0], 0.9 * effort)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a: {"group_0": a[:, :1]}, r"\(4, 2, 3\).*got.*\(4, 1, 3\)"),
        (lambda a: {"agents": a}, "group_0"),
        (lambda a: a, "dict of tensors"),
        (lambda a: {"group_0": a.numpy()}, "ndarray"),
        (
            lambda a: {"group_0": a.index_fill(1, torch.tensor(1), math.nan)},
            "agent_1 for fthigh is nan",
        ),
        (lambda a: {"group_0": a.index_fill(0, torch.tensor(2), math.inf)}, "inf in world 2"),
    ],
)
def test_bad_actions_are_refused_and_change_nothing(spoil, message):
    env = mr.make("cheetah-2x3", 4)
    env.reset()
    before = env.state_dict()["physics"]["state"]
    with pytest.raises(mr.UserError, match=message):
        env.step(spoil(env.random_actions()["group_0"]))
    assert torch.equal(env.state_dict()["physics"]["state"], before)


def test_step_needs_a_reset_first():
    env = mr.make("cheetah-2x3", 1)
    with pytest.raises(mr.UserError, match="reset"):
        env.step(env.random_actions())
