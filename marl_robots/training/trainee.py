"""What the driver trains. `Solo` is one learner on its own env; for contests, see `League`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol

import torch

from marl_robots.core.recording import Recorder
from marl_robots.core.seeds import derive_seed, generator_for
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import VecEnv
from marl_robots.envs.batched import BatchedEnv
from marl_robots.evaluation.episodes import Score, score
from marl_robots.learning.actor import ActorTeam
from marl_robots.learning.algorithms import find_algorithm
from marl_robots.learning.learner import Figures, Learner
from marl_robots.perturbations.catalogue import Range
from marl_robots.training.metrics import Row
from marl_robots.training.monitor import Monitor
from marl_robots.training.plan import Plan
from marl_robots.training.run_folder import Run

MakeEnv = Callable[[int, int], VecEnv]


class Trainee(Protocol):
    spec: TeamSpec
    num_envs: int

    @property
    def env_steps(self) -> int: ...

    @property
    def diverged(self) -> int: ...

    @property
    def team(self) -> ActorTeam: ...

    def adopt(self, team: ActorTeam) -> None:
        """Start from its weights."""

    def ranges_reached(self) -> dict[str, Range]:
        """Of the perturbations that it has been trained on."""

    def iterate(self, progress: float, max_length: int) -> Figures: ...

    def drain(self) -> Row:
        """Figures of the play since the last call."""

    def examine(self, team: ActorTeam, make_env: MakeEnv, episodes: int, seed: int) -> Score: ...

    def store(self, run: Run) -> dict[str, Any]:
        """Write any files of its own, and return what the checkpoint must hold."""

    def restore(self, run: Run, stored: Mapping[str, Any]) -> None: ...

    def close(self) -> None: ...


@contextmanager
def seeded_weights(plan: Plan, seed: int) -> Iterator[None]:
    gpus = [torch.cuda.current_device()] if plan.train.device == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.manual_seed(derive_seed(seed, "weights"))
        yield


def build_learner(plan: Plan, env: VecEnv, seed: int, rank: int = 0) -> Learner:
    """All ranks start with the same weights, and explore differently."""
    generator = generator_for(_seed_of(rank, seed), "learner")
    with seeded_weights(plan, seed):
        return find_algorithm(plan.algo)(env, plan.learner, generator)


def _seed_of(rank: int, seed: int) -> int:
    return derive_seed(seed, f"rank {rank}") if rank else seed


def spread_of(env: VecEnv) -> Figures:
    perturbed = env.simulation.perturbed if isinstance(env, BatchedEnv) else None
    return {} if perturbed is None else {"perturbation_spread": perturbed.draws.spread}


class Solo:
    """Implements `Trainee`."""

    def __init__(self, plan: Plan, rank: int = 0) -> None:
        seed, worlds = plan.train.seed, plan.learner.num_envs
        self._worlds = plan.rehearsal.batched(worlds, _seed_of(rank, seed), plan.train.engine)
        self._env = Monitor(self._worlds)
        if (plan.train.processes or 1) > 1:
            # A replay would leave out the exchange of gradients. The env still records its steps.
            self._env.recorder = Recorder()
        self._learner = build_learner(plan, self._env, seed, rank)
        self.spec, self.num_envs = self._env.spec, self._env.num_envs

    @property
    def env_steps(self) -> int:
        return self._env.env_steps

    @property
    def diverged(self) -> int:
        return self._env.diverged

    @property
    def team(self) -> ActorTeam:
        return self._learner.team

    def adopt(self, team: ActorTeam) -> None:
        self._learner.adopt(team.actors.values())

    def ranges_reached(self) -> dict[str, Range]:
        return self._worlds.ranges_reached() if isinstance(self._worlds, BatchedEnv) else {}

    def iterate(self, progress: float, max_length: int) -> Figures:
        return {**self._learner.iterate(progress, max_length), **spread_of(self._worlds)}

    def drain(self) -> Row:
        return self._env.drain()

    def examine(self, team: ActorTeam, make_env: MakeEnv, episodes: int, seed: int) -> Score:
        return score(team, make_env, episodes, seed)

    def store(self, run: Run) -> dict[str, Any]:
        return self._learner.state_dict()

    def restore(self, run: Run, stored: Mapping[str, Any]) -> None:
        self._learner.load_state_dict(stored)

    def close(self) -> None:
        self._env.close()
