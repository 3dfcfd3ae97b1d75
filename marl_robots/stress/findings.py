"""What a stress test found. As JSON, these are the report's data."""

from dataclasses import asdict, dataclass
from typing import Any

from marl_robots.perturbations.catalogue import ERRORS, TYPICAL_ERRORS, Range

STRESS_FORMAT = 1


@dataclass(frozen=True)
class Measure:
    score: float
    interval: tuple[float, float]
    """At 95%."""
    kept: float
    """1 at the nominal score, and 0 at the floor."""
    diverged: int


@dataclass(frozen=True)
class Point(Measure):
    level: float | str
    trained: bool
    within_bounds: bool


@dataclass(frozen=True)
class Sweep:
    name: str
    label: str
    unit: str
    nominal: float | str
    points: list[Point]
    """In the order of their levels, the nominal one among them."""
    breaking_point: float | str | None
    margin: float | None
    """How many times as far from nominal it breaks as the bound on that side lies."""

    def amount(self, level: float | str) -> str:
        if isinstance(level, str):
            return level
        if self.unit.startswith("of the"):
            return f"{100 * level:.2g}% {self.unit}".replace("1e+02", "100")
        if self.unit == ERRORS:
            shown = (f"{level * TYPICAL_ERRORS[unit]:.2g} {unit}" for unit in ("m", "rad", "m/s"))
            return f"{level:.2g} x typical ({', '.join(shown)})"
        if self.unit == "times":
            return f"{100 * level:.0f}% of nominal"
        if self.unit == "s" and level < 1:
            return f"{1000 * level:.3g} ms"
        return f"{level:.3g} {self.unit}"


@dataclass(frozen=True)
class Worst:
    levels: dict[str, float]
    confirmed: Measure
    """On episodes that the search did not see."""
    replay: str
    """The command that shows the worst of a few episodes."""
    replay_return: float


@dataclass(frozen=True)
class Findings:
    team: str
    nominal: Measure
    sweeps: list[Sweep]
    """The most sensitive first."""
    together: Measure
    """With all but the failures drawn at random within their bounds."""
    worst: Worst

    @property
    def least_kept(self) -> float:
        """Under any one perturbation within its bounds."""
        return min(p.kept for sweep in self.sweeps for p in sweep.points if p.within_bounds)


@dataclass(frozen=True)
class Report:
    task: str
    measure: str
    """What a score is: "success rate", "win rate" or "return"."""
    floor: float
    episodes: int
    """At each level."""
    seed: int
    threshold: float
    """A team has broken when it keeps less than this."""
    bounds: dict[str, Range]
    teams: list[Findings]
    format: int = STRESS_FORMAT

    @property
    def passed(self) -> bool:
        return all(
            team.least_kept >= self.threshold and team.nominal.kept > 0 for team in self.teams
        )

    def to_dict(self) -> dict[str, Any]:
        verdicts = [" ".join(self.verdict(team)) for team in self.teams]
        return {"passed": self.passed, "verdicts": verdicts, **asdict(self)}

    def shown(self, score: float) -> str:
        if self.measure != "return":
            return f"{score:.0%}"
        return f"{score:,.0f}" if abs(score) >= 100 else f"{score:.3g}"

    def verdict(self, team: Findings) -> list[str]:
        """In plain sentences."""
        lines = [f"As modelled, its {self.measure} is {self.shown(team.nominal.score)}."]
        if team.nominal.kept == 0:
            return [
                *lines,
                "That is no better than doing nothing useful, so there is nothing to break.",
            ]
        fails = [
            s
            for s in team.sweeps
            if any(p.within_bounds and p.kept < self.threshold for p in s.points)
        ]
        if fails:
            count = (
                f"{len(fails)} of {len(team.sweeps)} perturbations break{'s' * (len(fails) == 1)}"
            )
            lines.append(f"{count} it within the bounds.")
        else:
            lines.append("No single perturbation breaks it within the bounds.")
        if (first := team.sweeps[0]).breaking_point is not None:
            label = first.label[0].lower() + first.label[1:]
            lines.append(
                f"What breaks it first is {label}, at {first.amount(first.breaking_point)}."
            )
        lines.append(
            f"With all drawn at random within the bounds, it keeps {team.together.kept:.0%} of "
            f"its score, and in the worst combination found, {team.worst.confirmed.kept:.0%}."
        )
        return lines
