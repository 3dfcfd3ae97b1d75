"""Readings from ROS messages, against the simulator's own."""

import math
from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
import torch
from arms import arms_env, resting
from scipy.spatial.transform import Rotation

import marl_robots as mr
from marl_robots.rehearsal.instruments import Instruments
from marl_robots.runtime import Controller
from marl_robots.runtime.bundle import Bundle
from marl_robots.runtime.hardware import Scan
from marl_robots.runtime.measurements import Measurements
from marl_robots.runtime.ros.messages import decoder
from marl_robots.runtime.ros.settings import Settings
from marl_robots.runtime.senses import resample_scan

Fields = SimpleNamespace


def vector(values, letters="xyz"):
    return Fields(**dict(zip(letters, values, strict=True)))


def readings_of(bundle, agent, values):
    measurements = Measurements(*bundle.agent(agent), 1.0, ())
    measurements.update(values, 0.0)
    return measurements.read(0.0)


@pytest.mark.parametrize("yaw", [0, 90, 180, -135])
def test_messages_give_the_simulators_readings_at_any_yaw_with_a_pitch_of_20(arms_bundle, yaw):
    bundle, env = Bundle.load(arms_bundle), mr.parallel_env("team", **arms_env("."))
    env.reset(seed=yaw + 180)
    model = env.simulation.scenario.compiled
    data = mujoco.MjData(model)
    data.qpos = env.simulation.physics.qpos[0].numpy()
    data.qvel = np.random.default_rng(0).normal(size=model.nv)
    for number in range(3):
        turn = Rotation.from_euler("ZYX", (yaw + 70 * number, 20, 10 * number), degrees=True)
        first = model.jnt_qposadr[model.body(f"arm_{number}/base").jntadr[0]]
        data.qpos[first + 2 : first + 7] = (1.0, *turn.as_quat(scalar_first=True))
    expected, _ = env.reset(options={"qpos": data.qpos, "qvel": data.qvel})
    mujoco.mj_forward(model, data)

    def odometry(name):
        stem, _, number = name.partition("_")
        body = data.body(f"{name}/base" if stem == "arm" else f"{stem}/{number or 0}")
        rates = np.zeros(6)
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body.id, rates, True)
        pose = Fields(position=vector(body.xpos), orientation=vector(body.xquat, "wxyz"))
        return Fields(pose=Fields(pose=pose), twist=Fields(twist=Fields(linear=vector(rates[3:]))))

    for agent in bundle.spec.agents:
        hardware = bundle.robots[agent.name]
        values = dict(zip((c.name for c in agent.inputs), expected[agent.name], strict=True))
        own = odometry(agent.name).pose.pose.orientation
        values |= {f"imu.orientation.{axis}": getattr(own, axis) for axis in "xyzw"}
        for sensor in (each for each in hardware.sensors if each.kind in ("pose", "motion")):
            message = odometry(sensor.subject)
            values |= decoder(sensor, hardware)(message.pose if sensor.kind == "pose" else message)
        found = readings_of(bundle, agent.name, values)
        assert found == pytest.approx(expected[agent.name], abs=1e-5)


def test_the_simulators_instruments_give_back_its_readings_in_tumbling_worlds(arms_bundle):
    bundle, env = Bundle.load(arms_bundle), mr.make("team", 16, **arms_env("."))
    env.reset()
    env.simulation.physics.qvel.normal_(0, 3)
    for _ in range(4):
        seen = env.step(env.random_actions()).observation
    valid = 0
    for world, measured in enumerate(Instruments(bundle, env).measure(seen, slice(None))):
        for agent, own in zip(bundle.spec.agents, seen["group_0"][world], strict=True):
            found = torch.tensor(readings_of(bundle, agent.name, measured[agent.name]))
            torch.testing.assert_close(found, own, atol=1e-4, rtol=1e-4)
            valid += found[[c.name for c in agent.inputs].index("neighbours[1].valid")]
    assert 0 < valid < 48


@pytest.mark.parametrize(
    ("names", "velocities", "fault"),
    [
        (["wrist", "gripper", "shoulder"], [1.0, 2.0, 3.0], ""),
        (
            ["wrist", "gripper", "elbow"],
            [1.0, 2.0, 3.0],
            "shoulder.pos, shoulder.vel never arrived",
        ),
        (["wrist", "gripper", "shoulder"], [], "shoulder.vel, wrist.vel never arrived"),
        (["wrist", "gripper", "shoulder"], [math.nan, 2.0, 3.0], "no finite value for wrist.vel"),
    ],
)
def test_a_joint_state_is_matched_by_name(arms_bundle, names, velocities, fault):
    controller = Controller(arms_bundle, "arm_0", clock=lambda: 0.0)
    sensor = controller.hardware.sensors[0]
    message = Fields(name=names, position=[0.1, 0.2, 0.3], velocity=velocities)
    values = {name: x for name, x in resting(controller).items() if name not in sensor.needs}
    values |= decoder(sensor, controller.hardware)(message)
    controller.update(values)
    assert controller.obstacle() == fault
    if not fault:
        assert readings_of(controller.bundle, "arm_0", values)[:4] == (0.3, 3.0, 0.1, 1.0)


def test_a_real_scan_is_resampled_to_the_trained_rays():
    scan = Scan([math.radians(each) for each in (-135, -45, 45, 135)], 3.5)
    beams = 1 + np.arange(360) / 1000

    def rays():
        return list(resample_scan(scan, beams, 0.0, math.radians(1), 0.1).values())

    assert rays() == pytest.approx([1.225, 1.315, 1.045, 1.135])
    beams[[225, 315, 45, 135, 134]] = (math.inf, -math.inf, 0.0, math.nan, math.nan)
    assert rays() == pytest.approx([3.5, 0.1, 3.5, 1.136])
    beams[80:190] = math.nan
    assert math.isnan(rays()[3])


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"topics.imus": "a"}, "Did you mean 'imu'"),
        ({"topics.imu": "my imu"}, "expected a ROS name"),
        ({"twist_type": "twist"}, "Did you mean 'Twist'"),
        ({"joints": "wrist"}, "a list of names"),
        ({"timeout": 1.0}, "Unknown parameter"),
        ({"safety.timeout": "1"}, "expected seconds"),
    ],
)
def test_a_bad_parameter_is_named(arms_bundle, parameters, message):
    with pytest.raises(mr.UserError, match=message):
        Settings.from_parameters(parameters, *Bundle.load(arms_bundle).agent("arm_0"))
