"""A task file's `[selfplay]` table."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from marl_robots.core.errors import UserError
from marl_robots.core.settings import Count, Fraction
from marl_robots.robots.settings import PathText

MAX_POOL = 2000


@dataclass(frozen=True, kw_only=True)
class SelfPlaySettings:
    opponents: Literal["latest", "uniform", "prioritised", "nash"] = "uniform"
    delta: Fraction = 0.5
    mirror_share: Annotated[Fraction, Field(le=0.9)] = 0.5
    snapshots: Count = 100
    annealing_share: Fraction = 0.8
    final_dense_share: Fraction = 0.0
    widening_share: Fraction = 0.3
    population: Annotated[Count, Field(le=64)] = 1
    workers: Count | None = None
    selection_interval: Count = 5
    opponent: PathText | None = None
    practice: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.snapshots * self.population > MAX_POOL:
            raise UserError(
                f"A pool holds {MAX_POOL:,} teams at most. Lower selfplay.snapshots or "
                "selfplay.population."
            )
        if self.opponent is not None and self.population > 1:
            raise UserError(
                "A population is rated by playing itself. Leave out selfplay.opponent or "
                "selfplay.population."
            )

    def dense_share(self, progress: float) -> float:
        """What is left of the dense rewards, with `progress` of the budget spent."""
        return 1 - _ramp(progress, self.annealing_share) * (1 - self.final_dense_share)

    def breadth(self, progress: float) -> float:
        return _ramp(progress, self.widening_share)


def _ramp(progress: float, end: float) -> float:
    return progress / end if progress < end else 1.0
