"""The task files, robots and trained teams that come with the package."""

from importlib import resources
from importlib.util import find_spec
from pathlib import Path

BASELINES = ("scripted", "random")
GYMNASIUM_ROBOTS = ("ant", "humanoid")


def shipped_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_folder("_tasks").glob("*.toml"))}


def shipped_controllers() -> dict[str, Path]:
    manifests = sorted(_folder("_controllers").glob("*/manifest.json"))
    return {path.parent.name: path.parent for path in manifests}


def shipped_robots() -> dict[str, Path]:
    """Those that a task can give by name: ours, and two that are read from Gymnasium."""
    ours = {path.stem: path for path in sorted(_folder("_assets").glob("*.xml"))}
    models = package_folder("gymnasium") / "envs/mujoco/assets"
    return ours | {name: models / f"{name}.xml" for name in GYMNASIUM_ROBOTS}


def package_folder(package: str) -> Path:
    """Without importing it."""
    found = find_spec(package)
    if found is None or found.origin is None:
        raise ModuleNotFoundError(package)
    return Path(found.origin).parent


def _folder(package: str) -> Path:
    return Path(str(resources.files(f"marl_robots.{package}")))
