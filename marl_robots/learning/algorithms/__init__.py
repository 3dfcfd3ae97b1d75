"""The algorithms, by name."""

from marl_robots.core.errors import unknown_name
from marl_robots.learning.algorithms.happo import Happo
from marl_robots.learning.algorithms.ippo import Ippo
from marl_robots.learning.algorithms.mappo import Mappo
from marl_robots.learning.learner import Learner

ALGORITHMS: dict[str, type[Learner]] = {"ippo": Ippo, "mappo": Mappo, "happo": Happo}


def find_algorithm(name: str) -> type[Learner]:
    if name not in ALGORITHMS:
        raise unknown_name("algorithm", name, ALGORITHMS)
    return ALGORITHMS[name]
