"""Anyone's continuous-action ParallelEnv as a batched environment."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_robots.core.errors import UserError
from marl_robots.core.recording import Recorder
from marl_robots.core.seeds import derive_seed
from marl_robots.core.specs import AgentSpec, Channel, Command, TeamSpec
from marl_robots.core.step import Actions, Observation, Step, flatten_actions

EnvFactory = Callable[[], ParallelEnv[Any, Any, Any]]
MAX_COPIES = 4096


def describe(env: ParallelEnv[Any, Any, Any]) -> TeamSpec:
    """Inputs and outputs are numbered, since spaces have no names."""
    if not isinstance(env, ParallelEnv):
        raise UserError(
            f"The factory returned a {type(env).__name__}, not a PettingZoo ParallelEnv. "
            "Use the environment's parallel_env()."
        )
    agents = tuple(_describe_agent(env, agent) for agent in env.possible_agents)
    state_space = getattr(env, "state_space", None)
    size = spaces.flatdim(state_space) if state_space else sum(len(a.inputs) for a in agents)
    return TeamSpec(agents, tuple(Channel(f"state[{i}]") for i in range(size)), shared_reward=False)


def _describe_agent(env: ParallelEnv[Any, Any, Any], agent: Any) -> AgentSpec:
    box = env.action_space(agent)
    if not (isinstance(box, spaces.Box) and box.dtype.kind == "f" and box.is_bounded()):
        raise UserError(
            f"The action space of {agent} is {box}, but the learners need a bounded Box of floats. "
            "Many environments have an option such as continuous_actions=True."
        )
    inputs = range(spaces.flatdim(env.observation_space(agent)))
    limits = enumerate(zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True))
    return AgentSpec(
        str(agent),
        tuple(Channel(f"observation[{i}]") for i in inputs),
        tuple(Command(f"action[{i}]", low, high) for i, (low, high) in limits),
    )


class PettingZooWorlds:
    """Implements `VecEnv` by stepping copies of a ParallelEnv in turn.

    An agent that is absent reads zeros and earns nothing, and its actions are dropped. A world
    ends when no agent is left, and is truncated if any of the last ones was.
    """

    term_names: tuple[str, ...] = ()
    max_steps: int | None = None

    def __init__(
        self, factory: EnvFactory, num_envs: int, seed: int, spec: TeamSpec | None = None
    ) -> None:
        if num_envs > MAX_COPIES:
            raise UserError(
                f"A ParallelEnv is copied {MAX_COPIES:,} times at most. Lower num_envs."
            )
        self._envs = [factory() for _ in range(num_envs)]
        if len({id(env) for env in self._envs}) < num_envs:
            raise UserError("The factory must make a new environment each time that it is called.")
        self.spec = spec or describe(self._envs[0])
        self.num_envs = num_envs
        self.recorder = Recorder()
        self._seed = seed
        self._episodes_begun = 0
        agents = self._envs[0].possible_agents
        self._column = {agent: column for column, agent in enumerate(agents)}
        self._names = {agent: own.name for agent, own in zip(agents, self.spec.agents, strict=True)}

    def reset(self) -> Observation:
        flat = np.stack([self._restart(env) for env in self._envs])
        return Observation(self.spec, torch.from_numpy(flat))

    def step(self, actions: Actions, cut: torch.Tensor | None = None) -> Step:
        commands = flatten_actions(self.spec, self.num_envs, actions).numpy()
        last = np.empty((self.num_envs, len(self.spec.channels)), np.float32)
        following = np.empty_like(last)
        reward = np.zeros((self.num_envs, len(self._column)), np.float32)
        terminated, truncated, diverged = np.zeros((3, self.num_envs), bool)
        for world, env in enumerate(self._envs):
            seen, earned, fell, timed_out, _ = env.step(self._split(env, commands[world]))
            following[world] = last[world] = self._flatten(env, seen)
            for agent, value in earned.items():
                reward[world, self._column[agent]] = np.asarray(value).item()
            diverged[world] = not (
                np.isfinite(last[world]).all() and np.isfinite(reward[world]).all()
            )
            # Some environments forget to remove the agents that are done.
            over = all(fell.get(agent) or timed_out.get(agent) for agent in env.agents)
            if diverged[world] or over or (cut is not None and cut[world]):
                terminated[world] = over and all(fell.values()) and not diverged[world]
                truncated[world] = not terminated[world]
                following[world] = self._restart(env)
        last[diverged], reward[diverged] = following[diverged], 0.0
        return Step(
            Observation(self.spec, torch.from_numpy(following)),
            Observation(self.spec, torch.from_numpy(last)),
            reward=torch.from_numpy(reward),
            terminated=torch.from_numpy(terminated),
            truncated=torch.from_numpy(truncated),
            diverged=torch.from_numpy(diverged),
            terms=torch.zeros(self.num_envs, 0),
        )

    def _split(self, env: ParallelEnv[Any, Any, Any], row: np.ndarray) -> dict[Any, np.ndarray]:
        actions = {}
        for agent in env.agents:
            box: Any = env.action_space(agent)
            own = row[self.spec.agent_outputs[self._names[agent]]]
            actions[agent] = own.astype(box.dtype).reshape(box.shape).clip(box.low, box.high)
        return actions

    def _restart(self, env: ParallelEnv[Any, Any, Any]) -> np.ndarray:
        seen, _ = env.reset(seed=derive_seed(self._seed, f"episode {self._episodes_begun}"))
        self._episodes_begun += 1
        row = self._flatten(env, seen)
        if not np.isfinite(row).all():
            raise UserError("The environment's reset() gave a value that is not finite. Mend it.")
        return row

    def _flatten(self, env: ParallelEnv[Any, Any, Any], seen: Mapping[Any, Any]) -> np.ndarray:
        row: Any = np.zeros(len(self.spec.channels), np.float32)
        for agent in seen.keys() & self._column.keys():
            own = self.spec.agent_inputs[self._names[agent]]
            values: Any = spaces.flatten(env.observation_space(agent), seen[agent])
            if values.shape != row[own].shape:
                raise UserError(
                    f"The observation of {agent} has {values.size} values, but its space has "
                    f"{row[own].size}. Make the environment's two agree."
                )
            row[own] = values
        state = self.spec.state_columns
        if state_space := getattr(env, "state_space", None):
            row[state] = spaces.flatten(state_space, env.state())
        else:
            row[state] = row[: state.start]
        return row

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def state_dict(self) -> dict[str, Any]:
        return {"episodes_begun": self._episodes_begun}

    def load_state_dict(self, stored: Mapping[str, Any]) -> None:
        """PettingZoo has no way to save a world, so the running episodes are lost."""
        self._episodes_begun = stored["episodes_begun"]
