"""One set of physics options for robots whose files ask for different ones."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np

from marl_robots.robots.notes import Notes

Integrator = mujoco.mjtIntegrator
SAFEST_LAST = [
    int(getattr(Integrator, f"mjINT_{name}"))
    for name in ("EULER", "RK4", "IMPLICITFAST", "IMPLICIT", "DISCRETE")
]
SAFE_CHOICE: dict[str, Callable[[list[Any]], Any]] = {
    "integrator": lambda asked: max(asked, key=SAFEST_LAST.index),
    **dict.fromkeys(("cone", "solver", "impratio"), max),
    **dict.fromkeys(("iterations", "ls_iterations", "noslip_iterations", "ccd_iterations"), max),
    **dict.fromkeys(("tolerance", "ls_tolerance", "noslip_tolerance", "ccd_tolerance"), min),
}
OF_THE_ARENA = (
    *("gravity", "wind", "magnetic", "density", "viscosity"),
    *("fricmix", "solmix", "disableflags", "enableflags"),
)
ENUMS = {"integrator": Integrator, "cone": mujoco.mjtCone, "solver": mujoco.mjtSolver}


def settle_options(
    option: mujoco.MjOption, robots: Mapping[str, mujoco.MjOption], notes: Notes
) -> None:
    """Change the arena's `option` to suit all. The arena asks only for what is not the default."""
    for name, choose in SAFE_CHOICE.items():
        asked = _asked(name, option, robots)
        if asked:
            setattr(option, name, choose(list(asked)))
        if len(asked) > 1:
            chosen = _shown(name, getattr(option, name))
            notes.add("assumed", f"The {name} differs: {_listed(name, asked)}. Using {chosen}.")
    default = mujoco.MjOption()
    for name in OF_THE_ARENA:
        ours, usual = getattr(option, name), getattr(default, name)
        notes.add_for(
            (
                robot
                for robot, theirs in robots.items()
                if not any(np.array_equal(getattr(theirs, name), v) for v in (ours, usual))
            ),
            "dropped",
            f"The option {name} of {{}}: the arena's ({ours}) holds for all.",
        )


def settle_timestep(
    option: mujoco.MjOption,
    robots: Mapping[str, mujoco.MjOption],
    period: float,
    timestep: float | None,
    notes: Notes,
) -> int:
    """Set the longest step that divides `period` and is no longer than asked. Return how many."""
    asked = _asked("timestep", option, robots)
    longest = timestep or min(asked, default=option.timestep)
    count = max(1, math.ceil(period / longest - 1e-9))
    step = period / count
    neighbours = (step, math.nextafter(step, 0), math.nextafter(step, math.inf))
    option.timestep = min(neighbours, key=lambda each: abs(each * count - period))
    if any(not math.isclose(step, each) for each in (*asked, longest)):
        given = f", and timestep is set to {timestep:g}" if timestep else ""
        notes.add(
            "assumed",
            f"The time steps (s) asked for are {_listed('timestep', asked)}{given}. Using "
            f"{step:.6g}, which is 1/{count} of the control period.",
        )
    return count


def _asked(
    name: str, arena: mujoco.MjOption, robots: Mapping[str, mujoco.MjOption]
) -> dict[Any, list[str]]:
    """Who asks for each value."""
    asked: dict[Any, list[str]] = {}
    if getattr(arena, name) != getattr(mujoco.MjOption(), name):
        asked[getattr(arena, name)] = ["the arena"]
    for robot, option in robots.items():
        asked.setdefault(getattr(option, name), []).append(robot)
    return asked


def _shown(name: str, value: Any) -> str:
    return ENUMS[name](value).name.split("_")[1].lower() if name in ENUMS else f"{value:g}"


def _listed(name: str, asked: Mapping[Any, list[str]]) -> str:
    return " and ".join(f"{_shown(name, v)} ({', '.join(who)})" for v, who in asked.items())
