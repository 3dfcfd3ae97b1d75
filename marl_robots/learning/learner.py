"""What the training driver asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch

from marl_robots.core.settings import Count
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import VecEnv
from marl_robots.learning.actor import ActorSettings, ActorTeam


@dataclass(frozen=True, kw_only=True)
class LearnerSettings(ActorSettings):
    num_envs: Count = 512
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @property
    def dtype(self) -> torch.dtype:
        """What the networks compute in while they train. Evaluation and export use float32."""
        if self.precision != "auto":
            return torch.bfloat16 if self.precision == "bfloat16" else torch.float32
        features = torch.cpu.get_capabilities()
        native = features.get("avx512_bf16") or features.get("amx_bf16")
        return torch.bfloat16 if native else torch.float32


class Learner(ABC):
    """Its weights are drawn from torch's global generator, which the driver seeds."""

    Settings: ClassVar[type[LearnerSettings]]
    family: ClassVar[str]
    """A task file's `[tuned.<family>]` table serves all learners of that family."""

    def __init__(self, env: VecEnv, settings: Any, generator: torch.Generator) -> None:
        self.env = env
        self.settings = settings
        self.generator = generator
        self.team = self.build_team(env.spec, settings)

    @classmethod
    def build_team(cls, spec: TeamSpec, settings: Any) -> ActorTeam:
        return ActorTeam(spec, settings)

    @abstractmethod
    def iterate(self, progress: float, max_length: int) -> Mapping[str, float]:
        """Step the env at most `max_length` times, learn, and return figures for the log.

        `progress` is the share of the budget that has been spent, for schedules.
        """

    def parts(self) -> dict[str, Any]:
        """Everything with a `state_dict` that a resumed run needs."""
        return {"team": self.team}

    def state_dict(self) -> dict[str, Any]:
        stored = {name: part.state_dict() for name, part in self.parts().items()}
        return {**stored, "generator": self.generator.get_state()}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state_dict(stored[name])
        self.generator.set_state(stored["generator"])
