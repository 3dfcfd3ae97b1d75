"""Named sensors for MuJoCo's own fields."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import mujoco
from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.specs import Channel, axes
from marl_robots.scenarios.split.anatomy import Anatomy

VELOCITY_CLIP = 10.0
SPATIAL_INERTIA = ("xx", "yy", "zz", "xy", "xz", "yz", "mx", "my", "mz", "mass")
# MuJoCo's "c" quantities are about the robot's centre of mass, along the world's axes.
COM_FRAME = "world axes at the centre of mass"


@dataclass(frozen=True)
class Sensor:
    """Named readings that are computed together."""

    channels: Sequence[Channel]
    read: Callable[[Physics], Tensor]
    """Returns shape (world, channel)."""
    fields: tuple[str, ...] = ()
    """The derived MjData fields that `read` uses."""


def clipped(channels: Sequence[Channel]) -> list[Channel]:
    """knee.vel becomes knee.clipped_vel."""
    return [
        replace(c, name=re.sub(r"\.(\w+(\.[xyz])?)$", r".clipped_\1", c.name)) for c in channels
    ]


def joint_channels(anatomy: Anatomy, joint: str, field: str) -> list[Channel]:
    """One joint's columns of `qpos`, `qvel` or `qfrc_actuator`."""
    kind = mujoco.mjtJoint(anatomy.model.jnt_type[anatomy.joint_ids[joint]])
    linear, angular = {
        "qpos": (("pos", "m"), ("pos", "rad")),
        "qvel": (("vel", "m/s"), ("angvel", "rad/s")),
        "qfrc_actuator": (("force", "N"), ("torque", "N m")),
    }[field]
    if kind == mujoco.mjtJoint.mjJNT_SLIDE:
        return [Channel(f"{joint}.{linear[0]}", linear[1], "joint")]
    if kind == mujoco.mjtJoint.mjJNT_HINGE:
        return [Channel(f"{joint}.{linear[0]}", angular[1], "joint")]
    free = kind == mujoco.mjtJoint.mjJNT_FREE
    if field == "qpos":
        turning = axes(f"{joint}.quat", "", "world" if free else "parent", "wxyz")
    else:
        turning = axes(f"{joint}.{angular[0]}", angular[1], "body")
    return (axes(f"{joint}.{linear[0]}", linear[1], "world") if free else []) + turning


def body_channels(anatomy: Anatomy, body: int, field: str) -> list[Channel]:
    """One body's row of `xpos`, `cvel`, `cinert` or `cfrc_ext`."""
    name = anatomy.bodies[body]
    if field == "xpos":
        return axes(f"{name}.xpos", "m", "world")
    if field == "cinert":
        units = ["kg m^2"] * 6 + ["kg m"] * 3 + ["kg"]
        return [
            Channel(f"{name}.inertia.{part}", unit, COM_FRAME)
            for part, unit in zip(SPATIAL_INERTIA, units, strict=True)
        ]
    parts = {
        "cvel": (("body_angvel", "rad/s"), ("body_vel", "m/s")),
        "cfrc_ext": (("contact_torque", "N m"), ("contact_force", "N")),
    }[field]
    return [channel for part, unit in parts for channel in axes(f"{name}.{part}", unit, COM_FRAME)]


def joint_sensors(anatomy: Anatomy) -> dict[str, Sensor]:
    def channels(field: str) -> list[Channel]:
        return [c for joint in anatomy.joints for c in joint_channels(anatomy, joint, field)]

    return {
        "qpos": Sensor(channels("qpos"), lambda sim: sim.qpos),
        "qvel": Sensor(channels("qvel"), lambda sim: sim.qvel),
        "qfrc_actuator": whole_field(channels("qfrc_actuator"), "qfrc_actuator"),
    }


def body_sensors(anatomy: Anatomy) -> dict[str, Sensor]:
    bodies = range(anatomy.model.nbody)
    return {
        field: whole_field(
            [c for body in bodies for c in body_channels(anatomy, body, field)], field
        )
        for field in ("xpos", "cvel", "cinert", "cfrc_ext")
    }


def clipping(sensor: Sensor, low: float, high: float) -> Sensor:
    return Sensor(
        clipped(sensor.channels), lambda sim: sensor.read(sim).clamp(low, high), sensor.fields
    )


def whole_field(channels: Sequence[Channel], field: str) -> Sensor:
    return Sensor(channels, lambda sim: sim.derived[field].flatten(1), (field,))


def trigonometric(joints: Sequence[str], *functions: str) -> list[Channel]:
    return [Channel(f"{joint}.{name}", "", "joint") for name in functions for joint in joints]


def sines_and_cosines(anatomy: Anatomy) -> list[Sensor]:
    """For a model with one `qpos` value per joint."""
    return [
        Sensor(trigonometric(anatomy.joints, "sin"), lambda sim: sim.qpos.sin()),
        Sensor(trigonometric(anatomy.joints, "cos"), lambda sim: sim.qpos.cos()),
    ]
