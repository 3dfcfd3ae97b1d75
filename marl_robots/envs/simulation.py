"""A scenario running on a back end: control in, readings and reward out."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.physics import Physics
from marl_robots.physics.cpu import CpuPhysics
from marl_robots.scenarios.base import Scenario


class Result(NamedTuple):
    terms: Tensor
    """Weighted, shape (world, term)."""
    terminated: Tensor | None
    diverged: Tensor | None


def reward_weights(scenario: Scenario, overrides: Mapping[str, float]) -> dict[str, float]:
    weights = dict(scenario.weights())
    for name in overrides:
        if name not in weights:
            raise unknown_name("reward term", name, weights)
    return weights | dict(overrides)


def check_device(device: str, backend: str | None = None) -> None:
    if device not in ("cpu", "cuda"):
        raise unknown_name("device", device, ("cpu", "cuda"))
    if backend not in (None, "batch", "warp"):
        raise unknown_name("backend", backend, ("batch", "warp"))
    if device == "cuda" or backend == "warp":
        raise UserError("This release has no GPU back end. Use the device cpu.")


class Simulation:
    """Knows nothing of episodes. Everything is flat, in the order of the scenario's spec."""

    def __init__(
        self, scenario: Scenario, rewards: Mapping[str, float], worlds: int, threads: int | None
    ) -> None:
        self.scenario = scenario
        self.spec = spec = scenario.spec
        weights = reward_weights(scenario, rewards)
        self.term_names = tuple(weights)
        self._weights = torch.tensor(list(weights.values()), dtype=torch.float64)

        wanted = set(spec.channels)
        sensors = [each for each in scenario.sensors() if not wanted.isdisjoint(each.channels)]
        self._readers = [sensor.read for sensor in sensors]
        sensed = [channel for sensor in sensors for channel in sensor.channels]
        column_of = {channel: column for column, channel in enumerate(sensed)}
        self._columns = torch.tensor([column_of[c] for c in spec.channels]).expand(worlds, -1)

        commanded = [command.name for command in spec.commands]
        controls = torch.tensor([commanded.index(name) for name in scenario.controls])
        self._controls = controls.expand(worlds, -1)

        fields = {*scenario.fields(), *(field for sensor in sensors for field in sensor.fields)}
        self.physics: Physics = CpuPhysics(scenario.scene(), worlds, sorted(fields), threads)

    def restart(self, worlds: Tensor, generator: torch.Generator) -> None:
        self.physics.reset(worlds, *self.scenario.start(int(worlds.sum()), generator))

    def advance(self, actions: Tensor) -> Result:
        physics, scenario = self.physics, self.scenario
        mark = scenario.mark(physics)
        physics.ctrl.copy_(actions.gather(1, self._controls))
        diverged = physics.step(scenario.frame_skip)
        terms, terminated = scenario.judge(physics, mark)
        weighted = torch.stack([terms[name] for name in self.term_names], dim=1) * self._weights
        if diverged is not None:
            weighted[diverged] = 0.0
            terminated = None if terminated is None else terminated & ~diverged
        return Result(weighted, terminated, diverged)

    def read(self) -> Tensor:
        """A new flat observation, shape (world, channel)."""
        physics = self.physics
        return torch.cat([read(physics) for read in self._readers], dim=1).gather(1, self._columns)
