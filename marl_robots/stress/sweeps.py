"""One perturbation at a time, from mild to far past its bounds."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import mujoco

from marl_robots.perturbations import commands, readings
from marl_robots.perturbations.catalogue import FAR, KINDS, Range
from marl_robots.perturbations.conditions import Conditions
from marl_robots.perturbations.delays import MAX_STEPS
from marl_robots.scenarios.base import Scenario
from marl_robots.stress.findings import Measure, Point, Sweep

STRETCHES = (0.5, 1, 2, 4, 8)
"""The levels tried on each side, as multiples of the way to the bound."""
INTEGRATORS = ("euler", "rk4", "implicitfast")


def levels_of(name: str, bounds: Range, usual: float, period: float) -> list[float]:
    kind, (low, high) = KINDS[name], bounds
    if low == high == usual:
        return [1.0] * (name == "gone_robot" and usual < 1)
    # A kind with two sides has twice the levels, and does without the mildest.
    stretches = STRETCHES[low < usual < high :]
    outer = [low] * (low < usual) + [high] * (high > usual)
    levels = {kind.stretched(bound, times, usual) for bound in outer for times in stretches}
    if name in (*commands.DELAYS, *readings.DELAYS):
        # Two delays share each line.
        levels = {level for level in levels if level < MAX_STEPS * period / 2}
    inside = {(low + high) / 2} if not low <= usual <= high else set()
    return sorted((levels | inside | {low, high}) - {usual})


def simulator_cases(
    scenario: Scenario, base: Conditions
) -> Iterator[tuple[str, float | str, Conditions]]:
    """These cannot share a batch. The first of each name is the nominal one."""
    substeps = base.substeps(scenario)
    for count in dict.fromkeys((substeps, 2 * substeps, 4 * substeps, math.ceil(substeps / 2))):
        yield "timestep", scenario.period / count, replace(base, timestep=scenario.period / count)
    own = mujoco.mjtIntegrator(scenario.compiled.opt.integrator).name.removeprefix("mjINT_").lower()
    for name in dict.fromkeys((base.integrator or own, *INTEGRATORS)):
        yield "integrator", name, replace(base, integrator=name)


def sweep_of(
    name: str,
    measured: Mapping[float, Measure],
    usual: float,
    bounds: Range,
    trained: Range | None,
    threshold: float,
) -> Sweep:
    """`measured` includes the `usual` level."""
    kind, (least, most) = KINDS[name], trained or (KINDS[name].nominal,) * 2
    points = [
        Point(
            **vars(each),
            level=x,
            trained=least <= x <= most,
            within_bounds=x == usual or bounds[0] <= x <= bounds[1],
        )
        for x, each in sorted(measured.items())
    ]
    breaks = []
    for bound, outwards in zip(bounds, (-1, 1), strict=True):
        levels = sorted(
            (x for x in measured if outwards * (x - usual) >= 0), key=lambda x: outwards * x
        )
        if (level := _crossing(levels, lambda x: measured[x].kept, threshold)) is not None:
            is_beyond = outwards * (bound - usual) > 0
            breaks.append((kind.margin(level, bound, usual) if is_beyond else math.inf, level))
    margin, level = min(breaks, default=(math.inf, None))
    return Sweep(
        name, kind.label, kind.unit, usual, points, level, margin if margin < math.inf else None
    )


def _crossing(
    levels: Sequence[float], kept: Callable[[float], float], threshold: float
) -> float | None:
    """The first, by linear interpolation."""
    for inner, outer in pairwise(levels):
        if kept(outer) < threshold <= kept(inner):
            share = (kept(inner) - threshold) / (kept(inner) - kept(outer))
            return outer if inner == FAR else inner + share * (outer - inner)
    return None


def simulator_sweep(name: str, measured: Mapping[float | str, Measure], threshold: float) -> Sweep:
    """The first level is the nominal one. No robot has the others, so they are out of bounds."""
    usual = next(iter(measured))
    points = [
        Point(**vars(measured[x]), level=x, trained=x == usual, within_bounds=x == usual)
        for x in sorted(measured)
    ]
    broken = next((x for x, each in measured.items() if each.kept < threshold and x != usual), None)
    label, unit = {
        "timestep": ("Another time step", "s"),
        "integrator": ("Another integrator", ""),
    }[name]
    return Sweep(name, label, unit, usual, points, broken, None)


def ranked(sweeps: Sequence[Sweep]) -> list[Sweep]:
    def mildness(sweep: Sweep) -> tuple[bool, float, float]:
        margin = math.inf if sweep.margin is None else sweep.margin
        return sweep.breaking_point is None, margin, min(point.kept for point in sweep.points)

    return sorted(sweeps, key=mildness)
