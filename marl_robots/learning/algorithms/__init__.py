"""The algorithms, by name: ours, and those that other packages add."""

from importlib import metadata

from marl_robots.core.errors import UserError, unknown_name
from marl_robots.learning.actor_critic import ActorCritic
from marl_robots.learning.algorithms.coma import Coma
from marl_robots.learning.algorithms.comix import Comix, Covdn
from marl_robots.learning.algorithms.facmac import Facmac
from marl_robots.learning.algorithms.happo import Happo
from marl_robots.learning.algorithms.hasac import Hasac
from marl_robots.learning.algorithms.iddpg import Iddpg
from marl_robots.learning.algorithms.ippo import Ippo
from marl_robots.learning.algorithms.m3ddpg import M3ddpg
from marl_robots.learning.algorithms.maddpg import Maddpg
from marl_robots.learning.algorithms.mappo import Mappo
from marl_robots.learning.algorithms.masac import Masac
from marl_robots.learning.algorithms.matd3 import Matd3
from marl_robots.learning.learner import Learner
from marl_robots.learning.off_policy import OffPolicyLearner
from marl_robots.learning.on_policy import OnPolicyLearner

ENTRY_POINTS = "marl_robots.algorithms"
_ON_POLICY = (Ippo, Mappo, Happo, Coma)
_OFF_POLICY = (Iddpg, Maddpg, Matd3, M3ddpg, Masac, Hasac, Facmac, Comix, Covdn)
ALGORITHMS: dict[str, type[Learner]] = {
    each.__name__.lower(): each for each in (*_ON_POLICY, *_OFF_POLICY)
}
FAMILIES = {each.family: each for each in (OnPolicyLearner, OffPolicyLearner, ActorCritic)}
_added: dict[str, type[Learner]] = {}


def register_algorithm(name: str, learner: type[Learner]) -> None:
    """Let `name` be used as an `algo` in this process."""
    if not (isinstance(learner, type) and issubclass(learner, Learner)):
        raise UserError(f"The algorithm {name} must be a subclass of Learner, not {learner!r}.")
    if missing := sorted(learner.__abstractmethods__):
        raise UserError(f"The algorithm {name} lacks {', '.join(missing)}. Define these methods.")
    if name in ALGORITHMS | FAMILIES:
        raise UserError(f"The name {name} is one of marl-robots' own. Choose another.")
    _added[name] = learner


def algorithm_names() -> list[str]:
    installed = metadata.entry_points(group=ENTRY_POINTS).names
    return list(dict.fromkeys([*ALGORITHMS, *_added, *sorted(installed)]))


def find_algorithm(name: str) -> type[Learner]:
    """A file can name only what is installed or registered, never a module to import."""
    if name in ALGORITHMS:
        return ALGORITHMS[name]
    if name not in _added:
        for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
            register_algorithm(name, entry.load())
    if name not in _added:
        error = unknown_name("algorithm", name, algorithm_names())
        raise UserError(f"{error} One of your own must be installed or registered first.")
    return _added[name]
