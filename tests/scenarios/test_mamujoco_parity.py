"""Our split bodies against Gymnasium-Robotics' own, step by step."""

import gymnasium
import mujoco
import numpy as np
import pytest
import torch
from games import scenario_of

import marl_robots as mr
from marl_robots.scenarios.split.upstream import import_mamujoco

pytestmark = pytest.mark.filterwarnings("ignore:.*settotalmass")

SPLITS = [
    ("Ant", "2x4"),
    ("Ant", "2x4d"),
    ("Ant", "4x2"),
    ("HalfCheetah", "2x3"),
    ("HalfCheetah", "6x1"),
    ("Hopper", "3x1"),
    ("Humanoid", "9|8"),
    ("HumanoidStandup", "9|8"),
    ("ManySegmentSwimmer", "2x1"),
    ("ManySegmentSwimmer", "6x2"),
    ("Reacher", "2x1"),
    ("Swimmer", "2x1"),
    ("Walker2d", "2x3"),
]
GYMNASIUM_BODIES = [
    *sorted({scenario for scenario, _ in SPLITS} - {"ManySegmentSwimmer"}),
    "InvertedDoublePendulum",
    "InvertedPendulum",
    "Pusher",
]


def upstream_env(**arguments):
    return import_mamujoco("mamujoco_v1").parallel_env(**arguments)


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-6)


def assert_same_episode(steps=40, arrange=lambda values: values, **arguments):
    ours, theirs = mr.parallel_env("mamujoco", **arguments), upstream_env(**arguments)
    data = theirs.single_agent_env.unwrapped.data
    expected, _ = theirs.reset(seed=3)
    seen, _ = ours.reset(options={"qpos": data.qpos, "qvel": data.qvel})
    assert ours.possible_agents == theirs.possible_agents
    for agent in theirs.possible_agents:
        assert ours.action_space(agent) == theirs.action_space(agent)
        assert ours.observation_space(agent) == theirs.observation_space(agent)
        assert_close(arrange(seen[agent]), arrange(expected[agent]))
    rng = np.random.default_rng(0)
    for _ in range(steps):
        spaces = {agent: theirs.action_space(agent) for agent in theirs.agents}
        actions = {a: rng.uniform(1.2 * box.low, 1.2 * box.high) for a, box in spaces.items()}
        got, wanted = ours.step(actions), theirs.step(actions)
        for agent in actions:
            assert_close(arrange(got[0][agent]), arrange(wanted[0][agent]))
            assert_close(got[1][agent], wanted[1][agent])
        assert got[2:4] == wanted[2:4]
        assert_close(ours.state(), theirs.state())
        assert ours.agents == theirs.agents
        if not ours.agents:
            break


@pytest.mark.parametrize("depth", [0, 1, 2, 7, None])
@pytest.mark.parametrize(("scenario", "conf"), SPLITS)
def test_each_split_at_each_depth(scenario, conf, depth):
    assert_same_episode(scenario=scenario, agent_conf=conf, agent_obsk=depth)


@pytest.mark.parametrize("scenario", GYMNASIUM_BODIES)
def test_each_body_as_one_agent(scenario):
    # Over longer episodes, Ant's contacts amplify round-off past any tolerance.
    assert_same_episode(steps=50, scenario=scenario, agent_conf=None)


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_pusher_has_the_same_readings_in_a_fixed_order(depth):
    # Upstream gives three joints one label, so their order there depends on memory addresses.
    assert_same_episode(arrange=np.sort, scenario="Pusher", agent_conf="3p", agent_obsk=depth)


@pytest.mark.parametrize(
    "arguments",
    [
        {"local_categories": [["qvel"], ["qpos", "qvel"]], "global_categories": ("qvel",)},
        {"ctrl_cost_weight": 0.3, "forward_reward_weight": 2.0, "healthy_reward": 0.5},
        {"terminate_when_unhealthy": False, "healthy_angle_range": (-0.05, 0.05)},
        {"healthy_state_range": (-3.0, 3.0)},
        {"frame_skip": 2, "max_episode_steps": 7},
    ],
)
def test_upstream_keyword_arguments(arguments):
    assert_same_episode(scenario="Hopper", agent_conf="3x1", **arguments)


