"""How much of a run's steps or minutes is left."""

import math
import time

from marl_robots.training.plan import TrainSettings

# Drawing the curve, saving, and leaving the interpreter.
CLOSING_SECONDS = 1.5


class Budget:
    def __init__(self, settings: TrainSettings, began: float) -> None:
        """`began` is the `time.monotonic()` at which the command started."""
        self.total = (settings.steps, settings.minutes)
        self._steps = settings.steps
        self.allowed_seconds = 60 * (settings.minutes or math.inf)
        self._began = began
        self.earlier_seconds = 0.0
        """Spent before the run was resumed."""
        self.reserved_seconds = 0.0
        """What one more iteration, and the last evaluation and checkpoint, should take."""

    @property
    def seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._began

    def share_spent(self, env_steps: int) -> float:
        if self._steps is not None:
            return min(1.0, env_steps / self._steps)
        usable = self.allowed_seconds - self.reserved_seconds - CLOSING_SECONDS
        return self.seconds / usable if self.seconds < usable else 1.0

    def batched_steps_left(self, env_steps: int, num_envs: int) -> int:
        if self._steps is None:
            return 2**31
        return math.ceil((self._steps - env_steps) / num_envs)
