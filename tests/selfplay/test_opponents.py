import numpy as np
import pytest
import torch

import marl_robots as mr
from marl_robots.learning.actor import ActorSettings, ActorTeam
from marl_robots.learning.squashed import TanhActor
from marl_robots.selfplay.opponents import PoolOpponents
from marl_robots.selfplay.pool import Entry, Pool
from marl_robots.selfplay.settings import SelfPlaySettings
from marl_robots.selfplay.side import SideEnv


def pool_of(weights, *results):
    """Each result is a row of points taken from the earlier snapshots, out of 1,000 matches."""
    pool = Pool(weights[0])
    for number, (own, taken) in enumerate(zip(weights[1:], results, strict=True)):
        pool.add(own, Entry(0, number, number), np.array([taken, 1000 - np.array(taken)]))
    pool.rate()
    return pool


def odds(pool, **settings):
    return pool.odds(SelfPlaySettings(**settings), len(pool) - 1).tolist()


def test_each_way_of_sampling_by_hand():
    """After a hopeless first snapshot come rock, paper and scissors."""
    pool = pool_of([{}] * 4, [1000], [1000, 1000], [1000, 0, 1000])
    assert odds(pool, opponents="latest") == [0, 0, 0, 1]
    assert odds(pool, opponents="uniform", delta=0) == [0.25] * 4
    assert odds(pool, opponents="uniform", delta=0.5) == [0, 0, 0.5, 0.5]
    assert odds(pool, opponents="prioritised") == pytest.approx([0, 0.8, 0, 0.2], abs=0.01)
    assert odds(pool, opponents="nash") == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.01)


def test_ratings_count_from_the_untrained_team():
    assert pool_of([{}] * 3, [909.5], [990.6, 909.5]).ratings == pytest.approx([0, 400, 800], abs=2)


def lineup(env, count, **settings):
    teams = [
        ActorTeam(env.spec, ActorSettings(actor_widths=(8,), **settings), TanhActor)
        for _ in range(count)
    ]
    with torch.no_grad():
        for team in teams:
            for tensor in team.parameters():
                tensor.normal_(0, 0.1)
    return teams, pool_of([t.state_dict() for t in teams], *([500] * n for n in range(1, count)))


@pytest.mark.parametrize(
    "settings", [{"history": 2}, {"share_weights": True, "gru_size": 3, "set_width": 4}]
)
def test_each_world_faces_one_snapshot_for_a_whole_episode(settings):
    env = mr.make("soccer-2v2", 12, max_episode_steps=4)
    teams, pool = lineup(env, 3, **settings)
    opponents = PoolOpponents(pool.weights, teams[0], env.spec.sides[1], 12, seed=0)
    opponents.begin_round(np.ones(3) / 3)
    side = SideEnv(env, 0, 0, opponents)
    side.reset()
    faced = []
    for _ in range(2):
        memories, episode = [team.initial_memory(12) for team in teams], []
        for _ in range(3):
            seen = env.load_state_dict(env.state_dict())
            wanted, memories = zip(
                *(t.act(seen, m) for t, m in zip(teams, memories, strict=True)), strict=True
            )
            side.step({"group_0": torch.zeros(12, 2, 3)})
            given = env.simulation.physics.ctrl[:, 6:].float()
            misses = torch.stack(
                [(own["group_1"].flatten(1) - given).abs().amax(1) for own in wanted]
            )
            assert misses.amin(0).max() < 1e-4
            episode.append(misses.argmin(0).tolist())
        assert episode[0] == episode[1] == episode[2]
        assert side.step({"group_0": torch.zeros(12, 2, 3)}).truncated.all()
        faced.append(episode[0])
    assert faced[0] != faced[1]
    assert opponents.taken.sum(axis=0).tolist() == np.bincount(np.ravel(faced)).tolist()


def test_a_mirrored_world_shows_each_side_its_own_view_and_pay():
    env = mr.make("soccer-1v1", 3)
    teams, pool = lineup(env, 1)
    opponents = PoolOpponents(pool.weights, teams[0], env.spec.sides[1], 2, seed=0)
    side = SideEnv(env, 0, 1, opponents)
    first = side.reset()
    whole = env.load_state_dict(env.state_dict())
    assert torch.equal(first["group_0"], torch.cat((whole["group_0"], whole["group_1"][:1])))
    assert torch.equal(first.state[3], torch.cat((whole["group_1"][0, 0], whole["group_0"][0, 0])))

    physics, actions = env.simulation.physics, torch.rand(4, 1, 3)
    side.step({"group_0": actions})
    assert torch.equal(physics.ctrl[0].float(), actions[[0, 3]].flatten())
    physics.qpos[:2, 0], physics.qpos[:2, 1], physics.qvel[:2, 0] = physics.qpos[:2, -2] - 5.4, 0, 9
    side.term_scales[1:] = 0
    step = side.step({"group_0": actions}, cut=torch.tensor([False, False, True, False]))
    assert step.reward.flatten().tolist() == [1, 1, 0, -1]
    assert step.terminated.tolist() == [True, True, False, True]
    assert opponents.taken.tolist() == [[1], [0]], "neither the mirror nor the cut match counts"
