"""dm_control's own soccer, as an independent judge. Only the readings are computed by us."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from marl_robots.core.errors import UserError
from marl_robots.core.recording import Recorder
from marl_robots.core.seeds import derive_seed
from marl_robots.core.step import Actions, Observation, Step, flatten_actions
from marl_robots.scenarios.contest.soccer import Soccer

# They step in turn, so more would only idle at the end.
MAX_WORLDS = 4
FIXED_UPSTREAM = ("control_period", "timestep", "noslip_iterations")


def load_upstream(team_size: int, seconds: float, seed: int) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # On import, it looks for a display that we do not need.
        from dm_control.locomotion import soccer
    return soccer.load(team_size, time_limit=seconds, random_state=seed)


def state_of(env: Any) -> tuple[np.ndarray, np.ndarray]:
    """As our own `qpos` and `qvel`."""
    data = env.physics.data
    return np.append(data.qpos, env.task.arena.size), np.append(data.qvel, (0, 0))


class UpstreamSoccer:
    """Implements `VecEnv`, as far as matches need."""

    term_names: tuple[str, ...] = ("outcome",)

    def __init__(self, scenario: Soccer, worlds: int, seed: int) -> None:
        if any(getattr(scenario, name) != getattr(Soccer, name) for name in FIXED_UPSTREAM):
            raise UserError(
                f"dm_control has its own {', '.join(FIXED_UPSTREAM)}. Leave those settings as "
                "they are, or leave out --reference."
            )
        self._scenario, self.spec = scenario, scenario.spec
        self.num_envs, self.recorder = min(worlds, MAX_WORLDS), Recorder()
        self.max_steps: int | None = scenario.max_episode_steps
        # Half a step less, so that the rounding of its clock cannot add one.
        seconds = (scenario.max_episode_steps - 0.5) * scenario.period
        self._envs = [
            load_upstream(scenario.team_size, seconds, derive_seed(seed, f"world {number}"))
            for number in range(self.num_envs)
        ]
        for env in self._envs:
            for player in env.task.players:
                player.walker.observables.disable_all()

    def _observe(self) -> Observation:
        state = (torch.tensor(np.array(x)) for x in zip(*map(state_of, self._envs), strict=True))
        return Observation(self.spec, self._scenario.observe(*state))

    def reset(self) -> Observation:
        for env in self._envs:
            env.reset()
        return self._observe()

    def step(self, actions: Actions, cut: Tensor | None = None) -> Step:
        commands = flatten_actions(self.spec, self.num_envs, actions).unflatten(1, (-1, 3)).numpy()
        steps = [env.step(own) for env, own in zip(self._envs, commands, strict=True)]
        reward = torch.tensor(np.array([each.reward for each in steps]))
        ended, scored = torch.tensor([each.last() for each in steps]), reward[:, 0] != 0
        last = following = self._observe()
        if ended.any():
            for world in ended.nonzero()[:, 0].tolist():
                self._envs[world].reset()
            following = self._observe()
        flags = (scored, ended & ~scored, torch.zeros_like(ended))
        terms = reward.mean(dim=1, keepdim=True)
        return Step(following, last, reward, *flags, terms, verdict=reward[:, 0])

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        """Its episodes cannot be saved."""
