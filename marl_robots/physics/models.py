"""Reading and compiling MuJoCo models."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco

from marl_robots.core.errors import UserError


def silence_engine_log() -> None:
    """Stop MuJoCo from printing, and from leaving MUJOCO_LOG.TXT in the current folder.

    Nothing is lost: a model's faults arrive as Python warnings and exceptions, and a
    simulation's are counted as divergence.
    """
    config = mujoco.MjLogConfig.get()
    config.logto_console = config.logto_file = False
    config.set()


def read_scene(path: Path) -> mujoco.MjSpec:
    """Parse an MJCF file or an .mjz archive."""
    silence_engine_log()
    if not path.is_file():
        raise UserError(f"The model file {path} does not exist. Check the path in env.model.")
    try:
        with known_deprecations_ignored():
            if path.suffix in (".xml", ".mjz"):
                return mujoco.MjSpec.from_file(str(path))
            # MuJoCo picks its parser by the exact ending, and knows neither .XML nor .mjcf.
            alias = str(path) + (".mjz" if path.suffix.lower() == ".mjz" else ".xml")
            return mujoco.MjSpec.from_file(alias, {alias: path.read_bytes()})
    except ValueError as error:
        raise UserError(f"MuJoCo cannot read {path}: {str(error).strip()}") from None


def compile_scene(scene: mujoco.MjSpec) -> mujoco.MjModel:
    try:
        with known_deprecations_ignored():
            return scene.compile()
    except ValueError as error:
        raise UserError(f"MuJoCo cannot compile the model: {str(error).strip()}") from None


@contextmanager
def known_deprecations_ignored() -> Iterator[None]:
    """Gymnasium's HalfCheetah uses an old attribute, which users can do nothing about."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*settotalmass.*")
        yield
