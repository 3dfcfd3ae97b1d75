"""Bodies that are paid for moving along x."""

from abc import abstractmethod
from dataclasses import dataclass

from torch import Tensor

from marl_robots.core.physics import Physics
from marl_robots.core.settings import Finite
from marl_robots.scenarios.base import Outcome
from marl_robots.scenarios.split.body import SplitBody, effort


@dataclass(frozen=True, kw_only=True)
class Runner(SplitBody):
    """reward = forward_reward_weight * speed - ctrl_cost_weight * sum(ctrl^2)"""

    forward_reward_weight: Finite = 1.0
    ctrl_cost_weight: Finite

    def position(self, sim: Physics) -> Tensor:
        """Metres along x, shape (world,)."""
        return sim.qpos.select(1, 0)

    def mark(self, sim: Physics) -> Tensor:
        return self.position(sim).clone()

    def weights(self) -> dict[str, float]:
        return {"forward": self.forward_reward_weight, "control": -self.ctrl_cost_weight}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        assert mark is not None
        speed = (self.position(sim) - mark).div_(self.period)
        return Outcome({"forward": speed, "control": effort(sim)})


@dataclass(frozen=True, kw_only=True)
class UprightRunner(Runner):
    """A runner that can fall, and earns `healthy_reward` for each step on which it has not."""

    healthy_reward: Finite = 1.0
    terminate_when_unhealthy: bool = True

    @abstractmethod
    def healthy(self, sim: Physics) -> Tensor: ...

    def weights(self) -> dict[str, float]:
        return {**super().weights(), "healthy": self.healthy_reward}

    def judge(self, sim: Physics, mark: Tensor | None) -> Outcome:
        healthy = self.healthy(sim)
        terms = {**super().judge(sim, mark).terms, "healthy": healthy}
        return Outcome(terms, ~healthy if self.terminate_when_unhealthy else None)
