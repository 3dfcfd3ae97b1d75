import pytest
import torch

import marl_robots as mr
from marl_robots.core.seeds import generator_for
from marl_robots.scenarios.team.starts import Placing


def world_with(task, **places):
    """Red is at (1, 0) and is the true landmark. Blue is at (-1, 0), and green at (0, 1)."""
    game = mr.make(task, 1).simulation.scenario
    layout = game.layout(1, generator_for(0, "test"))
    for name, place in ({"red": 1, "goal": 1, "blue": -1, "green": 1j} | places).items():
        if name in layout:
            layout[name] = Placing(torch.tensor([[complex(place)]]), torch.zeros(1, 1))
    return game, game.imagine(game._poser.qpos(1, layout), torch.zeros(1, game.compiled.nv))


@pytest.mark.parametrize(
    ("task", "places", "ending"),
    [
        ("speaker-listener", {"listener": 0.8}, (True, False)),
        ("speaker-listener", {"listener": 0.8j}, (False, True)),
        ("speaker-listener", {"listener": 0.7, "speaker": 1}, (False, False)),
        ("deception", {"partner": 1, "adversary": -1.5}, (True, False)),
        ("deception", {"partner": 0.7, "adversary": -1.5}, (False, False)),
        ("deception", {"scout": 1, "adversary": 1.5}, (False, True)),
    ],
)
def test_the_endings(task, places, ending):
    game, now = world_with(task, **places)
    assert (game.success(now).item(), game.failure(now).item()) == ending


def test_the_adversary_follows_the_team_and_not_the_truth():
    for scout, side in ((0.9, 1), (-0.9, -1)):
        game, now = world_with("deception", scout=scout, partner=2j, adversary=0)
        assert game.steer("adversary", now)[0, 0, 0] * side > 0


@pytest.mark.parametrize(("task", "count"), [("speaker-listener", 3), ("deception", 2)])
def test_only_one_robot_can_tell_the_true_landmark(task, count):
    env = mr.make(task, 3000)
    told, other = (each[:, 0] for each in env.reset().values())
    names = [channel.name for channel in env.spec.agents[0].inputs]
    truth = told[:, [i for i, name in enumerate(names) if name.startswith("target.")]]
    assert truth.mean(dim=0).tolist() == pytest.approx([1 / count] * count, abs=0.03)
    inputs = torch.cat((other, torch.ones(3000, 1)), dim=1).double()
    fit = inputs[:1500].pinverse() @ truth[:1500].double()
    right = (inputs[1500:] @ fit).argmax(dim=1) == truth[1500:].argmax(dim=1)
    assert right.float().mean() == pytest.approx(1 / count, abs=0.05)
