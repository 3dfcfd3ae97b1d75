"""The neighbour encoder, and teams that change their size."""

import pytest
import torch
from games import ITERATION, QUICK, small

import marl_robots as mr
from marl_robots.learning.algorithms import ALGORITHMS

BRIEF = {**QUICK, "env": {"max_episode_steps": 6}}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    learner = small("ippo", history=2, gru_size=4, learning_rate=0.02)
    out = tmp_path_factory.mktemp("runs") / "mixed"
    return mr.train(
        "transport-mixed", steps=4 * ITERATION, out=out, **{**BRIEF, "learner": learner}
    )


def test_the_order_of_slots_and_what_empty_ones_hold_do_not_matter(run):
    policy = mr.load_team(run).policy
    actor, (slots,) = policy.actors["group_0"], policy.spec.groups[0].sets
    readings = torch.randn(2, 50, policy.spec.groups[0].num_inputs)
    each = readings[..., slots.columns].unflatten(-1, (slots.count, slots.width))
    each[..., 0] = torch.tensor([1.0, 1.0, 0.0])

    def commands():
        _, memory = actor(readings, policy.initial_memory(50)["group_0"])
        return actor(readings, memory)[0]

    before = commands()
    each[:, :, 2, 1:] += 3
    each.copy_(each[:, :, [2, 0, 1]])
    assert torch.allclose(commands(), before, atol=1e-6)
    each[:, :, 1, 1:] += 3
    assert not torch.allclose(commands(), before, atol=1e-3)


@pytest.mark.parametrize("robots", [3, 9])
def test_each_robot_of_a_resized_team_acts_as_its_kind_does(run, robots):
    mr.export_team(run, "bundle") if robots == 9 else None
    env = mr.parallel_env("transport-mixed", num_robots=robots)
    team = mr.load_team("bundle" if robots == 9 else run).resized(env.team_spec)
    alone = {
        agent: mr.load_team(run) for agent in (env.possible_agents[0], env.possible_agents[-1])
    }
    observations, _ = env.reset(seed=0)
    for _ in range(4):
        actions = team.act(observations)
        for agent, own in alone.items():
            twin = agent.partition("_")[0] + "_1"
            assert actions[agent] == pytest.approx(
                own.act({twin: observations[agent]})[twin], abs=1e-4
            )
        observations, *_ = env.step(actions)


def test_a_team_with_identities_names_the_remedy_and_other_readings_are_refused(run):
    learner = small("ippo", identities=True)
    named = mr.train("navigation", steps=ITERATION, **{**BRIEF, "learner": learner})
    with pytest.raises(mr.UserError, match=r"has 3 robots.*has 4.*identities = false"):
        mr.evaluate(named, env={"num_robots": 4})
    with pytest.raises(mr.UserError, match="was trained with the inputs"):
        mr.evaluate(run, env={"num_robots": 6, "robots": {"tug": {"imu": True}}})


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_learner_trains_on_a_mixed_team(algo):
    done = mr.train("transport-mixed", algo, steps=ITERATION, **{**BRIEF, "learner": small(algo)})
    assert done.summary["finished"]
    assert done.summary["best_success_rate"] == 0
