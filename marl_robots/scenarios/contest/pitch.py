"""The soccer scene, with the dimensions of dm_control's and the players from its package."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from marl_robots.core.errors import UserError
from marl_robots.scenarios.contest.base import paint
from marl_robots.scenarios.split.upstream import packaged_scene

SMALLEST, LARGEST = (32.0, 24.0), (48.0, 36.0)
"""Half the length and half the width, from wall to wall."""
MARGIN = 16 / 3
"""From the lines to the walls. A goal is as deep and as high."""
GOAL_SHARE = 0.33
"""Of the width between the walls."""
BALL_RADIUS = 0.35
POST_THICKNESS = 0.07
# A goal's side, in a cube from -1 to 1 that opens towards x: each bar's ends (x, z) and thickness.
SIDE_BARS = (
    ((1, -1), (1, 1), 1.0),
    ((1, -1), (-1, -1), 1.0),
    ((-1, -1), (0.2, 1), 0.75),
    ((0.2, 1), (1, 1), 0.75 * 1.01),
)
CROSS_BARS = (((1, 1), 1.01), ((-1, -1), 1.0))
WHITE, LINE = (0.97, 0.97, 0.97), 0.12
Shape = mujoco.mjtGeom


class Fixture(NamedTuple):
    """A geom whose place and size depend, linearly, on the size of the pitch."""

    body: str
    shape: mujoco.mjtGeom
    pos: Sequence[float]
    size: Sequence[float]
    axis: Sequence[float] = (0, 0, 1)


def fixtures(length: float, width: float) -> Iterator[Fixture]:
    half = np.array((MARGIN / 2, GOAL_SHARE * width, MARGIN / 2))
    bars = [((a, y, b), (c, y, d), share) for (a, b), (c, d), share in SIDE_BARS for y in (-1, 1)]
    bars += [((x, -1, z), (x, 1, z), share) for (x, z), share in CROSS_BARS]
    for end in (-1, 1):
        centre = np.array((end * (length - half[0]), 0, half[2]))
        for *ends, share in bars:
            first, second = centre + np.array(ends) * half * (-end, -end, 1)
            size = (POST_THICKNESS * share * half.mean(), np.linalg.norm(first - second) / 2, 0)
            yield Fixture(
                f"goal {end}", Shape.mjGEOM_CAPSULE, (first + second) / 2, size, first - second
            )
    for end in (-1, 1):
        yield Fixture("walls", Shape.mjGEOM_PLANE, (end * length, 0, 0), (0, 0, 1), (-end, 0, 0))
        yield Fixture("walls", Shape.mjGEOM_PLANE, (0, end * width, 0), (0, 0, 1), (0, -end, 0))
    x, y = length - MARGIN, width - MARGIN
    yield Fixture("grass", Shape.mjGEOM_BOX, (0, 0, 0.005), (length, width, 0.01))
    for end in (-1, 0, 1):
        yield Fixture("lines", Shape.mjGEOM_BOX, (end * x, 0, 0.02), (LINE, y, 0.01))
    for end in (-1, 1):
        yield Fixture("lines", Shape.mjGEOM_BOX, (0, end * y, 0.02), (x, LINE, 0.01))


def sizing(model: mujoco.MjModel) -> dict[str, NDArray[np.float64]]:
    """For each field, a table such that (1, length, width) @ table is its values, flat."""
    sizes = np.array([SMALLEST, LARGEST, (SMALLEST[0], LARGEST[1])])
    tables = {}
    for field in ("pos", "size"):
        values = np.stack([getattr(model, f"geom_{field}")] * len(sizes))
        for own, size in zip(values, sizes, strict=True):
            for number, fixture in enumerate(fixtures(*size)):
                own[model.geom(f"fixture {number}").id] = getattr(fixture, field)
        known = np.column_stack((np.ones(len(sizes)), sizes))
        tables[f"geom_{field}"] = np.linalg.solve(known, values.reshape(len(sizes), -1))
    return tables


def build_pitch(players: Sequence[str], timestep: float, noslip_iterations: int) -> mujoco.MjSpec:
    """`qpos` is as dm_control's, the ball's and then each player's, and ends with the half size."""
    scene, player = mujoco.MjSpec(), _boxhead()
    for spec in (scene, player):
        spec.compiler.degree = False
        spec.compiler.boundmass, spec.compiler.boundinertia = 1e-5, 1e-11
        option = spec.option
        option.timestep, option.cone = timestep, mujoco.mjtCone.mjCONE_ELLIPTIC
        option.noslip_iterations, option.noslip_tolerance = noslip_iterations, 0.0
        # Its bounding boxes would not follow the goals from one size of pitch to the next.
        option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    world = scene.worldbody
    world.add_geom(name="ground", type=Shape.mjGEOM_PLANE, size=(0, 0, 1), contype=0)
    light = world.add_light(pos=(0, 0, 30), dir=(0, 0, -1), specular=(0, 0, 0))
    light.type = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    _add_fixtures(scene)

    ball = world.add_body(name="ball")
    ball.add_freejoint(name="ball")
    geom = ball.add_geom(name="ball", pos=(0, 0, BALL_RADIUS), size=(BALL_RADIUS, 0, 0), mass=0.045)
    geom.condim, geom.priority, geom.friction, geom.rgba = 6, 1, (0.7, 0.075, 0.075), (*WHITE, 1)
    for name in players:
        carriage = world.add_body(name=name)
        _add_slides(carriage, "xyz")
        scene.attach(player.copy(), prefix=f"{name}/", frame=carriage.add_frame())
    corner = world.add_body(name="corner", mass=1, inertia=(1, 1, 1), explicitinertial=True)
    corner.ipos = (0, 0, 0)
    _add_slides(corner, "xy")
    for joint, value in zip(corner.joints, LARGEST, strict=True):
        joint.ref = value
    return scene


