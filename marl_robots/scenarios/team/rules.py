"""A game's rewards and endings, with those from a user's own file on top."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.user_code import run_file
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.team.world import World

HOOKS = ("rewards", "success", "failure")


class Rules:
    """The file's reward terms are added to the game's. Its endings replace the game's."""

    def __init__(self, game: Any, path: str | None) -> None:
        own = {} if path is None else run_file(Path(path).expanduser())
        if path is not None and own.keys().isdisjoint(HOOKS):
            raise UserError(f"{path} has none of the functions {', '.join(HOOKS)}. Define one.")
        self._rewards: list[Callable[[World, World], Mapping[str, Tensor]]] = [game.rewards]
        self._rewards += [own["rewards"]] if "rewards" in own else []
        self._endings = {name: own.get(name, getattr(game, name)) for name in HOOKS[1:]}

    def judge(self, before: World, now: World, robots: int) -> Outcome:
        terms: dict[str, Tensor] = {}
        worlds = len(now.state)
        for rewards in self._rewards:
            found = rewards(before, now)
            if not isinstance(found, Mapping):
                raise UserError(f"rewards() must return a dict of named terms, not {found!r}.")
            terms |= {name: _shaped(name, term, worlds, robots) for name, term in found.items()}
        endings = {
            name: _shaped(name, mask, worlds, 1)
            for name, rule in self._endings.items()
            if (mask := rule(now)) is not None
        }
        for name, mask in endings.items():
            if mask.dtype != torch.bool:
                raise UserError(f"{name}() must return true or false for each world. Compare it.")
        if len(endings) == 2:
            endings["success"] = endings["success"] & ~endings["failure"]
        ended = torch.stack(list(endings.values())).any(dim=0) if endings else None
        return Outcome(terms | endings, ended, endings.get("success"))


def _shaped(name: str, values: object, worlds: int, robots: int) -> Tensor:
    shapes = {(worlds,): "(world,)", (worlds, robots): "(world, robot)", (worlds, 1): "(world, 1)"}
    if not isinstance(values, Tensor) or values.shape not in shapes or values.is_complex():
        given = f"{values.dtype}, {tuple(values.shape)}" if isinstance(values, Tensor) else values
        raise UserError(
            f"{name} must be a real tensor of shape {' or '.join(shapes.values())}, but for "
            f"{worlds} worlds it is {given}. Use abs() for a length, and all() over robots."
        )
    return values.squeeze(1) if values.dim() == 2 else values
