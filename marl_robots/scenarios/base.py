"""What the batched environment asks of a game."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import mujoco
import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.physics import Physics
from marl_robots.core.settings import Count
from marl_robots.core.specs import Channel, TeamSpec
from marl_robots.physics.models import compile_scene

MAX_FRAME_SKIP = 10_000


@dataclass(frozen=True)
class Sensor:
    """Named readings that are computed together."""

    channels: Sequence[Channel]
    read: Callable[[Physics], Tensor]
    """Returns shape (world, channel)."""
    fields: tuple[str, ...] = ()
    """The derived MjData fields that `read` uses."""


class Outcome(NamedTuple):
    terms: dict[str, Tensor]
    """The unweighted terms of the team's reward, each of shape (world,)."""
    terminated: Tensor | None = None
    """Shape (world,); None for a game that only times out."""


@dataclass(frozen=True, kw_only=True)
class Scenario(ABC):
    """The rules of a game, for many worlds at a time. Its fields are the task's `[env]` table.

    Methods that take a `Physics` are pure and never branch on a tensor's value.
    """

    frame_skip: Count
    max_episode_steps: Count = 1000

    def __post_init__(self) -> None:
        if self.frame_skip > MAX_FRAME_SKIP:
            raise UserError(f"env.frame_skip can be {MAX_FRAME_SKIP:,} at most. Lower it.")

    @abstractmethod
    def scene(self) -> mujoco.MjSpec:
        """A fresh copy of the model."""

    @cached_property
    def compiled(self) -> mujoco.MjModel:
        return compile_scene(self.scene())

    @cached_property
    def period(self) -> float:
        """Seconds per control step."""
        return float(self.compiled.opt.timestep * self.frame_skip)

    @property
    @abstractmethod
    def spec(self) -> TeamSpec:
        """Inputs are named after the channels of `sensors`, and outputs after `controls`."""

    @property
    @abstractmethod
    def controls(self) -> Sequence[str]:
        """A name for each column of `ctrl`."""

    @abstractmethod
    def sensors(self) -> Sequence[Sensor]:
        """All that could be read. Only sensors that the spec names are computed."""

    def fields(self) -> tuple[str, ...]:
        """The derived MjData fields that `mark` and `judge` use."""
        return ()

    @abstractmethod
    def weights(self) -> Mapping[str, float]:
        """The default weight of each reward term."""

    @abstractmethod
    def start(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Draw `count` initial (qpos, qvel)."""

    def mark(self, sim: Physics) -> Tensor | None:
        """Whatever `judge` needs to remember from before the step."""
        return None

    @abstractmethod
    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        """Score the step that has just been taken."""

    @abstractmethod
    def limbs(self) -> Mapping[str, Sequence[int]]:
        """The bodies that each agent moves, to draw them in its colour."""