def _add_slides(body: mujoco.MjsBody, letters: str) -> None:
    for letter, axis in zip(letters, np.eye(3), strict=False):
        body.add_joint(name=f"{body.name}/{letter}", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)


def _add_fixtures(scene: mujoco.MjSpec) -> None:
    """At their largest, so that their bounding spheres hold at any size."""
    mown = scene.add_texture(name="grass", width=64, height=64, rgb1=(0.3, 0.6, 0.3))
    mown.type, mown.builtin = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    mown.rgb2 = (0.26, 0.54, 0.27)
    grass = scene.add_material(name="grass", texrepeat=(8, 6), specular=0)
    grass.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = mown.name
    for number, each in enumerate(fixtures(*LARGEST)):
        # Warp places the world's own geoms only once.
        body = scene.body(each.body) or scene.worldbody.add_body(name=each.body, mocap=True)
        shape = {
            "name": f"fixture {number}",
            "type": each.shape,
            "pos": each.pos,
            "size": each.size,
        }
        if each.shape == Shape.mjGEOM_BOX:
            paint(body, WHITE, material=grass.name if each.body == "grass" else "", **shape)
            continue
        geom = body.add_geom(contype=0, rgba=(*WHITE, 1), group=3 * (each.body == "walls"), **shape)
        mujoco.mju_quatZ2Vec(geom.quat, np.array(each.axis, float))


def _boxhead() -> mujoco.MjSpec:
    """As dm_control's soccer sets it up: with a stronger wheel, and a camera that does not move."""
    try:
        player = packaged_scene("dm_control", "locomotion/soccer/assets/boxhead/boxhead.xml")
    except ModuleNotFoundError:
        raise UserError(
            "Soccer reads its players from dm_control, which is not installed. In a clone of "
            "marl-robots, run: pip install '.[soccer]'"
        ) from None
    unused = [*player.sensors, *player.cameras, *player.sites, player.geom("top_down_cam_box")]
    for name in ("camera_yaw", "camera_pitch"):
        unused += [player.actuator(name), player.joint(name)]
    for element in unused:
        player.delete(element)
    player.actuator("roll").gear[0] = -60
    return player
