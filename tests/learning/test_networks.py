import math

import pytest
import torch
from games import team_spec

from marl_robots.core.specs import AgentSpec, Channel, Command, Group
from marl_robots.learning.actor import Actor, ActorSettings
from marl_robots.learning.networks import Normaliser, StackedGru
from marl_robots.learning.optimiser import ClippedAdam


def test_the_gru_matches_torchs_and_forgets_at_an_episodes_end():
    torch.manual_seed(0)
    gru, x, start = StackedGru(2, 3, 4), torch.randn(2, 5, 6, 3), torch.randn(2, 6, 4)
    carried = torch.rand(5, 6, 1) > 0.3
    found = gru(x.flatten(1, 2), start, carried).unflatten(1, (5, 6))
    for agent in range(2):
        cell, hidden = torch.nn.GRUCell(3, 4, bias=False), start[agent]
        cell.weight_ih.data = gru.from_input.weight[agent].T
        cell.weight_hh.data = gru.from_hidden.weight[agent].T
        for step in range(5):
            hidden = cell(x[agent, step], hidden)
            assert torch.allclose(found[agent, step], hidden, atol=1e-5)
            hidden = hidden * carried[step]


@pytest.mark.parametrize("copies", [1, 2])
def test_running_statistics_equal_those_of_all_the_data(copies):
    torch.manual_seed(0)
    batches = [100 + 3 * torch.randn(2, size, 4) + size for size in (1, 50, 7)]
    normaliser = Normaliser(copies, 4)
    for batch in batches:
        normaliser.update(batch)
    everything = torch.cat(batches, dim=1).reshape(copies, -1, 4)
    assert torch.allclose(normaliser.mean[:, 0], everything.mean(dim=1))
    assert torch.allclose(normaliser.variance[:, 0], everything.var(dim=1, correction=0), rtol=1e-4)


def test_actions_map_onto_a_range_of_0_to_255():
    agent = AgentSpec("a", (Channel("x"),), (Command("gripper", 0, 255),))
    actor = Actor(Group("g", (agent,)), ActorSettings())
    commands = actor.command(torch.tensor([-3.0, -1.0, 0.0, 1.0, 3.0]).view(1, -1, 1))
    assert commands.flatten().tolist() == [0, 0, 127.5, 255, 255]


def test_history_holds_the_newest_readings_first():
    actor = Actor(team_spec([(1, 1)], 1).groups[0], ActorSettings(history=3))
    memory = torch.zeros(1, 1, 2)
    for reading in (1.0, 2.0, 3.0):
        features, _, memory = actor.think(torch.full((1, 1, 1), reading), memory)
    assert features.flatten().tolist() == [3, 2, 1]


@pytest.mark.parametrize("share", [False, True])
def test_a_member_acts_as_it_does_in_its_group(share):
    torch.manual_seed(0)
    settings = ActorSettings(share_weights=share, history=2, gru_size=3)
    actor = Actor(team_spec([(4, 2)] * 3, 1).groups[0], settings)
    members = [actor.member(index) for index in range(3)]
    for weight in actor.parameters():
        weight.data.normal_(std=0.05)
    readings, memory = torch.randn(3, 5, 4), torch.randn(3, 5, actor.memory_size)
    alone = [each(readings[[i]], memory[[i]])[0] for i, each in enumerate(members)]
    assert torch.allclose(torch.cat(alone), actor(readings, memory)[0], atol=1e-6)
    assert len(actor.head.weight) == (1 if share else 3)


def test_the_optimiser_matches_torchs_adam_with_clipping():
    torch.manual_seed(0)
    ours = torch.nn.Parameter(torch.randn(5))
    theirs = torch.nn.Parameter(ours.detach().clone())
    optimiser, oracle = ClippedAdam([ours], 2.0), torch.optim.Adam([theirs], 0.1, eps=1e-5)
    for scale in (10.0, 0.01, 3.0, 0.1):
        optimiser.step(scale * ours.square().sum(), 0.1)
        oracle.zero_grad()
        (scale * theirs.square().sum()).backward()
        torch.nn.utils.clip_grad_norm_([theirs], 2.0)
        oracle.step()
    assert torch.allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_a_gradient_that_is_not_finite_is_skipped(poison):
    weight = torch.nn.Parameter(torch.ones(2))
    optimiser = ClippedAdam([weight], 1.0)
    optimiser.step(poison * weight.sum(), 0.1)
    assert weight.tolist() == [1, 1]
    optimiser.step(weight.sum(), 0.1)
    assert weight.tolist() == pytest.approx([0.9, 0.9], abs=1e-4)
