"""Models read from the installed Gymnasium and Gymnasium-Robotics packages."""

import contextlib
import importlib
import io
import tempfile
from pathlib import Path
from types import ModuleType

import mujoco

from marl_robots.core.shipped import package_folder
from marl_robots.physics.models import read_scene

MAMUJOCO_PACKAGE = "gymnasium_robotics.envs.multiagent_mujoco"


def import_mamujoco(module: str) -> ModuleType:
    # The package prints a notice about an unrelated environment when it is imported.
    with contextlib.redirect_stderr(io.StringIO()):
        return importlib.import_module(f"{MAMUJOCO_PACKAGE}.{module}")


def packaged_scene(package: str, path: str) -> mujoco.MjSpec:
    return read_scene(package_folder(package) / path)


def gymnasium_scene(file: str) -> mujoco.MjSpec:
    return packaged_scene("gymnasium", f"envs/mujoco/assets/{file}")


def segmented_scene(generator: str, segments: int) -> mujoco.MjSpec:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.xml"
        import_mamujoco(generator).gen_asset(n_segs=segments, asset_path=str(path))
        return read_scene(path)
