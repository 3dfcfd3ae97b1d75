"""Every scenario gives the same results on both back ends, and can be recorded for a GPU."""

from pathlib import Path

import pytest
import torch

import marl_robots as mr
from marl_robots.core.shipped import shipped_tasks
from marl_robots.scenarios import KINDS, MAMUJOCO
from marl_robots.tasks.task import task_tables

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial"
EVERY_SENSOR = {"robots": {"cart": {"encoders": True, "imu": True, "scan": {"rays": 4}}}}
SEGMENTED = {"ManySegmentAnt": "2x4", "ManySegmentSwimmer": "2x2"}
CASES = {
    name: (
        "mamujoco",
        {"scenario": name, "agent_conf": SEGMENTED.get(name) or next(iter(body.SPLITS), None)},
    )
    for name, body in MAMUJOCO.items()
}
CASES |= {"mjcf": ("mjcf", None), "team": (TUTORIAL / "task.toml", EVERY_SENSOR)} | {
    name: (name, {})
    for name in shipped_tasks()
    if task_tables(name, {})["env"]["kind"] != "mamujoco"
}
# Warp's no-slip pass is another method than the one that dm_control asks for.
CASES |= {name: (name, {"noslip_iterations": 0}) for name in CASES if name.startswith("soccer")}
CASES["chase"] = ("predator-prey", {"learning_prey": True})
# Noise is drawn alike on both, as both have a generator on the CPU.
PERTURBED = {"mass": [0.8, 1.2], "centre_of_mass": 0.01, "slope": [0, 3], "friction": [0.5, 1.5]}
PERTURBED |= {"strength": [0.5, 1], "contact_softness": [1, 2], "pushes": 0.2, "lag": 0.01}
PERTURBED |= {
    "sensor_noise": 1,
    "sensor_delay": [0, 0.1],
    "action_delay": [0, 0.1],
    "dropouts": 0.1,
}
CASES["perturbed cheetah"] = ("cheetah-2x3", {"perturbations": PERTURBED | {"damping": [0.5, 2]}})
CASES["perturbed rovers"] = ("transport-push", {"perturbations": PERTURBED | {"weak_robot": 0.5}})
RADIO = {"radio_loss": 0.3, "radio_delay": [0, 0.5], "radio_range": [1, 3]}
CASES["perturbed radio"] = ("transport-guided", {"perturbations": RADIO})
WORLDS, STEPS, EPISODE = 4, 24, 20


def test_no_kind_of_scenario_is_left_out():
    assert {task_tables(task, {})["env"]["kind"] for task, _ in CASES.values()} >= set(KINDS)


def misses(ours, theirs):
    """For each world, the largest difference, as a share of the value or of 1."""
    return ((ours - theirs).abs() / theirs.abs().clamp(min=1)).amax(dim=1)


@pytest.mark.parametrize("case", CASES)
def test_both_back_ends_agree_from_the_same_state(case, rig, emulated_graphs):
    task, settings = CASES[case]
    settings = {**(rig if settings is None else settings), "max_episode_steps": EPISODE}
    warp, batch = (mr.make(task, WORLDS, backend=each, **settings) for each in ("warp", "batch"))
    warp.reset()
    replayed, errors = emulated_graphs.replayed, []
    for _ in range(STEPS):
        stored, physics = warp.state_dict(), warp.simulation.physics
        batch.load_state_dict(stored)
        actions = warp.random_actions()
        ours, theirs = warp.step(actions), batch.step(actions)
        assert not ours.diverged.any()
        assert torch.equal(ours.terminated, theirs.terminated)
        assert torch.equal(ours.truncated, theirs.truncated)
        errors.append(misses(ours.last_observation.flat, theirs.last_observation.flat))
        errors[-1] = errors[-1].maximum(misses(ours.terms, theirs.terms))

        ended = ours.ended
        if ended.any() and "perturbations" not in settings:
            batch.simulation.place(ended, physics.qpos[ended], physics.qvel[ended])
            first = batch.simulation.read()[ended]
            assert misses(ours.observation.flat[ended], first).max() < 1e-3
    assert emulated_graphs.replayed > replayed
    # A contact that float32 finds one substep sooner changes that step by far more than rounding.
    errors = torch.cat(errors)
    assert errors.median() < 1e-4
    assert errors.quantile(0.9) < 1e-3
