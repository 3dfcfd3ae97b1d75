"""Options such as `--learner.gamma 0.99`, which change a task file's settings."""

import re
import tomllib
from collections.abc import Sequence
from typing import Any

from marl_robots.core.errors import UserError

OPTION = re.compile(r"--(\w+)\.([\w.-]+)(?:=(.*))?", re.DOTALL)


def split_overrides(arguments: Sequence[str]) -> tuple[list[str], dict[str, dict[str, Any]]]:
    """The other arguments, and the changed settings by section."""
    others: list[str] = []
    tables: dict[str, dict[str, Any]] = {}
    remaining = iter(arguments)
    for argument in remaining:
        if not (option := OPTION.fullmatch(argument)):
            others.append(argument)
            continue
        section, name, text = option.groups()
        text = next(remaining, None) if text is None else text
        if text is None or text.startswith("--"):
            raise UserError(f"The option {argument} needs a value after it.")
        *outer, setting = name.split(".")
        table = tables.setdefault(section, {})
        for part in outer:
            if not isinstance(table := table.setdefault(part, {}), dict):
                raise UserError(f"{argument} conflicts with an earlier option. Leave one out.")
        table[setting.replace("-", "_")] = _value(text)
    return others, tables


def _value(text: str) -> Any:
    """As it would be written in the task file, except that text needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
