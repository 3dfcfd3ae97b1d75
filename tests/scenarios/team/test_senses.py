"""Readings against hand calculations."""

import math
from pathlib import Path

import pytest
import torch

import marl_robots as mr

ROVER = {
    "model": "rover",
    "drive": "twist",
    "max_speed": 0.5,
    "max_turn_rate": 3.0,
    "damping": 0.15,
}
POST = {"size": [0.2, 0.2, 0.5], "motion": "fixed"}
ARM = """
<mujoco><worldbody><body name="foot" pos="0 0 0.1"><geom size="0.1"/>
  <body name="hand" pos="0 0 0.3"><joint name="elbow" axis="0 1 0" range="-90 90"/>
    <geom size="0.05" pos="0 0 0.1" mass="2"/></body>
</body></worldbody></mujoco>
"""


def arena(robots, objects=None, **settings):
    Path("rules.py").write_text("def rewards(before, now): return {'up': now.link('world')[:, 2]}")
    return mr.parallel_env(
        "team", robots=robots, objects=objects or {}, rules="rules.py", **settings
    )


def named(env, observations, agent):
    spec = next(each for each in env.team_spec.agents if each.name == agent)
    return dict(zip((c.name for c in spec.inputs), observations[agent].tolist(), strict=True))


def first_readings(env, agent="rover_0"):
    return named(env, env.reset(seed=0)[0], agent)


def drive(env, twist, steps, agent="rover_0"):
    env.reset(seed=0)
    for _ in range(steps):
        observations, *_ = env.step({agent: twist})
    return named(env, observations, agent)