@pytest.mark.parametrize("scenario", GYMNASIUM_BODIES)
def test_starts_and_time_limit_match_gymnasium(scenario):
    ours = scenario_of({"kind": "mamujoco", "scenario": scenario})
    theirs = gymnasium.make(f"{scenario}-v5")
    assert ours.max_episode_steps == theirs.spec.max_episode_steps
    theirs.reset(seed=0)
    expected = []
    for _ in range(1000):
        theirs.reset()
        expected.append(theirs.unwrapped.state_vector())
    drawn = torch.cat(ours.start(4000, torch.Generator().manual_seed(0)), dim=1).numpy()
    spread = np.std(expected, axis=0)
    assert (abs(drawn.mean(axis=0) - np.mean(expected, axis=0)) <= 0.2 * spread + 1e-12).all()
    np.testing.assert_allclose(drawn.std(axis=0), spread, rtol=0.12, atol=1e-12)


def test_many_segment_ant_matches_upstream_as_one_agent():
    assert_same_episode(scenario="ManySegmentAnt", agent_conf="2x2", agent_obsk=None)


def test_many_segment_ant_sees_and_drives_its_own_joints():
    env = mr.parallel_env("mamujoco", scenario="ManySegmentAnt", agent_conf="3x1")
    middle = env.team_spec.agents[1]
    assert [c.name for c in middle.outputs] == ["hip1_1", "ankle1_1", "hip2_1", "ankle2_1"]
    model = env.simulation.scenario.compiled
    qpos = model.qpos0 + np.linspace(0, 0.1, model.nq)
    seen, _ = env.reset(options={"qpos": qpos})
    named = dict(zip((c.name for c in middle.inputs), seen["agent_1"], strict=True))
    joints = {name.removesuffix(".pos") for name in named if name.endswith(".pos")}
    assert joints == {c.name for c in middle.outputs} | {"hip1_0", "hip2_0", "hip1_2", "hip2_2"}
    for joint in joints:
        assert named[f"{joint}.pos"] == qpos[model.joint(joint).qposadr[0]]


def test_coupled_cheetah_against_plain_mujoco():
    env = mr.parallel_env("mamujoco", scenario="CoupledHalfCheetah", agent_conf="1p1")
    model = env.simulation.scenario.compiled
    data = mujoco.MjData(model)
    rng = np.random.default_rng(0)
    data.qpos += rng.uniform(-0.1, 0.1, model.nq)
    env.reset(options={"qpos": data.qpos, "qvel": data.qvel})
    for _ in range(10):
        data.ctrl = rng.uniform(-1, 1, 12)
        before = data.qpos[[0, 9]]
        mujoco.mj_step(model, data, 5)
        seen, reward, *_ = env.step({"agent_0": data.ctrl[:6], "agent_1": data.ctrl[6:]})
        speed = (data.qpos[[0, 9]] - before).mean() / 0.05
        assert_close(reward["agent_0"], speed - 0.1 * np.square(data.ctrl).sum() / 2)
    second = env.team_spec.agents[1]
    named = dict(zip((c.name for c in second.inputs), seen["agent_1"], strict=True))
    pull = data.site("t1").xpos - data.site("t0").xpos
    assert_close(named["tendon.length"], np.linalg.norm(pull))
    assert_close(named["tendon.jacobian.rootz1"], pull[2] / np.linalg.norm(pull))
    assert_close(named["bthigh1.pos"], data.joint("bthigh1").qpos[0])
    first = dict(
        zip((c.name for c in env.team_spec.agents[0].inputs), seen["agent_0"], strict=True)
    )
    assert_close(first["bthigh0.pos"], data.joint("bthigh0").qpos[0])
    assert env.state().shape == (40,)
