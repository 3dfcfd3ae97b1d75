"""The arena: a floor, and the objects on it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import mujoco
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from marl_robots.core.errors import UserError
from marl_robots.core.physics import MARKER_GROUP
from marl_robots.core.settings import Fraction, Positive
from marl_robots.robots.posed import yaw_quat
from marl_robots.scenarios.team.members import Poses, Spread, unpack_pose

SHAPES = {"box": 3, "cylinder": 2, "sphere": 1}
COLOURS = {
    "free": (0.76, 0.6, 0.42),
    "sliding": (0.76, 0.6, 0.42),
    "fixed": (0.45, 0.47, 0.52),
    "marker": (0.2, 0.75, 0.3),
}
GRAVITY = 9.81
# What stands starts this deep, so that rounding does not decide whether it touches at first.
SETTLED = 2e-4
ANCHOR_DISTANCE = 500.0
FEET = 4
# Above MuJoCo's default, at which a load under a steady push would creep.
STICKING_IMPEDANCE = 0.995


@dataclass(frozen=True, kw_only=True)
class Thing:
    """One for each pose in `start`."""

    shape: Literal["box", "cylinder", "sphere"] = "box"
    size: list[Positive]
    """Whole lengths: a box's x, y and z; a diameter and a height; or a diameter."""
    motion: Literal["free", "sliding", "fixed", "marker"] = "free"
    mass: Positive = 1.0
    friction: Positive = 0.5
    start: Annotated[Poses, Field(max_length=256)]
    spread: Spread = (0.0, 0.0, 0.0)
    colour: tuple[Fraction, Fraction, Fraction] | None = None

    def __post_init__(self) -> None:
        if len(self.size) != SHAPES[self.shape]:
            raise UserError(
                f"The size of a {self.shape} has {SHAPES[self.shape]} numbers, not {self.size}. "
                "Give a box's x, y and z, a cylinder's diameter and height, or a sphere's diameter."
            )
        if self.motion == "fixed" and any(self.spread):
            raise UserError("A fixed object cannot have a spread. Remove it.")

    @property
    def half_sides(self) -> tuple[float, float]:
        return self.size[0] / 2, self.size[self.shape == "box"] / 2

    @property
    def radius(self) -> float:
        return math.hypot(*self.half_sides) if self.shape == "box" else self.size[0] / 2

    @property
    def has_yaw(self) -> bool:
        return bool(self.spread[2]) or any(unpack_pose(pose)[3] for pose in self.start)

    def clearance(self, points: NDArray[np.complex128]) -> NDArray[np.float64]:
        """From each point to the nearest spot that one of these may cover at a start."""
        gaps = []
        for x, y, _, yaw in map(unpack_pose, self.start):
            local = (points - complex(x, y)) * np.exp(-1j * yaw)
            outside = np.abs([local.real, local.imag]).T - self.half_sides
            is_round = self.shape != "box" or self.spread[2]
            gaps.append(abs(local) - self.radius if is_round else np.hypot(*outside.clip(0).T))
        return np.min(gaps, axis=0) - math.hypot(*self.spread[:2])


def build_arena(things: Mapping[str, Thing]) -> mujoco.MjSpec:
    """Each object is a body named NAME/NUMBER."""
    arena = mujoco.MjSpec()
    arena.worldbody.add_geom(name="floor", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1))
    light = arena.worldbody.add_light(pos=(0, 0, 6), dir=(0, 0, -1))
    light.type, light.specular = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, (0, 0, 0)
    for name, thing in things.items():
        for number, pose in enumerate(thing.start):
            _add(arena, f"{name}/{number}", thing, pose)
    return arena


def _add(arena: mujoco.MjSpec, name: str, thing: Thing, pose: list[float]) -> None:
    x, y, z, yaw = unpack_pose(pose)
    body = arena.worldbody.add_body(name=name, pos=(x, y, z + thing.size[-1] / 2))
    geom = body.add_geom(name=name, type=getattr(mujoco.mjtGeom, f"mjGEOM_{thing.shape.upper()}"))
    geom.size[: len(thing.size)] = np.array(thing.size) / 2
    geom.mass, geom.friction[0] = thing.mass, thing.friction
    geom.rgba = (*(thing.colour or COLOURS[thing.motion]), 1)
    if thing.motion == "marker":
        geom.contype = geom.conaffinity = 0
        geom.group = MARKER_GROUP
    else:
        # Or else MuJoCo would take the larger friction, which is the floor's.
        geom.priority = 1
    if thing.motion in ("free", "fixed"):
        body.quat = yaw_quat(yaw)
        if thing.motion == "free":
            body.pos[2] -= 2 * SETTLED
            body.add_freejoint(name=name)
        return
    # The reference values make each joint read the pose itself.
    for axis, letter, value in (((1, 0, 0), "x", x), ((0, 1, 0), "y", y)):
        body.add_joint(
            name=f"{name}/{letter}", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, ref=value
        )
    if thing.motion == "sliding" or thing.shape == "box" or thing.has_yaw:
        body.add_joint(name=f"{name}/yaw", axis=(0, 0, 1))
    if thing.motion == "sliding":
        _add_dry_friction(arena, body, thing)


def _add_dry_friction(arena: mujoco.MjSpec, body: mujoco.MjsBody, thing: Thing) -> None:
    """Coulomb friction at four feet, for a load that stays flat.

    Sliding contacts push a body off the floor, so at long time steps it would hop. Instead each
    foot rubs along two directions, set by far anchors, and the eight together resist a push from
    any side with the same force to within 2%.
    """
    body.pos[2] += 1e-3
    arena.add_exclude(bodyname1="world", bodyname2=body.name)
    half_x, half_y = thing.half_sides
    # The mean distance from the centre is then that of an evenly loaded base, or near it.
    reach = 0.54 if thing.shape == "box" else 0.47
    for foot, (along, across) in enumerate(((1, 1), (-1, 1), (-1, -1), (1, -1))):
        site = body.add_site(pos=(reach * half_x * along, reach * half_y * across, 0), group=5)
        site.name = f"{body.name}/foot {foot}"
        for side in range(2):
            angle = math.pi / 2 * (foot / FEET + side)
            anchor = arena.worldbody.add_site(name=f"{site.name}/anchor {side}", group=5)
            anchor.pos = (ANCHOR_DISTANCE * math.cos(angle), ANCHOR_DISTANCE * math.sin(angle), 0)
            rub = arena.add_tendon(name=f"{site.name}/rub {side}", group=5)
            rub.frictionloss = thing.friction * thing.mass * GRAVITY * math.pi / (4 * FEET)
            rub.solimp_friction[:2] = STICKING_IMPEDANCE
            rub.wrap_site(site.name)
            rub.wrap_site(anchor.name)
