import math
from pathlib import Path

import numpy as np
import pytest
import torch
from games import SMALL

import marl_robots as mr

GAMES = ["sumo", "run-to-goal", "you-shall-not-pass", "kick-and-defend"]
FALLEN = "fallen"


def staged(task, first, second, ball=None, ball_speed=0.0, touched=False, **settings):
    """Each robot is given an (x, y), and may be on its back."""
    env = mr.parallel_env(task, **settings)
    game = env.simulation.scenario
    qpos, qvel = (each[0].numpy() for each in game.start(1, torch.Generator().manual_seed(0)))
    for base, (x, y, *how) in zip(game.bases, (first, second), strict=True):
        at = game.compiled.jnt_qposadr[game.compiled.body(base).jntadr[0]]
        qpos[at : at + 2], qpos[at + 3 : at + 7] = (x, y), (0, 1, 0, 0) if how else (1, 0, 0, 0)
    if ball is not None:
        joint = game.compiled.joint("ball/0")
        qpos[joint.qposadr[0] :][:2], qvel[joint.dofadr[0]] = ball, ball_speed
    qpos[game.compiled.joint("referee/0/y").qposadr[0]] = touched
    env.reset(options={"qpos": qpos, "qvel": qvel})
    return env


def step(env):
    return env.step({agent: np.zeros(env.action_space(agent).shape) for agent in env.agents})


LAST = {"max_episode_steps": 1}
APART = ((-1.5, 0), (1.5, 0))
PENALTY = ((-2, 0), (4, 0))


@pytest.mark.parametrize(
    ("task", "places", "more", "winner", "paid"),
    [
        ("sumo", ((0, 0), (2.6, 0)), {"touched": True}, "home", (1, -1)),
        ("sumo", ((0, 0), (2.6, 0)), {}, "home", (0, -1)),
        ("sumo", ((-1.5, 0, FALLEN), (1.5, 0)), {"touched": True}, "away", (-1, 1)),
        ("sumo", ((-2.6, 0), (2.6, 0)), {"touched": True}, None, (-1, -1)),
        ("sumo", APART, LAST, None, (-1, -1)),
        ("run-to-goal", ((4.1, 0), (0, 0)), {}, "home", (1, -1)),
        ("run-to-goal", ((0, 0), (-4.1, 0)), {}, "away", (-1, 1)),
        ("run-to-goal", ((4.1, 0), (-4.1, 0)), {}, None, (0, 0)),
        ("run-to-goal", ((-1.5, 0, FALLEN), (1.5, 0, FALLEN)), {}, None, (0, 0)),
        ("you-shall-not-pass", ((4.1, 0), (0, 0)), {}, "runner", (1, -1)),
        ("you-shall-not-pass", ((-1.5, 0, FALLEN), (1.5, 0)), {}, "blocker", (-1, 1)),
        ("you-shall-not-pass", ((-1.5, 0), (1.5, 0, FALLEN)), LAST, "blocker", (-1, 0)),
        ("kick-and-defend", PENALTY, {"ball": (5.1, 2)}, "kicker", (1, -1)),
        ("kick-and-defend", PENALTY, {"ball": (5.1, 3)}, "keeper", (-1, 1.5)),
        (
            "kick-and-defend",
            PENALTY,
            {"ball": (2, 0), "ball_speed": -2, "touched": True},
            "keeper",
            (-1, 2),
        ),
        ("kick-and-defend", ((-2, 0, FALLEN), (4, 0, FALLEN)), {}, "keeper", (-1, 1)),
        ("kick-and-defend", ((-2, 0), (2.4, 0)), {}, "kicker", (1, -1)),
        ("kick-and-defend", PENALTY, LAST, "keeper", (-1, 1.5)),
    ],
)
def test_each_ending(task, places, more, winner, paid):
    _, _, terminated, _, infos = step(staged(task, *places, **more))
    assert all(terminated.values())
    assert [(each["winner"], each["reward_outcome"]) for each in infos.values()] == [
        (winner, x) for x in paid
    ]


@pytest.mark.parametrize(
    ("task", "places"),
    [
        ("run-to-goal", ((-4.1, 0, FALLEN), (4.1, 0))),
        ("you-shall-not-pass", ((0, 0), (-4.1, 0, FALLEN))),
        ("kick-and-defend", ((-2, 0, FALLEN), (4, 0))),
    ],
)
def test_what_does_not_end_a_game(task, places):
    assert not any(step(staged(task, *places))[2].values())


