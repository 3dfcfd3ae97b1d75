"""What a robot measures on board. Each reading is of shape (world, robot, channel)."""

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.physics import SOLID_GROUPS, Physics
from marl_robots.core.specs import Channel, axes
from marl_robots.scenarios.team.members import Scan, Squad
from marl_robots.scenarios.team.world import World, seen_from

CLEAR_OF_BODY = 0.005
Kind = mujoco.mjtSensor
IMU = {"angvel": (Kind.mjSENS_GYRO, "rad/s"), "accel": (Kind.mjSENS_ACCELEROMETER, "m/s^2")}
WRENCH = {"force": (Kind.mjSENS_FORCE, "N"), "torque": (Kind.mjSENS_TORQUE, "N m")}


class Sense(NamedTuple):
    channels: Sequence[Channel]
    read: Callable[[Physics, World], Tensor]
    fields: tuple[str, ...] = ()


def _link(squad: Squad, name: str | bool | None, setting: str) -> str:
    model = squad.robot.compiled
    links = [model.body(number).name for number in range(1, model.nbody)]
    if isinstance(name, str) and name not in links:
        raise unknown_name(f"link in env.robots.{squad.name}.{setting}", name, links)
    return name if isinstance(name, str) else squad.robot.base_body


def _instruments(squad: Squad) -> Iterator[tuple[str, str, mujoco.mjtSensor, str]]:
    """Those that MuJoCo computes: the name, the link, the type and the unit of each."""
    if squad.kind.imu:
        link = _link(squad, squad.kind.imu, "imu")
        yield from ((f"imu.{name}", link, *rest) for name, rest in IMU.items())
        yield "imu.up", link, Kind.mjSENS_FRAMEZAXIS, ""
    for link in dict.fromkeys(squad.kind.force):
        _link(squad, link, "force")
        yield from ((f"{link}.{name}", link, *rest) for name, rest in WRENCH.items())


def install(scene: mujoco.MjSpec, squad: Squad) -> None:
    for name, link, kind, _ in _instruments(squad):
        for robot in squad.names:
            label = f"{robot}/sensed {name}"
            scene.body(f"{robot}/{link}").add_site(name=label, group=5)
            sensor = scene.add_sensor(name=label, type=kind)
            sensor.objtype, sensor.objname = mujoco.mjtObj.mjOBJ_SITE, label
            if kind == Kind.mjSENS_FRAMEZAXIS:
                # The world's z axis, seen from the link.
                sensor.reftype, sensor.refname = sensor.objtype, label
                sensor.objtype, sensor.objname = mujoco.mjtObj.mjOBJ_XBODY, "world"


def on_board(model: mujoco.MjModel, squad: Squad) -> Iterator[Sense]:
    kind, robot = squad.kind, squad.robot
    if (has_limbs(squad) if kind.encoders is None else kind.encoders) and robot.joints:
        encoders = encoder_columns(model, squad)
        table = torch.tensor(list(encoders.values())).T
        yield Sense(list(encoders), lambda _, world: world.state[:, table])
    if robot.odometry is not None if kind.odometry is None else kind.odometry:
        yield _odometry(model, squad)
    if instruments := list(_instruments(squad)):
        channels = [c for name, link, _, unit in instruments for c in axes(name, unit, link)]
        columns = torch.tensor(
            [
                [
                    model.sensor(f"{each}/sensed {name}").adr[0] + i
                    for name, *_ in instruments
                    for i in range(3)
                ]
                for each in squad.names
            ]
        )
        yield Sense(
            channels, lambda sim, _: sim.derived["sensordata"][:, columns].float(), ("sensordata",)
        )
    if kind.scan is not None:
        yield _scan(model, squad, kind.scan)


def has_limbs(squad: Squad) -> bool:
    return squad.robot.odometry is None or len(squad.robot.commands) > 2