def test_a_tracked_object_is_in_the_robots_own_frame():
    tracker = {"heading": True, "height": True}
    rover = {**ROVER, "start": [1, 1, 90], "tracks": {"post": tracker}}
    seen = first_readings(arena({"rover": rover}, {"post": {**POST, "start": [4, 5, 180]}}))
    expected = {"valid": 1, "x": 4, "y": -3, "range": 5, "bearing.cos": 0.8, "bearing.sin": -0.6}
    expected |= {
        "heading.cos": 0,
        "heading.sin": 1,
        "z": 0.25 - 0.0378,
        "from_it.x": 3,
        "from_it.y": 4,
    }
    assert {name: seen[f"post.{name}"] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_a_reversible_objects_pose_against_a_landmark():
    objects = {"post": {**POST, "start": [4, 5, -120]}, "door": {**POST, "start": [4, 9, 90]}}

    def readings(reach):
        tracks = {"post": {"against": "door", "reversible": True, "range": reach}}
        seen = first_readings(
            arena({"rover": {**ROVER, "start": [1, 1], "tracks": tracks}}, objects)
        )
        return [seen[f"post.against.{part}"] for part in ("x", "y", "cos", "sin")]

    assert readings(10) == pytest.approx([-4, 0, 0.75**0.5, -0.5], abs=1e-4)
    assert not any(readings(6))


@pytest.mark.parametrize(
    ("tracker", "valid"),
    [
        ({"range": 5.1}, 1),
        ({"range": 4.9}, 0),
        ({"field_of_view": 75}, 1),
        ({"field_of_view": 72}, 0),
    ],
)
def test_what_is_out_of_range_or_view_is_all_zeros(tracker, valid):
    rover = {**ROVER, "start": [0, 0], "odometry": False, "tracks": {"post": tracker}}
    seen = first_readings(arena({"rover": rover}, {"post": {**POST, "start": [4, 3]}}))
    assert seen["post.valid"] == any(seen.values()) == valid


def test_neighbours_are_the_nearest_others_in_range_of_any_kind():
    tracker = {"range": 2.5, "slots": 4}
    robots = {
        "rover": {**ROVER, "start": [[0, 0], [2, 0], [0, 3]], "neighbours": tracker},
        "other": {**ROVER, "start": [0, -1]},
    }
    seen = first_readings(arena(robots))
    slots = [[seen[f"neighbours[{i}].{part}"] for part in ("valid", "x", "y")] for i in range(4)]
    assert slots == [[1, 0, -1], [1, 2, 0], [0, 0, 0], [0, 0, 0]]


def test_a_scan_goes_anticlockwise_and_passes_markers():
    objects = {
        "left": {**POST, "start": [-1, 0]},
        "ahead": {**POST, "start": [0, 2]},
        "sign": {**POST, "motion": "marker", "start": [0, 1]},
    }
    rover = {**ROVER, "start": [0, 0, 90], "scan": {"rays": 3, "field_of_view": 270, "range": 3}}
    seen = first_readings(arena({"rover": rover}, objects))
    assert [seen[f"scan[{i}]"] for i in range(3)] == pytest.approx([3, 1.9, 0.9], abs=1e-4)


def test_a_scan_and_a_marker_keep_the_yaw_that_their_files_give():
    mast = '<body euler="0 0 90" pos="0 0 0.2"><geom size="0.1"/><body name="eye" pos="0.5 0 0"/>'
    Path("mast.xml").write_text(ARM.replace('<body name="foot" pos="0 0 0.1">', mast))
    robot = {"model": "mast.xml", "drive": "position", "start": [0, 0]}
    robot |= {"scan": {"rays": 1, "link": "eye"}, "tracks": {"spot": {"heading": True}}}
    spot = {"shape": "sphere", "size": [0.1], "motion": "marker", "start": [1, 0, 180]}
    env = arena({"mast": robot}, {"post": {**POST, "start": [0, 2.1]}, "spot": spot})
    seen = first_readings(env, "mast_0")
    assert (seen["scan[0]"], seen["spot.heading.sin"]) == pytest.approx((1.5, 1), abs=1e-4)


def test_the_rover_follows_its_twist_and_its_sensors_agree():
    rover = {**ROVER, "start": [0, 0], "imu": True, "encoders": True, "force": ["deck"]}
    env = arena({"rover": rover})
    seen = drive(env, [0.3, 1.0], 20)
    assert env.simulation.physics.qvel[0, :2].norm() == pytest.approx(0.3, rel=0.03)
    expected = {
        "odometry.linear": 0.3,
        "odometry.angular": 1.0,
        "imu.angvel.z": 1.0,
        "imu.up.z": 1.0,
        "imu.accel.z": 9.81,
        "left_wheel.vel": (0.3 - 0.115) / 0.038,
        "deck.force.z": 0.2 * 9.81,
    }
    assert {name: seen[name] for name in expected} == pytest.approx(expected, rel=0.04)
    assert seen["imu.accel.y"] == pytest.approx(0.3 * 1.0, abs=0.1), "centripetal"


def test_a_twist_past_its_limit_is_clamped():
    env = arena({"rover": {**ROVER, "start": [0, 0]}})
    assert drive(env, [5.0, 0.0], 20)["odometry.linear"] == pytest.approx(0.5, rel=0.02)


def test_fixed_arms_stand_where_they_are_put_and_only_their_own_commands_move_them():
    Path("arm.xml").write_text(ARM)
    arm = {"model": "arm.xml", "drive": "position", "start": [[1, 0, 90], [0, 2, 0.5, 0]]}
    rover = {**ROVER, "start": [-1, 0], "tracks": {"arm": {"heading": True}}}
    env = arena({"arm": arm, "rover": rover})
    env.reset()
    for _ in range(15):
        seen, *_ = env.step({"arm_0": [0.0], "arm_1": [0.5], "rover_0": [0.0, 0.0]})
    angles = [named(env, seen, f"arm_{i}")["elbow.pos"] for i in range(2)]
    assert angles == pytest.approx([0, 0.5], abs=0.05)
    tracked = named(env, seen, "rover_0")
    found = [tracked[f"arm[0].{part}"] for part in ("x", "y", "heading.sin")]
    assert found == pytest.approx([2, 0, 1], abs=0.01)
    world = env.simulation.scenario.look(env.simulation.physics)
    assert world.link("arm_1/hand")[0].tolist() == pytest.approx([0, 2, 0.9], abs=1e-4)
    assert float(world.joint("arm_1/elbow")[0]) == pytest.approx(angles[1])


def test_what_a_robot_cannot_sense_does_not_reach_it():
    env = mr.make("transport-carry", 1)
    before = env.reset()["group_0"].clone()
    env.simulation.physics.qpos[0, -9:-7] += 5
    after = env.simulation.read()[:, : before.numel()].view_as(before)
    assert torch.equal(after[0, 0], before[0, 0])
    assert not torch.equal(after[0, 1], before[0, 1])


def test_starts_stay_within_their_spread_and_use_all_of_it():
    rover = {**ROVER, "start": [1, 2, 90], "spread": [0.1, 0.5, 30]}
    box = {"size": [0.2, 0.2, 0.2], "start": [-3, 0, 45], "spread": [0, 0, 10]}
    scenario = arena({"rover": rover}, {"box": box}).simulation.scenario
    world = scenario.imagine(*scenario.start(2000, torch.Generator().manual_seed(0)))
    place, yaw = world.robots.place, world.robots.heading.angle() * 180 / math.pi
    found = (place.real, place.imag, yaw, world["box"].heading.angle() * 180 / math.pi)
    spans = [float(end) for each in found for end in each.aminmax()]
    assert spans == pytest.approx([0.9, 1.1, 1.5, 2.5, 60, 120, 35, 55], rel=0.01)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sacn": {}}, "Did you mean 'scan'"),
        ({"scan": {"ray": 3}}, "Did you mean 'rays'"),
        ({"scan": {"link": "left_wheel"}}, "must be fixed to the base"),
        ({"imu": "dek"}, "Did you mean 'deck'"),
        ({"tracks": {"pots": {}}}, "Did you mean 'post'"),
        ({"neighbours": {"field_of_view": 400}}, "less than or equal to 360"),
        ({"odometry": False}, "senses nothing"),
        ({"count": 2, "start": [0, 0]}, "one start for each"),
        ({"spread": [1, 1, 1]}, "about its start"),
        ({"count": 65}, "less than or equal to 64"),
        ({"model": "missing.urdf"}, "env.robots.rover.*missing.urdf"),
    ],
)
def test_a_mistake_in_a_robots_table_is_named(change, message):
    with pytest.raises(mr.UserError, match=message):
        arena({"rover": ROVER | change}, {"post": {**POST, "start": [4, 3]}})
