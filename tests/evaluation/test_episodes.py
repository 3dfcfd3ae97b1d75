import numpy as np
import pytest
from games import QUICK, scenario_of

import marl_robots as mr
from marl_robots.evaluation import episodes
from marl_robots.evaluation.episodes import steps_of
from marl_robots.evaluation.reference import reference_worlds


def test_the_score_equals_a_pettingzoo_loop(hopper_run):
    still = {"reset_noise_scale": 0.0, "max_episode_steps": 1000}
    env, team, earned = mr.parallel_env("hopper-3x1", **still), mr.load_team(hopper_run), []
    seen, _ = env.reset()
    while env.agents:
        seen, rewards, *_ = env.step(team.act(seen))
        earned.append(rewards["agent_0"])
    result = mr.evaluate(hopper_run, 3, env=still)
    assert result.returns == pytest.approx([sum(earned)] * 3, rel=1e-3)
    assert result.length_mean == len(earned) < 1000


def test_many_episodes_are_played_in_batches_with_fresh_starts(hopper_run, monkeypatch):
    monkeypatch.setattr(episodes, "MAX_WORLDS", 4)
    result = mr.evaluate(hopper_run, 10)
    assert len(set(result.returns)) == 10
    assert result.return_stderr == pytest.approx(np.std(result.returns, ddof=1) / 10**0.5)


def test_memory_is_cleared_between_episodes():
    run = mr.train("cheetah-2x3", steps=1, **{**QUICK, "learner": {"history": 2, "gru_size": 4}})
    env = mr.make("cheetah-2x3", 1, max_episode_steps=5, reset_noise_scale=0)
    steps = steps_of(mr.load_team(run).policy, env)
    rewards = [next(steps).reward.tolist() for _ in range(10)]
    assert rewards[:5] == rewards[5:]


@pytest.mark.parametrize(
    "env",
    [
        {"agent_conf": "3x1"},
        {"agent_conf": "2|1", "healthy_reward": 2.0},
        {"agent_conf": "3x1", "agent_obsk": "full"},
        {"agent_conf": "3x1", "agent_obsk": 2, "local_categories": [["qvel"]]},
        {"agents": {"ends": ["foot_joint", "thigh_joint"], "knee": ["leg_joint"]}},
        {},
    ],
    ids=str,
)
def test_the_reference_agrees_from_the_same_start(env):
    table = {"scenario": "Hopper", "reset_noise_scale": 0.0, **env}
    ours = mr.make("mamujoco", 1, **table)
    theirs = reference_worlds(scenario_of({"kind": "mamujoco", **table}), 1, seed=0)
    ours.reset(), theirs.reset()
    for _ in range(8):
        actions = ours.random_actions()
        found, expected = ours.step(actions), theirs.step(actions)
        np.testing.assert_allclose(found.observation.flat, expected.observation.flat, atol=1e-5)
        np.testing.assert_allclose(found.reward, expected.reward, atol=1e-5)


def test_a_reference_that_is_broken_upstream_is_refused():
    scenario = scenario_of({"kind": "mamujoco", "scenario": "ManySegmentAnt", "agent_conf": "2x2"})
    with pytest.raises(mr.UserError, match="read the wrong joints"):
        reference_worlds(scenario, 1, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"task": "hopper-2agent"}, "team has 3 agents .* task has 2"),
        ({"env": {"agent_obsk": 2}}, "agent_0 was trained with the inputs"),
    ],
)
def test_another_team_size_or_view_is_a_named_mismatch(hopper_run, change, message):
    with pytest.raises(mr.UserError, match=message):
        mr.evaluate(hopper_run, **change)
