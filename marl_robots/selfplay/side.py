"""One side of a contest as an ordinary env, so that any learner can play it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from marl_robots.core.recording import Recorder
from marl_robots.core.specs import TeamSpec
from marl_robots.core.step import Actions, Observation, Step
from marl_robots.envs.batched import BatchedEnv
from marl_robots.selfplay.opponents import Opponents


class SideEnv:
    """Implements `VecEnv`. The state that critics see is both sides' readings, the own first,
    and the levels of any perturbations.

    In the first `mirrored` worlds the learner plays both sides. Its second side there is shown
    to it as so many more worlds, at the end.
    """

    def __init__(self, env: BatchedEnv, side: int, mirrored: int, opponents: Opponents) -> None:
        self.env, self.opponents = env, opponents
        self._own, self._other = env.spec.sides[side], env.spec.sides[1 - side]
        self._mirrored, self._sign = mirrored, 1 - 2 * side
        agents = [dataclasses.replace(a, side="") for a in env.spec.agents[self._own.agents]]
        state = (*env.spec.channels[self._own.inputs], *env.spec.channels[self._other.inputs])
        self._levels = env.spec.conditions
        self.spec = TeamSpec(
            tuple(agents), (*state, *env.spec.channels[self._levels]), shared_reward=False
        )
        self.num_envs = env.num_envs + mirrored
        self.max_steps, self.term_names = env.max_steps, env.term_names
        # Opponents are drawn on the host, so only the contest's own step can be recorded.
        self.recorder = Recorder()
        self.term_scales = torch.ones(len(env.term_names))
        self._lengths = torch.zeros(env.num_envs, dtype=torch.int64)
        self._worlds = torch.arange(self.num_envs) % env.num_envs

    def _rows(self, values: Tensor, own: slice, other: slice) -> Tensor:
        return (
            torch.cat((values[:, own], values[: self._mirrored, other]))
            if self._mirrored
            else values[:, own]
        )

    def _view(self, observation: Observation) -> Observation:
        ours, theirs = self._own.inputs, self._other.inputs
        own, other = (self._rows(observation.flat, *x) for x in ((ours, theirs), (theirs, ours)))
        levels = self._rows(observation.flat, self._levels, self._levels)
        return Observation(self.spec, torch.cat((own, own, other, levels), dim=1))

    def _go_on_from(self, observation: Observation) -> Observation:
        self._faced = Observation(observation.spec, observation.flat[self._mirrored :])
        return self._view(observation)

    def reset(self) -> Observation:
        faced = self.env.num_envs - self._mirrored
        self.opponents.restart(list(range(faced)), [None] * faced)
        self._lengths.zero_()
        return self._go_on_from(self.env.reset())

    def step(self, actions: Actions, cut: Tensor | None = None) -> Step:
        worlds, mirrored = self.env.num_envs, self._mirrored
        own = [actions[group.name] for group in self.spec.groups]
        joint = {name: each[:worlds] for name, each in zip(self._own.groups, own, strict=True)}
        joint |= self.opponents.act(self._faced)
        if mirrored:
            for name, each in zip(self._other.groups, own, strict=True):
                joint[name] = torch.cat((each[worlds:], joint[name]))
        if cut is not None:
            cut = torch.cat((cut[:mirrored] | cut[worlds:], cut[mirrored:worlds]))
        step = self.env.step(joint, cut)
        self._report(step)

        assert step.agent_terms is not None
        terms = (
            self._rows(step.agent_terms, self._own.agents, self._other.agents) * self.term_scales
        )
        following = self._go_on_from(step.observation)
        same = step.last_observation is step.observation
        last = following if same else self._view(step.last_observation)
        flags = (each[self._worlds] for each in (step.terminated, step.truncated, step.diverged))
        return Step(
            following,
            last,
            terms.sum(dim=2),
            next(flags),
            next(flags),
            next(flags),
            terms.mean(dim=1),
        )

    def _report(self, step: Step) -> None:
        assert step.verdict is not None
        self._lengths += 1
        ended, faced = step.ended, slice(self._mirrored, None)
        if worlds := ended[faced].nonzero()[:, 0].tolist():
            whole = (step.terminated | (self._lengths == self.max_steps)) & ~step.diverged
            scores = (0.5 + 0.5 * self._sign * step.verdict)[faced][worlds].tolist()
            pairs = zip(scores, whole[faced][worlds].tolist(), strict=True)
            self.opponents.restart(worlds, [score if counts else None for score, counts in pairs])
        self._lengths.masked_fill_(ended, 0)

    def close(self) -> None:
        self.env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "env": self.env.state_dict(),
            "opponents": self.opponents.state_dict(),
            "lengths": self._lengths.clone(),
        }

    def load_state_dict(self, stored: Mapping[str, Any]) -> Observation:
        self.opponents.load_state_dict(stored["opponents"])
        self._lengths.copy_(stored["lengths"])
        return self._go_on_from(self.env.load_state_dict(stored["env"]))
