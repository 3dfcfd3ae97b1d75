"""Train teams of robots in MuJoCo, and put one controller on each robot."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from marl_robots.api import (
        evaluate,
        exploit,
        make,
        parallel_env,
        play,
        resume,
        tournament,
        train,
    )
    from marl_robots.comparison.compare import compare
    from marl_robots.core.errors import UserError
    from marl_robots.export.exporting import export_team
    from marl_robots.learning.algorithms import register_algorithm
    from marl_robots.rehearsal.diagnosis import diagnose
    from marl_robots.rehearsal.rehearsing import rehearse, simulate
    from marl_robots.robots.report import check_robot
    from marl_robots.robustness import cross_play, stress_test
    from marl_robots.sweeps.running import sweep
    from marl_robots.teams import load_team

__version__ = "0.1.0"
__all__ = [
    "UserError",
    "check_robot",
    "compare",
    "cross_play",
    "diagnose",
    "evaluate",
    "exploit",
    "export_team",
    "load_team",
    "make",
    "parallel_env",
    "play",
    "register_algorithm",
    "rehearse",
    "resume",
    "simulate",
    "stress_test",
    "sweep",
    "tournament",
    "train",
]
_HOMES = {
    "UserError": "core.errors",
    "check_robot": "robots.report",
    "compare": "comparison.compare",
    "cross_play": "robustness",
    "diagnose": "rehearsal.diagnosis",
    "export_team": "export.exporting",
    "load_team": "teams",
    "rehearse": "rehearsal.rehearsing",
    "simulate": "rehearsal.rehearsing",
    "stress_test": "robustness",
    "sweep": "sweeps.running",
    "register_algorithm": "learning.algorithms",
}


def __getattr__(name: str) -> Any:
    # Lazy, so that `--help` is quick and a robot needs neither torch nor MuJoCo.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