def encoder_columns(model: mujoco.MjModel, squad: Squad) -> dict[Channel, list[int]]:
    """A joint that turns without end, such as a wheel, gives its velocity alone, unless it is
    driven to a position."""
    columns = {}
    for name in squad.robot.joints:
        joints = [model.joint(f"{robot}/{name}") for robot in squad.names]
        unit = "m" if joints[0].type[0] == mujoco.mjtJoint.mjJNT_SLIDE else "rad"
        is_servo = any(c.name == name and c.unit == unit for c in squad.robot.commands)
        if joints[0].limited[0] or unit == "m" or is_servo:
            columns[Channel(f"{name}.pos", unit, "joint")] = [int(j.qposadr[0]) for j in joints]
        rates = [int(model.nq + joint.dofadr[0]) for joint in joints]
        columns[Channel(f"{name}.vel", f"{unit}/s", "joint")] = rates
    return columns


def _odometry(model: mujoco.MjModel, squad: Squad) -> Sense:
    """From the wheels, slip and all. Without a twist, it stands for a velocity estimator."""
    robot = squad.robot
    channels = [
        Channel("odometry.linear", "m/s", "base"),
        Channel("odometry.angular", "rad/s", "base"),
    ]
    if robot.odometry is None:

        def estimate(_: Physics, world: World) -> Tensor:
            own = world[squad.name]
            local = seen_from(own.heading, own.velocity)
            return torch.stack((local.real, own.turn_rate, local.imag), dim=2)

        return Sense([*channels, Channel("odometry.sideways", "m/s", "base")], estimate)
    first = model.nq + int(model.body(f"{squad.names[0]}/{robot.base_body}").dofadr[0])
    shape, rates = (len(squad.names), robot.compiled.nv), torch.tensor(robot.odometry).float()
    span = slice(first, first + math.prod(shape))
    return Sense(channels, lambda _, world: world.state[:, span].unflatten(1, shape) @ rates)


def _scan(model: mujoco.MjModel, squad: Squad, scan: Scan) -> Sense:
    """Level rays from the link's place in the home pose, anticlockwise from the right."""
    link, alone = _link(squad, scan.link, "scan.link"), squad.robot.compiled
    if alone.body(link).weldid[0] != alone.body(squad.robot.base_body).weldid[0]:
        raise UserError(f"A scan's link must be fixed to the base, and {link} is not. Use another.")
    data = mujoco.MjData(alone)
    data.qpos[:] = squad.robot.home
    mujoco.mj_kinematics(alone, data)
    x, y, z = (data.body(link).xpos - data.body(squad.robot.base_body).xpos).tolist()
    forwards = data.body(squad.robot.base_body).xmat[[0, 3]]
    home_yaw = math.atan2(forwards[1], forwards[0])
    mount = complex(x, y) * cmath.exp(-1j * home_yaw)
    angles = np.array(scan.angles)
    fan = torch.tensor(np.exp(1j * angles), dtype=torch.complex64)
    # A ray sets out from where it leaves the robot's own body, which is found from outside.
    far, groups = 10 * squad.robot.radius + 1, np.array(SOLID_GROUPS, np.uint8)
    inward = [
        mujoco.mj_ray(alone, data, data.body(link).xpos + far * aim, -aim, groups, True, -1, None)
        for aim in (np.array([math.cos(each), math.sin(each), 0]) for each in angles + home_yaw)
    ]
    blind = torch.tensor(
        [max(0.0, far - each) + CLEAR_OF_BODY if each >= 0 else 0.0 for each in inward]
    )

    def read(sim: Physics, world: World) -> Tensor:
        own = world[squad.name]
        aims = own.heading.unsqueeze(2) * fan
        places = (own.place + own.heading * mount).unsqueeze(2) + aims * blind
        heights = (own.height + z).unsqueeze(2).expand_as(places.real)
        origins = torch.stack((places.real, places.imag, heights), dim=3).flatten(1, 2)
        directions = functional.pad(torch.view_as_real(aims), (0, 1)).flatten(1, 2)
        found = sim.cast(origins, directions).float().unflatten(1, (-1, scan.rays))
        return (found + blind).masked_fill(found < 0, scan.range).clamp_(max=scan.range)

    return Sense([Channel(f"scan[{i}]", "m", link) for i in range(scan.rays)], read)
