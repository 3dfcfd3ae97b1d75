import numpy as np
import pytest
from robot_samples import ARM, BALL, ROVER, joint, link, load, noted, run, twist_of

from marl_robots import UserError

GRIPPER = """<mujoco><worldbody><body><joint name="jaw" type="slide"/><geom size="0.1"/></body>
  </worldbody><actuator><motor name="grip" joint="jaw" {}/></actuator></mujoco>"""


def test_a_motor_without_a_range_is_named():
    with pytest.raises(UserError, match=r"grip.*ctrlrange"):
        load(GRIPPER.format(""), "a.xml")
    robot = load(GRIPPER.format('forcerange="-7 7"'), "a.xml")
    assert (robot.commands[0].high, robot.commands[0].unit) == (7, "N")
    assert "grip" in noted(robot, "repaired")


def test_a_range_of_0_to_255_is_kept():
    robot = load(GRIPPER.format('ctrlrange="0 255" gear="0.1"'), "a.xml")
    (command,) = robot.commands
    assert (command.name, command.low, command.high, command.unit) == ("grip", 0, 255, "ctrl")
    assert run(robot, [127.5], 0.01).qfrc_actuator[0] == pytest.approx(12.75)


@pytest.mark.parametrize("timestep", [0.002, 0.01])
@pytest.mark.parametrize("twist", [(0.5, 0), (0, -2), (-0.3, 1)])
def test_a_twist_drives_at_the_commanded_rates(twist, timestep):
    robot = load(ROVER, drive="twist")
    data = run(robot, [*twist, 0.4], timestep=timestep)
    assert twist_of(data) == pytest.approx(twist, rel=0.05, abs=0.005)
    assert data.qvel @ robot.odometry == pytest.approx(twist, rel=0.02, abs=0.005)
    assert data.joint("a/finger").qpos[0] == pytest.approx(0.4, abs=0.01)


def test_a_twist_is_measured_from_the_wheels():
    robot = load(ROVER, drive="twist", joints=[])
    assert [(c.name, c.unit) for c in robot.commands] == [
        ("twist.linear", "m/s"),
        ("twist.angular", "rad/s"),
    ]
    assert [c.high for c in robot.commands] == pytest.approx([20 * 0.05, 1 / 0.15])
    assert robot.mixing == pytest.approx(np.array([[20, -20], [-3, -3]]))
    assert robot.compiled.actuator_forcerange.tolist() == [[-2, 2], [-2, 2]]


def test_a_swivel_caster_stays_passive():
    swivel = joint("swivel", "continuous", "chassis", "fork", "-0.11 0 -0.02", "0 0 1")
    roller = joint("roller", "continuous", "fork", "skid", "-0.02 0 -0.03")
    fixed = joint("skid", "fixed", "chassis", "skid", "-0.12 0 -0.05")
    text = ROVER.replace(fixed, link("fork", 0.05) + swivel + roller)
    assert load(text).joints == ("left", "right", "finger")
    data = run(load(text, drive="twist", joints=[]), [0.3, 1], 2)
    assert twist_of(data) == pytest.approx((0.3, 1), rel=0.05)


@pytest.mark.parametrize("timestep", [0.001, 0.02])
def test_servos_settle_on_a_tiny_link_with_a_huge_motor(timestep):
    text = ROVER.replace('effort="3"', 'effort="1000"').replace('"0.001"', '"1e-7"')
    data = run(load(text, drive="position", joints=["finger"]), [0.9], 2, timestep)
    finger = data.joint("a/finger")
    assert (finger.qpos[0], finger.qvel[0]) == pytest.approx((0.9, 0), abs=0.01)


def test_velocity_servos_take_the_files_effort_and_the_given_speed():
    robot = load(ARM, "arm.xml", drive="velocity", speed_limit=2)
    assert [(c.high, c.unit) for c in robot.commands] == [(2, "rad/s")] * 2
    assert robot.compiled.actuator_forcerange[:, 1].tolist() == [30, 20]
    assert run(robot, [-0.5, 1], 0.4).qvel == pytest.approx([-0.5, 1], abs=0.06)


def test_a_torque_is_in_newton_metres():
    robot = load(ARM, "arm.xml", drive="torque", home_joints={"shoulder": 0, "elbow": 0})
    weight = 0.5 * 9.81
    holding = [-weight * (0.15 + 0.45), -weight * 0.15]
    assert run(robot, holding, 0.2).qpos == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("drive", ["model", "position"])
def test_joints_left_out_are_held_at_home(drive):
    robot = load(ARM, "arm.xml", drive=drive, joints=["elbow"])
    assert robot.joints == ("elbow",)
    assert run(robot, [0.2]).qpos == pytest.approx([-0.5, 0.2], abs=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"joints": ["fingr"]}, "Did you mean 'finger'"),
        ({"joints": ["thumb"]}, "follows another joint"),
        ({"stiffness": {"lefft": 1}}, "joint in stiffness"),
        ({"home_joints": {"finger": 2}}, "-1 to 1"),
        ({"keyframe": "stand"}, "Unknown keyframe"),
        ({"max_speed": 1}, 'for drive = "twist"'),
        ({"drive": "twist", "base": "fixed"}, "fixed base"),
        ({"drive": "twist", "left_wheels": ["left"]}, "both sides"),
        ({"drive": "twist", "left_wheels": ["right"], "right_wheels": ["left"]}, "swapped"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        load(ROVER, **settings)


def test_self_collision_spares_links_that_overlap_at_home():
    text = ROVER.replace(link("finger", 0.1), link("finger", 0.1, BALL.replace("0.02", "0.04")))
    text = text.replace(link("thumb", 0.1), link("thumb", 0.1, BALL.replace("0.02", "0.04")))
    robot = load(text, self_collision=True, base="fixed")
    assert "finger and thumb" in noted(robot, "dropped")
    assert robot.compiled.geom_conaffinity.all()
    assert run(robot, [0, 0, 0], 0.01).contact.dist.min(initial=0) > -1e-3
