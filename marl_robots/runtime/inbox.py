"""The messages that a robot has been sent, handed to its graph as the simulator's radio does."""

from collections import deque
from collections.abc import Sequence

from marl_robots.core.errors import unknown_name
from marl_robots.core.specs import AgentSpec

MAX_WAITING = 8
MAX_AGE = 200
"""In steps. The simulator delays nothing for longer."""


class Inbox:
    """A message is used once, and never in the step in which it was sent. Robots do not step at
    quite the same moment, so that is taken to be any step within half a period."""

    def __init__(self, agent: AgentSpec, period: float) -> None:
        self._period = period
        self._size = agent.heard_size // max(len(agent.hears), 1) - 1
        self._waiting: dict[str, deque[tuple[float, list[float]]]] = {
            sender: deque(maxlen=MAX_WAITING) for sender in agent.hears
        }

    def put(self, sender: str, values: Sequence[float], sent: float) -> None:
        """One that is garbled counts as lost."""
        if sender not in self._waiting:
            raise unknown_name("sender", sender, self._waiting)
        try:
            numbers = [float(each) for each in values]
        except (TypeError, ValueError):
            return
        if len(numbers) == self._size and all(abs(each) <= 1 for each in numbers):
            self._waiting[sender].append((sent, numbers))

    def take(self, now: float) -> list[float]:
        """Each sender's slot: the freshness of its newest due message, and that. Or zeros."""
        slots, latest = [], now - self._period / 2
        for waiting in self._waiting.values():
            if due := [each for each in waiting if each[0] <= latest]:
                sent, values = max(due)
                age = max(round((now - sent) / self._period), 1)
                for each in due:
                    waiting.remove(each)
            slots += [1 / age, *values] if due and age <= MAX_AGE else [0.0] * (1 + self._size)
        return slots
