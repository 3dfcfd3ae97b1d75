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
class AtOnce:
    """All but the failures of a robot, within their bounds, on episodes that were not searched."""

    drawn: Measure
    """With each level drawn at random."""
    worst: Measure
    worst_levels: dict[str, float]
    replay: str
    """The command that shows the worst of a few episodes at those levels."""
    replay_return: float


@dataclass(frozen=True)
class Findings:
    team: str
    nominal: Measure
    sweeps: list[Sweep]
    """The most sensitive first."""
    at_once: AtOnce | None

    @property
    def least_kept(self) -> float | None:
        """Under any one perturbation within its bounds, if one was tried."""
        tried = (p for s in self.sweeps for p in s.points if p.level != s.nominal)
        return min((point.kept for point in tried if point.within_bounds), default=None)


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
        least = [team.least_kept for team in self.teams if team.nominal.kept]
        return [x is not None and x >= self.threshold for x in least] == [True] * len(self.teams)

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
            return [*lines, "That is not clearly better than chance, so there is nothing to break."]
        fails = [
            sweep
            for sweep in team.sweeps
            if any(p.within_bounds and p.kept < self.threshold for p in sweep.points)
        ]
        if fails:
            count = f"{len(fails)} of {len(team.sweeps)} perturbations"
            lines.append(f"Within the bounds, it is broken by {count}.")
        elif team.least_kept is None:
            lines.append("No level that was tried lies within the bounds.")
        else:
            lines.append("No single perturbation breaks it within the bounds.")
        if (first := team.sweeps[0]).breaking_point is not None:
            label, level = first.label[0].lower() + first.label[1:], first.breaking_point
            opening = "What" if fails else "Beyond them, what"
            lines.append(f"{opening} breaks it first is {label}, at {first.amount(level)}.")
        if (both := team.at_once) is not None:
            lines.append(
                f"With all drawn at random within the bounds, it keeps {both.drawn.kept:.0%} of "
                f"its score, and in the worst combination found, {both.worst.kept:.0%}."
            )
        return lines
