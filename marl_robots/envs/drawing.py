"""Pictures of a scenario, with each agent's limbs in its own colour."""

import colorsys
import ctypes.util
import importlib
import os
import sys
import threading
import time
import warnings
from typing import Any

import mujoco
import numpy as np
import torch
from numpy.typing import NDArray

from marl_robots.core.errors import UserError
from marl_robots.core.physics import MARKER_GROUP
from marl_robots.physics.models import compile_scene
from marl_robots.scenarios.base import Scenario

# Okabe and Ito's palette, which readers with colour blindness can tell apart.
PALETTE = (
    (230, 159, 0),
    (0, 114, 178),
    (0, 158, 115),
    (204, 121, 167),
    (213, 94, 0),
    (86, 180, 233),
)
UNOWNED = (0.55, 0.57, 0.6, 1.0)
GOLDEN_RATIO = 0.618
MAX_LEGEND_ROWS = 12
CLOSING_SECONDS = 10.0
# The share of the way to its focus that a camera moves in one frame.
PANNING = 0.15
NO_GL = (
    "Cannot draw, as no OpenGL context could be made ({cause}). On Linux, install EGL and Mesa "
    "(apt install libegl1 libgl1-mesa-dri), or OSMesa (apt install libosmesa6) and set "
    "MUJOCO_GL=osmesa."
)


def agent_colour(number: int) -> tuple[float, ...]:
    if number < len(PALETTE):
        return tuple(value / 255 for value in PALETTE[number])
    return colorsys.hsv_to_rgb(number * GOLDEN_RATIO % 1, 0.7, 0.85)


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def painted_model(scenario: Scenario) -> mujoco.MjModel:
    """The scenario's model, with an endless floor and coloured limbs. It is never simulated."""
    scene = scenario.scene()
    add_backdrop(scene)
    model = compile_scene(scene)
    roots = {model.body_rootid[body] for bodies in scenario.limbs().values() for body in bodies}
    on_robot = np.isin(model.body_rootid[model.geom_bodyid], list(roots))
    model.geom_matid[on_robot] = -1
    model.geom_rgba[on_robot] = UNOWNED
    for number, bodies in enumerate(scenario.limbs().values()):
        model.geom_rgba[np.isin(model.geom_bodyid, bodies)] = (*agent_colour(number), 1.0)
    model.geom_group[model.geom_group == MARKER_GROUP] = 0
    if (radius := scenario.overview()) is not None:
        model.stat.extent, model.stat.center = 2 * radius, 0
    model.vis.headlight.ambient = (0.35, 0.35, 0.35)
    model.vis.headlight.diffuse = (0.35, 0.35, 0.35)
    model.light_diffuse[:] = 0.45
    return model


def add_backdrop(scene: mujoco.MjSpec) -> None:
    for number, texture in enumerate(scene.textures):
        if texture.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX:
            # No longer the sky, but still there for any material that uses it.
            texture.type = mujoco.mjtTexture.mjTEXTURE_CUBE
            texture.name = texture.name or f"marl_robots/old sky {number}"
    sky = scene.add_texture(name="marl_robots/sky", width=64, height=64)
    sky.type, sky.builtin = mujoco.mjtTexture.mjTEXTURE_SKYBOX, mujoco.mjtBuiltin.mjBUILTIN_FLAT
    sky.rgb1 = sky.rgb2 = (0.93, 0.95, 0.98)
    tiles = scene.add_texture(name="marl_robots/tiles", width=256, height=256)
    tiles.type, tiles.builtin = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    tiles.rgb1, tiles.rgb2 = (0.86, 0.87, 0.89), (0.74, 0.76, 0.8)
    floor = scene.add_material(name="marl_robots/floor", texuniform=True, texrepeat=(0.5, 0.5))
    floor.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = tiles.name
    for geom in scene.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_PLANE:
            geom.material, geom.rgba, geom.size = floor.name, (1, 1, 1, 1), (0, 0, 1)


