"""The settings of an `[env]` table that name files."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from marl_robots.core.shipped import shipped_robots

CODE_FILES = {"rules": "rules.py", "kind": "scenario.py"}
"""What a run calls its copies of the user's Python."""


def own_class(kind: object) -> tuple[str, str] | None:
    """The file and the class of a kind such as "my_game.py:MyGame"."""
    file, _, name = str(kind).rpartition(":")
    return (file, name) if file.lower().endswith(".py") else None


def map_paths(env: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    """A copy with each path changed. Values of the wrong type are left for the checks to name."""
    changed = copy.deepcopy(dict(env))
    robots = _tables_in(changed.get("robots"))
    places = [(changed, "model"), (changed, "rules")]
    places += [(each, "model") for each in robots if str(each.get("model")) not in shipped_robots()]
    packages = _tables_in({number: each.get("packages") for number, each in enumerate(robots)})
    for table, name in (*places, *((each, name) for each in packages for name in each)):
        if isinstance(table.get(name), str):
            table[name] = change(table[name])
    if own := own_class(changed.get("kind")):
        changed["kind"] = f"{change(own[0])}:{own[1]}"
    return changed


def paths_in(env: Mapping[str, Any]) -> list[str]:
    found: list[str] = []
    map_paths(env, lambda path: found.append(path) or path)  # type: ignore[func-returns-value]
    return list(dict.fromkeys(found))


def code_in(env: Mapping[str, Any]) -> list[str]:
    """The files that would run as code: Python, and xacro with its expressions."""
    files = paths_in({**env, "rules": None})
    rules = [str(env["rules"])] if "rules" in env else []
    return rules + [path for path in files if path.lower().endswith((".py", ".xacro"))]


def _tables_in(table: object) -> list[dict[str, Any]]:
    values = table.values() if isinstance(table, dict) else ()
    return [each for each in values if isinstance(each, dict)]
