"""The batched environment: many worlds of a scenario, restarting as they end."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from marl_robots.core.devices import on_device
from marl_robots.core.errors import UserError
from marl_robots.core.recording import Recorder, can_read
from marl_robots.core.seeds import derive_seed, generator_for, restore_generator
from marl_robots.core.step import Actions, Observation, Step, flatten_actions, random_commands
from marl_robots.core.threads import torch_threads
from marl_robots.envs.simulation import Engine, Simulation
from marl_robots.perturbations.catalogue import Range
from marl_robots.perturbations.conditions import Conditions
from marl_robots.scenarios.base import Scenario


class BatchedEnv:
    """Implements `VecEnv`. Every tensor that it returns is new, and stays valid."""

    def __init__(
        self,
        scenario: Scenario,
        rewards: Mapping[str, float],
        num_envs: int,
        seed: int,
        engine: Engine,
        conditions: Conditions,
    ) -> None:
        engine.require()
        self.device = engine.device
        spec = scenario.spec
        self.num_envs = num_envs
        self.max_steps: int | None = scenario.max_episode_steps
        with on_device(self.device):
            self.simulation = Simulation(scenario, rewards, num_envs, engine, conditions)
            self.simulation.seed(seed)
            self._starts = generator_for(seed, "starts")
            self._random_actions = generator_for(seed, "random actions")
            self._limits = {group.name: torch.tensor(group.limits) for group in spec.groups}
            self._elapsed = torch.zeros(num_envs, dtype=torch.int64)
            self._recorded_actions = torch.zeros(num_envs, len(spec.commands))
            self._recorded_cut = torch.zeros(num_envs, dtype=torch.bool)
        self.spec, self.term_names = self.simulation.spec, self.simulation.term_names
        self.recorder = Recorder(self.device if engine.is_warp else None)
        self.recorder.generators.append(self._starts)
        if self.simulation.perturbed is not None:
            self.recorder.generators.append(self.simulation.perturbed.draws.generator)
        self._started = False

    def reset(self, seed: int | None = None) -> Observation:
        if seed is not None:
            self._starts.manual_seed(derive_seed(seed, "starts"))
            self.simulation.seed(seed)
        with on_device(self.device):
            self.simulation.restart(torch.ones(self.num_envs, dtype=torch.bool), self._starts)
            self._elapsed.zero_()
            self._started = True
            return self._observe()

    @torch_threads(1)
    def step(self, actions: Actions, cut: Tensor | None = None) -> Step:
        if not self._started:
            raise UserError("Call reset() before step().")
        flat = flatten_actions(self.spec, self.num_envs, actions)
        if not self.recorder.replays:
            return self._step(flat, cut)
        self._recorded_actions.copy_(flat)
        held = None if cut is None else self._recorded_cut.copy_(cut)
        with on_device(self.device):
            following, last, *others = self.recorder.run(
                ("step", cut is None), lambda: self._step(self._recorded_actions, held)
            )
        return Step(
            Observation(self.spec, following.flat.clone()),
            Observation(self.spec, last.flat.clone()),
            *(None if each is None else each.clone() for each in others),  # type: ignore[arg-type]
        )

    def _step(self, actions: Tensor, cut: Tensor | None) -> Step:
        result = self.simulation.advance(actions)
        self._elapsed += 1
        ended = self._elapsed >= self.simulation.scenario.max_episode_steps
        terminated = torch.zeros_like(ended) if result.terminated is None else result.terminated
        diverged = torch.zeros_like(ended) if result.diverged is None else result.diverged
        ended |= terminated | diverged
        if cut is not None:
            ended |= cut

        last = following = self._observe()
        if not can_read(ended) or ended.any():
            self.simulation.restart(ended, self._starts)
            self._elapsed.masked_fill_(ended, 0)
            following = self._observe()
        if result.diverged is not None:
            last = Observation(self.spec, following.flat.where(diverged.unsqueeze(1), last.flat))
        terms = result.terms.float()
        reward = terms.sum(dim=2).expand(-1, len(self.spec.agents)).contiguous()
        flags = (terminated, ended & ~terminated, diverged)
        contest = () if result.verdict is None else (result.verdict * ended, terms)
        return Step(following, last, reward, *flags, terms.mean(dim=1), result.succeeded, *contest)

    def ranges_reached(self) -> dict[str, Range]:
        """Of the perturbations, so far."""
        return (
            {} if self.simulation.perturbed is None else self.simulation.perturbed.draws.reached()
        )

    def random_actions(self) -> Actions:
        """Uniform within each command's limits."""
        return random_commands(self._limits, self.num_envs, self._random_actions)

    def close(self) -> None:
        """The batch's threads end when the env is dropped."""
        self.recorder.forget()

    def _observe(self) -> Observation:
        return Observation(self.spec, self.simulation.read().float())

    def state_dict(self) -> dict[str, Any]:
        return {
            **self.simulation.state_dict(),
            "elapsed": self._elapsed.clone(),
            "starts": self._starts.get_state(),
        }

    def load_state_dict(self, stored: Mapping[str, Any]) -> Observation:
        self._elapsed.copy_(stored["elapsed"])
        restore_generator(self._starts, stored["starts"])
        self._started = True
        with on_device(self.device):
            self.simulation.load_state_dict(stored)
            return self._observe()
