"""When to step, so that the rate is the trained one and the data is as new as it can be."""

import math
from collections.abc import Hashable

LEAD, PATIENCE = 0.25, 0.5
"""In periods: how long before the sensors are expected a window opens, and how long it stays."""
SLOW = 1.5
"""A sensor whose messages are more than this many periods apart is not waited for."""


class Pacer:
    """One window opens in each period. A step is due as soon as every sensor has reported within
    it, or else when it closes. While the robot is idle, the windows move to meet the sensors."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._opens = -math.inf
        self._arrivals: dict[Hashable, float] = {}
        self._brisk: set[Hashable] = set()

    def note(self, sensor: Hashable, now: float) -> None:
        is_brisk = now - self._arrivals.get(sensor, now) <= SLOW * self._period
        (self._brisk.add if is_brisk else self._brisk.discard)(sensor)
        self._arrivals[sensor] = now

    def is_due(self, now: float, is_idle: bool) -> bool:
        """True once for each window."""
        period, opens = self._period, self._opens
        if abs(now - opens) > 2 * period:
            self._opens = opens = now
        if now < opens:
            return False
        is_complete = bool(self._brisk) and all(self._arrivals[s] >= opens for s in self._brisk)
        if not is_complete and now < opens + PATIENCE * period:
            return False
        self._opens += period
        if is_idle:
            self._opens = now + (1 - LEAD) * period if is_complete else self._opens + LEAD * period
        return True