class Stage:
    """A painted model that can be posed, and a camera that follows it."""

    def __init__(self, scenario: Scenario) -> None:
        self.model = painted_model(scenario)
        self.data = mujoco.MjData(self.model)
        mujoco.mj_forward(self.model, self.data)
        first_limb = next((body for bodies in scenario.limbs().values() for body in bodies), 1)
        self._robot = self.model.body_rootid[first_limb]
        self._scenario, self._overview = scenario, scenario.overview()
        self._focus: complex | None = None
        self._height = self.data.subtree_com[self._robot, 2]

    def aim(self, camera: mujoco.MjvCamera) -> None:
        if self._overview is not None:
            camera.type, camera.lookat = (
                mujoco.mjtCamera.mjCAMERA_FREE,
                (0, -0.15 * self._overview, 0),
            )
            camera.distance, camera.azimuth, camera.elevation = 2.0 * self._overview, 90.0, -55.0
            return
        moving = self.model.body_weldid[self.model.geom_bodyid] > 0
        offsets = self.data.geom_xpos[moving] - self.data.subtree_com[self._robot]
        reach = (np.linalg.norm(offsets, axis=1) + self.model.geom_rbound[moving]).max()
        is_flat = np.ptp(offsets[:, 2]) < 0.05 * reach
        camera.type = mujoco.mjtCamera.mjCAMERA_FREE
        camera.distance, camera.azimuth = 3.6 * reach, 90.0
        camera.elevation = -45.0 if is_flat else -14.0

    def pose(self, qpos: NDArray[np.floating], camera: mujoco.MjvCamera) -> None:
        self.data.qpos[:] = qpos
        batch = torch.tensor(self.data.qpos).unsqueeze(0)
        for name, values in self._scenario.fitted(batch).items():
            getattr(self.model, name)[:] = values[0].numpy()
        mujoco.mj_fwdKinematics(self.model, self.data)
        if self._overview is None:
            camera.lookat[:] = (*self.data.subtree_com[self._robot, :2], self._height)
        elif wanted := self._scenario.focus(batch):
            was = self._focus or wanted
            self._focus = was + PANNING * (wanted - was)
            camera.lookat[:2] = (self._focus.real, self._focus.imag - 0.15 * self._overview)
        else:
            return
        # Shadows are only drawn near the model's centre.
        self.model.stat.center[:] = camera.lookat
        directional = self.model.light_type == mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
        self.data.light_xpos[directional, :2] = camera.lookat[:2]


class Camera:
    """Draws off screen, with or without a display."""

    def __init__(self, scenario: Scenario, width: int = 640, height: int = 360) -> None:
        self._gl = open_gl(width, height)
        self._stage = Stage(scenario)
        self._agents = list(scenario.limbs())
        model = self._stage.model
        model.vis.global_.offwidth, model.vis.global_.offheight = width, height
        model.vis.quality.shadowsize = 2048
        self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        self._scene = mujoco.MjvScene(model, maxgeom=model.ngeom + 1000)
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._camera = mujoco.MjvCamera()
        self._stage.aim(self._camera)

    def draw(self, qpos: NDArray[np.floating]) -> NDArray[np.uint8]:
        stage, viewport = self._stage, self._viewport
        stage.pose(qpos, self._camera)
        self._gl.make_current()
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(
            stage.model, stage.data, mujoco.MjvOption(), None, self._camera, everything, self._scene
        )
        mujoco.mjr_render(viewport, self._scene, self._context)
        self._draw_legend()
        pixels = np.empty((viewport.height, viewport.width, 3), np.uint8)
        mujoco.mjr_readPixels(pixels, None, viewport, self._context)
        return np.ascontiguousarray(pixels[::-1])

    def _draw_legend(self) -> None:
        width = 16 + 9 * max(map(len, self._agents))
        for row, name in enumerate(self._agents[:MAX_LEGEND_ROWS]):
            box = mujoco.MjrRect(8, self._viewport.height - 30 - 24 * row, width, 22)
            font = mujoco.mjtFont.mjFONT_NORMAL
            mujoco.mjr_label(box, font, name, *agent_colour(row), 1, 1, 1, 1, self._context)

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def open_gl(width: int, height: int) -> Any:
    """MuJoCo picks its GL platform on import, and never a headless one: so choose here."""
    platform = os.environ.get("MUJOCO_GL", "").lower()
    if not platform and not has_display():
        platform = "egl" if ctypes.util.find_library("EGL") else "osmesa"
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)  # GLFW only warns when it fails.
            module = f"mujoco.{platform}" if platform in ("egl", "osmesa") else "mujoco"
            context = importlib.import_module(module).GLContext(width, height)
            context.make_current()
    except Exception as error:  # Each platform fails in a way of its own.
        raise UserError(NO_GL.format(cause=f"{platform or 'glfw'}: {error}")) from None
    return context


class Window:
    """MuJoCo's interactive viewer, paced to real time."""

    def __init__(self, scenario: Scenario) -> None:
        if not has_display():
            raise UserError("There is no display for the viewer. Record with --video FILE instead.")
        from mujoco import viewer

        self._stage = Stage(scenario)
        self._period = scenario.period
        self._next_frame = time.monotonic()
        others = set(threading.enumerate())
        try:
            self._viewer = viewer.launch_passive(
                self._stage.model, self._stage.data, show_left_ui=False, show_right_ui=False
            )
        except RuntimeError as error:
            raise UserError(f"Cannot open the viewer: {error}. Or use --video FILE.") from None
        self._threads = set(threading.enumerate()) - others
        self._stage.aim(self._viewer.cam)

    @property
    def is_open(self) -> bool:
        return bool(self._viewer.is_running())

    def draw(self, qpos: NDArray[np.floating]) -> None:
        with self._viewer.lock():
            self._stage.pose(qpos, self._viewer.cam)
        self._viewer.sync()
        self._next_frame = max(self._next_frame + self._period, time.monotonic())
        time.sleep(max(0.0, self._next_frame - time.monotonic()))

    def close(self) -> None:
        self._viewer.close()
        # At exit GLFW is shut down, which hangs if the viewer's thread is still drawing.
        for thread in self._threads:
            thread.join(CLOSING_SECONDS)