def test_a_touch_is_remembered():
    env = staged("sumo", (-0.5, 0), (0.5, 0))
    column = [channel.name for channel in env.team_spec.agents[0].inputs].index("touched")
    physics, game = env.simulation.physics, env.simulation.scenario
    assert [step(env)[0]["home"][column] for _ in range(3)][-1] == 1
    physics.qpos[0, game.compiled.joint("body_0/root").qposadr[0]] = -2
    assert [step(env)[0]["away"][column] for _ in range(3)][-1] == 1
    apart = staged("sumo", *APART)
    assert [step(apart)[0]["home"][column] for _ in range(3)][-1] == 0


def test_the_walls_keep_a_robot_in_the_lane():
    env = staged("run-to-goal", (-1.5, 1), (1.5, 0))
    joint, physics = env.simulation.scenario.compiled.joint("body_0/root"), env.simulation.physics
    physics.qvel[0, joint.dofadr[0] + 1 :][:2] = 5
    for _ in range(15):
        step(env)
    assert physics.qpos[0, joint.qposadr[0] + 1] < 2


@pytest.mark.parametrize("task", ["sumo", "run-to-goal"])
def test_turning_the_arena_round_swaps_what_the_sides_see(task):
    env = mr.make(task, 4)
    env.reset()
    for _ in range(3):
        seen = env.step(env.random_actions()).observation
    physics = env.simulation.physics
    qpos, qvel = physics.qpos[:, 2:].view(4, 2, 15), physics.qvel[:, 2:].view(4, 2, 14)
    qpos[:], qvel[:] = qpos.flip(1), qvel.flip(1)
    qpos[..., :2] *= -1
    qvel[..., :2] *= -1
    qpos[..., 3:7] = qpos[..., 3:7].flip(2) * torch.tensor([-1, -1, 1, 1])
    turned = env.load_state_dict(env.state_dict())
    assert torch.allclose(turned["group_0"], seen["group_1"], atol=1e-4)


@pytest.mark.parametrize("body", ["ant", "humanoid"])
@pytest.mark.parametrize("task", GAMES)
def test_each_body_starts_standing_apart_and_plays_the_clock_out(task, body):
    env = mr.make(task, 16, robots={"body": {"model": body}}, max_episode_steps=3)
    env.reset()
    game = env.simulation.scenario
    places = game.mark(env.simulation.physics).robots.place
    assert (places[:, 0] - places[:, 1]).abs().min() > 2 * game.body.robot.radius
    still = {name: 0 * each for name, each in env.random_actions().items()}
    assert [env.step(still).terminated.float().mean() for _ in range(3)] == [0, 0, 1]


def test_a_run_copies_a_users_body_but_not_gymnasiums():
    cart = Path(__file__).parents[3] / "docs/tutorial/cart.urdf"
    for body, copies in (({"model": str(cart), "drive": "twist"}, 1), ({"model": "ant"}, 0)):
        env = {"robots": {"body": body}, "max_episode_steps": 5}
        run = mr.train("sumo", steps=64, env=env, learner=SMALL, progress=False)
        assert len(list(run.path.glob("*.mjz"))) == copies
        assert mr.evaluate(run, 2).length_mean == 5


def test_a_learning_prey_is_paid_the_opposite_and_wins_by_lasting():
    env = mr.make("predator-prey", 2, learning_prey=True, max_episode_steps=1)
    env.reset()
    qpos = env.simulation.physics.qpos.view(2, 4, -1)
    qpos[0, 0, :2] = qpos[0, 3, :2] + 2.05 * env.simulation.scenario.radii[0] / math.sqrt(2)
    result = env.step({name: 0 * each for name, each in env.random_actions().items()})
    assert result.verdict.tolist() == [1, -1]
    assert torch.allclose(result.reward[:, 3], -result.reward[:, :3].mean(dim=1))


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("sumo", {"ring_radius": 1}, "ring is too small"),
        ("run-to-goal", {"width": 1}, "lane is too small"),
        ("sumo", {"robots": {"other": {"model": "rover"}}}, "one body"),
        ("sumo", {"robots": {"body": {"start": [0, 0]}}}, "places the robots"),
        ("soccer-2v2", {"team_size": 12}, "team_size"),
        ("soccer-2v2", {"control_period": 0.012}, "whole times"),
    ],
)
def test_mistakes_are_named(task, settings, message):
    with pytest.raises(mr.UserError, match=message):
        mr.make(task, 1, **settings)
