from pathlib import Path

import pytest
import torch
from games import ITERATION, QUICK, SMALL, small, weights_of

import marl_robots as mr
from marl_robots.cli.main import main
from marl_robots.learning.algorithms import ALGORITHMS
from marl_robots.perturbations.conditions import Conditions
from marl_robots.perturbations.draws import Draws
from marl_robots.tasks.task import task_tables
from marl_robots.training import head_start
from marl_robots.training.driver import Driver
from marl_robots.training.plan import Plan


def plan_of(task, algo, **train):
    learner = {name: value for name, value in small(algo).items() if name != "history"}
    changes = {"algo": algo, "learner": learner, "train": {"robust": True, **train}}
    return Plan.from_tables(task_tables(task, changes), task)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_learner_trains_robustly_with_memory(algo):
    trainee = Driver(plan_of("hopper-3x1", algo), 0.0).trainee
    trainee.iterate(0.0, 100)
    assert all(each.isfinite().all() for each in trainee.team.parameters())
    assert all(actor.memory_size for actor in trainee.team.actors.values())


@pytest.mark.parametrize(
    ("task", "algo"),
    [("navigation", "ippo"), ("hopper-3x1", "mappo"), ("sumo", "ippo"), ("soccer-1v1", "mappo")],
)
def test_critics_see_the_true_levels_and_actors_do_not(task, algo):
    plan = plan_of(task, algo, widening=False)
    trainee = Driver(plan, 0.0).trainee
    learner = trainee.crew.here[0].roles[0].learner if plan.selfplay else trainee._learner
    seen, memory = learner.env.reset(), learner.team.initial_memory(8)
    names = [channel.name for channel in seen.spec.channels[seen.spec.conditions]]
    assert names == list(plan.rehearsal.conditions.ranges)
    for inputs in learner.critic.inputs(seen, memory):
        mass = inputs[0, :, names.index("mass") - len(names)]
        assert 0.81 <= mass.min() < mass.max() <= 1.26
    assert trainee.spec.agents == plan.task.scenario.spec.agents


def test_ranges_widen_while_the_team_copes_and_narrow_when_it_does_not():
    draws = Draws(Conditions({"mass": (0.5, 2), "lag": (0.1, 0.1)}, widening=True), 800)
    everyone, is_reference = torch.ones(800, dtype=torch.bool), torch.arange(800) % 8 == 0
    for _ in range(500):
        draws.follow(torch.where(is_reference, 1.0, 0.8).view(-1, 1, 1))
    draws.redraw(everyone)
    assert (draws["mass"].min(), draws["mass"].max()) == pytest.approx((0.75, 1.5), abs=0.01)
    assert draws["mass"][is_reference].unique().tolist() == [1]
    assert draws["lag"].unique().tolist() == [pytest.approx(0.1)]
    for _ in range(600):
        draws.follow(torch.where(is_reference, 1.0, 0.0).view(-1, 1, 1))
    assert draws.spread == 0
    assert draws.reached()["mass"] == pytest.approx((0.75, 1.5), abs=0.02)


def test_a_robust_run_resumes_exactly_and_its_bundle_knows_its_ranges():
    settings = {
        **QUICK,
        "robust": True,
        "perturbations": {"mass": [1, 3]},
        "rewards": {"action_rate": -1},
    }
    settings["learner"] = {**SMALL, "final_learning_rate_share": 1.0, "final_entropy_share": 1.0}
    whole = mr.train("cheetah-2x3", steps=4 * ITERATION, **settings)
    halves = mr.resume(
        mr.train("cheetah-2x3", steps=2 * ITERATION, **settings), steps=4 * ITERATION
    )
    assert torch.equal(weights_of(whole), weights_of(halves))
    mr.export_team(whole, "bundle")
    ranges = mr.load_team("bundle").perturbations
    assert ranges == mr.load_team(whole).perturbations
    assert 1 == ranges["mass"][0] < ranges["mass"][1] < 1.2
    assert (
        mr.make("bundle/task.toml", 1).spec.state[-2].name
        != "mass"
        == mr.make("bundle/task.toml", 1).spec.state[-1].name
    )


@pytest.mark.parametrize(("task", "algo"), [("hopper-3x1", "masac"), ("kick-and-defend", "ippo")])
def test_fine_tuning_starts_from_a_runs_own_weights(task, algo):
    settings = {**QUICK, "learner": small(algo), "steps": ITERATION}
    first = mr.train(task, algo, seed=1, **settings)
    settings["learner"] = small(algo, learning_rate=1e-9)
    second = mr.train(task, algo, start_from=first, perturbations={"mass": 1.2}, **settings)
    pairs = zip(*(mr.load_team(run).policy.parameters() for run in (first, second)), strict=True)
    assert all(torch.allclose(*pair, atol=1e-6) for pair in pairs)


def test_a_bundle_is_taken_over_by_imitation(monkeypatch, capsys):
    monkeypatch.setattr(head_start, "UPDATES", 400)
    monkeypatch.setattr(head_start, "STEPS", 60)
    command = ["train", "transport-push", "--from", "transport-push", "--robust", "--steps", "1"]
    main(
        [*command, "--train.eval_episodes", "8", "--env.max_episode_steps", "100", "--out", "tuned"]
    )
    # A short imitation, judged without perturbations. An untrained team never succeeds.
    assert mr.evaluate("tuned", 48).success_rate > 0.3
    with pytest.raises(mr.UserError, match="Use the task"):
        mr.train("hopper-3x1", start_from="cheetah-2x3", out="never")
    assert not Path("never").exists()
