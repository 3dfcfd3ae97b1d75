"""The task files, robots and trained teams that come with the package."""

from importlib import resources
from pathlib import Path


def shipped_tasks() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_folder("_tasks").glob("*.toml"))}


def shipped_controllers() -> dict[str, Path]:
    manifests = sorted(_folder("_controllers").glob("*/manifest.json"))
    return {path.parent.name: path.parent for path in manifests}


def shipped_robots() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_folder("_assets").glob("*.xml"))}


def _folder(package: str) -> Path:
    return Path(str(resources.files(f"marl_robots.{package}")))
