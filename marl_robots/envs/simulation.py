"""A scenario running on a back end: control in, readings and reward out."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from marl_robots.core.devices import backend_for, obstacle
from marl_robots.core.errors import UserError, unknown_name
from marl_robots.core.physics import Physics
from marl_robots.core.seeds import generator_for
from marl_robots.physics.capacity import PROBE_STARTS
from marl_robots.physics.cpu import CpuPhysics
from marl_robots.scenarios.base import Scenario


class Engine(NamedTuple):
    """What simulates the worlds."""

    device: str = "cpu"
    backend: str | None = None
    threads: int | None = None

    @property
    def is_warp(self) -> bool:
        return backend_for(self.device, self.backend) == "warp"

    def require(self) -> None:
        if problem := obstacle(self.device, self.backend):
            raise UserError(problem)

    def build(self, scenario: Scenario, worlds: int, fields: list[str]) -> Physics:
        if not self.is_warp:
            return CpuPhysics(scenario.scene(), worlds, fields, self.threads)
        from marl_robots.physics.warp import WarpPhysics

        starts, _ = scenario.start(PROBE_STARTS, generator_for(0, "capacity"))
        return WarpPhysics(scenario.scene(), worlds, fields, self.device, starts)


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


class Simulation:
    """Knows nothing of episodes. Everything is flat, in the order of the scenario's spec."""

    def __init__(
        self, scenario: Scenario, rewards: Mapping[str, float], worlds: int, engine: Engine
    ) -> None:
        if engine.device != "cpu":
            # A scenario keeps its constants on the device where it first needed them.
            scenario = dataclasses.replace(scenario)
        self.scenario = scenario
        self.spec = spec = scenario.spec
        weights = reward_weights(scenario, rewards)
        self.term_names = tuple(weights)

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
        self.physics = engine.build(scenario, worlds, sorted(fields))
        self._weights = self.physics.qpos.new_tensor(list(weights.values()))

    def restart(self, worlds: Tensor, generator: torch.Generator) -> None:
        physics = self.physics
        physics.reset(worlds, *self.scenario.start(physics.starts_needed(worlds), generator))

    def advance(self, actions: Tensor) -> Result:
        physics, scenario = self.physics, self.scenario
        mark = scenario.mark(physics)
        physics.ctrl.copy_(actions.gather(1, self._controls))
        diverged = physics.step(scenario.frame_skip)
        terms, terminated = scenario.judge(physics, mark)
        weighted = torch.stack([terms[name] for name in self.term_names], dim=1) * self._weights
        if diverged is not None:
            weighted.masked_fill_(diverged.unsqueeze(1), 0.0)
            terminated = None if terminated is None else terminated & ~diverged
        return Result(weighted, terminated, diverged)

    def read(self) -> Tensor:
        """A new flat observation, shape (world, channel)."""
        physics = self.physics
        return torch.cat([read(physics) for read in self._readers], dim=1).gather(1, self._columns)
