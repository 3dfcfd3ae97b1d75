"""The safety settings, and what they do to commands on their way out."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.runtime.hardware import Actuator, Range

TIMEOUT_PERIODS, LEAST_TIMEOUT = 3, 0.1
LEAST_LATENESS = 0.05


@dataclass(frozen=True, kw_only=True)
class Safety:
    """Times are in seconds. The tables are by command, in its physical unit."""

    timeout: float | None = None
    """The age at which a value is stale, or a team-mate is lost: 3 periods, and at least 0.1."""
    lateness: float | None = None
    """How late a step may be: one period, and at least 0.05."""
    ramp: float = 0.5
    limits: Mapping[str, Range] = field(default_factory=dict)
    """They can only narrow the bundle's."""
    max_rates: Mapping[str, float] = field(default_factory=dict)
    safe: Mapping[str, float] = field(default_factory=dict)
    may_vanish: Collection[str] = ()
    """Tracked bodies that count as out of sight while their poses are missing or stale."""

    def __post_init__(self) -> None:
        for name in ("timeout", "lateness"):
            if (value := getattr(self, name)) is not None:
                _require(name, _is_number(value) and value > 0, value, "seconds, above 0")
        _require("ramp", _is_number(self.ramp) and self.ramp >= 0, self.ramp, "seconds")
        for name in ("limits", "max_rates", "safe"):
            table = getattr(self, name)
            _require(name, isinstance(table, Mapping), table, "a table, by command")
        for name, ends in self.limits.items():
            is_pair = isinstance(ends, Sequence) and len(ends) == 2 and all(map(_is_number, ends))
            _require(f"limits.{name}", is_pair and ends[0] <= ends[1], ends, "[low, high]")
        for name, rate in self.max_rates.items():
            _require(f"max_rates.{name}", _is_number(rate) and rate > 0, rate, "a number above 0")
        for name, value in self.safe.items():
            _require(f"safe.{name}", _is_number(value), value, "a number")
        is_list = isinstance(self.may_vanish, list | tuple | set)
        _require("may_vanish", is_list, self.may_vanish, "a list of bodies")

    @staticmethod
    def from_table(table: Mapping[str, Any]) -> "Safety":
        known = [each.name for each in fields(Safety)]
        for name in table:
            if name not in known:
                raise unknown_name("safety setting", name, known)
        return Safety(**table)

    def timeout_at(self, period: float) -> float:
        return self.timeout or max(TIMEOUT_PERIODS * period, LEAST_TIMEOUT)

    def lateness_at(self, period: float) -> float:
        return self.lateness or max(period, LEAST_LATENESS)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _require(name: str, holds: bool, value: object, expected: str) -> None:
    if not holds:
        raise UserError(f"Bad value {value!r} for safety.{name}: expected {expected}.")


class Governor:
    """The limits, the ramp and the safe command. Lists are in the order of the actuators."""

    def __init__(self, actuators: Sequence[Actuator], safety: Safety, period: float) -> None:
        names = [each.name for each in actuators]
        for name in (*safety.limits, *safety.max_rates, *safety.safe):
            if name not in names:
                raise unknown_name("command in the safety settings", name, names)
        self._actuators = actuators
        self._ramp_steps = max(safety.ramp / period, 1.0)
        self._bounds: list[tuple[float, float, float]] = []
        self._safe: list[float | None] = []
        for each in actuators:
            low, high = safety.limits.get(each.name, (each.low, each.high))
            low, high = max(low, each.low), min(high, each.high)
            if low > high:
                raise UserError(
                    f"safety.limits.{each.name} lies outside its range, {each.low:g} to "
                    f"{each.high:g} {each.unit}. Change it."
                )
            safe = safety.safe.get(each.name, each.safe)
            if each.name in safety.safe and not low <= safety.safe[each.name] <= high:
                raise UserError(f"Set safety.safe.{each.name} from {low:g} to {high:g}.")
            rate = min(each.max_rate or math.inf, safety.max_rates.get(each.name, math.inf))
            self._bounds.append((low, high, rate * period))
            self._safe.append(safe)
        self._origin = self._last = [each.home for each in actuators]
        self._steps = 0

    def begin(self, measured: Mapping[str, float]) -> None:
        """A ramp starts from the safe command, and for a servo from where its joint is."""
        self._origin = self._last = [
            measured.get(f"{each.joint}.pos", last) if each.safe is None or safe is None else safe
            for each, safe, last in zip(self._actuators, self._safe, self._last, strict=True)
        ]
        self._steps = 0

    def govern(self, wanted: Sequence[float]) -> list[float]:
        self._steps += 1
        share, sent = min(self._steps / self._ramp_steps, 1.0), []
        for value, origin, last, (low, high, stride) in zip(
            wanted, self._origin, self._last, self._bounds, strict=True
        ):
            value = low if value < low else high if value > high else value
            if share < 1:
                value = origin + share * (value - origin)
            if abs(value - last) > stride:
                value = last + math.copysign(stride, value - last)
            sent.append(value)
        self._last = sent
        return sent

    def halt(self, measured: Mapping[str, float]) -> list[float]:
        """The safe command. `measured` has only the positions that can be believed."""
        self._last = [
            measured.get(f"{each.joint}.pos", last) if safe is None else safe
            for each, safe, last in zip(self._actuators, self._safe, self._last, strict=True)
        ]
        return self._last
