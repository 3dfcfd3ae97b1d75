"""Playing a team briefly, to learn the range of each reading and to record its self-test."""

from contextlib import closing
from dataclasses import replace
from itertools import islice

import torch
from torch import Tensor

from marl_robots.core.seeds import generator_for
from marl_robots.core.step import Observation, Policy, flatten_actions
from marl_robots.core.threads import torch_threads
from marl_robots.evaluation.episodes import steps_of
from marl_robots.runtime.bundle import Array
from marl_robots.runtime.hardware import Range
from marl_robots.scenarios.base import Scenario
from marl_robots.tasks.task import Task
from marl_robots.teams import Team

WORLDS, STEPS = 64, 250
RECORDED_STEPS = 16


def survey(team: Team, task: Task) -> tuple[dict[str, dict[str, Range]], dict[str, Array]]:
    """By agent: each reading's range, and rows of readings and then commands.

    Someone else's environment is not stored, so it gives no ranges and its readings are noise.
    """
    spec, width = team.spec, team.spec.state_columns.start
    ranges: dict[str, dict[str, Range]] = {name: {} for name in spec.agent_names}
    if isinstance(task.source, Scenario):
        seen = _play(team, task)[..., :width]
        ends = torch.stack((seen.amin(dim=(0, 1)), seen.amax(dim=(0, 1))), dim=1).tolist()
        for agent in spec.agents:
            pairs = zip(agent.inputs, ends[spec.agent_inputs[agent.name]], strict=True)
            ranges[agent.name] = {c.name: (round(a, 4), round(b, 4)) for c, (a, b) in pairs}
        readings = seen[:, 0].repeat(RECORDED_STEPS, 1)[:RECORDED_STEPS]
    else:
        readings = torch.randn(RECORDED_STEPS, width, generator=generator_for(0, "self-test"))
    commands = _answers(team.policy, readings)
    recordings = {
        name: torch.cat((readings[:, columns], commands[:, spec.agent_outputs[name]]), 1).numpy()
        for name, columns in spec.agent_inputs.items()
    }
    return ranges, recordings


def _play(team: Team, task: Task) -> Tensor:
    """Shape (step, world, channel)."""
    ranges = {**task.conditions.ranges, **team.perturbations}
    trained_on = replace(task, conditions=replace(task.conditions, ranges=ranges))
    count = min(STEPS, 2 * task.scenario.max_episode_steps)
    with closing(trained_on.batched(WORLDS, 0)) as env, torch_threads(1):
        steps = islice(steps_of(team.policy, env), count)
        return torch.stack([env.reset().flat, *(step.observation.flat for step in steps)])


def _answers(policy: Policy, readings: Tensor) -> Tensor:
    memory, answers = policy.initial_memory(1), []
    for row in readings:
        commands, memory = policy.act(Observation(policy.spec, row.unsqueeze(0)), memory)
        answers.append(flatten_actions(policy.spec, 1, commands))
    return torch.cat(answers)
