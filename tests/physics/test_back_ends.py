"""What both back ends must do alike. Warp runs on its CPU device."""

import sys
from pathlib import Path

import mujoco
import pytest
import torch

import marl_robots as mr
from marl_robots.physics.capacity import Capacity
from marl_robots.physics.cpu import CpuPhysics
from marl_robots.physics.warp import WarpPhysics

BOTH = pytest.mark.parametrize("backend", ["batch", "warp"])
SLED = """
<mujoco><worldbody>
  <geom type="plane" size="0 0 1"/>
  <geom type="box" size="0.5 2 2" pos="3 0 0"/>
  <geom type="box" size="0.1 2 2" pos="1 0 0" group="5" contype="0" conaffinity="0"/>
  <body pos="0 0 0.1"><freejoint name="sled"/><geom size="0.1" density="{}"/></body>
</worldbody><actuator><motor joint="sled" gear="5 0 0 0 0 0" ctrlrange="-1 1"/></actuator></mujoco>
"""


def sleds(backend, density=1000):
    scene = mujoco.MjSpec.from_string(SLED.format(density))
    if backend == "batch":
        return CpuPhysics(scene, 2, [], threads=1)
    return WarpPhysics(scene, 2, [], "cpu", torch.tensor(scene.compile().qpos0)[None])


def still(env):
    return {name: torch.zeros_like(each) for name, each in env.random_actions().items()}


@BOTH
def test_a_world_of_twice_the_mass_moves_like_a_model_of_twice_the_density(backend):
    varied, light, heavy = sleds(backend), sleds("batch"), sleds("batch", 2000)
    varied.step(1)  # Warp has now recorded a step with the shared masses.
    for field in ("body_mass", "body_inertia"):
        varied.vary(field)[1] *= 2
    varied.recompute_constants(torch.ones(len(varied.qpos), dtype=torch.bool))
    varied.reset(torch.ones(2, dtype=torch.bool), light.qpos, light.qvel)
    for physics in (varied, light, heavy):
        physics.ctrl.fill_(1.0)
        physics.step(100)
    expected = torch.stack((light.qpos[0], heavy.qpos[1]))
    assert light.qpos[0, 0] > 1.9 * heavy.qpos[0, 0] > 0
    assert torch.allclose(varied.qpos.double(), expected, atol=2e-5)


@BOTH
def test_rays_pass_markers_and_see_the_present_pose(backend):
    physics = sleds(backend)
    physics.qpos[1, 0] = 2.0
    origins = physics.qpos.new_tensor([[0.5, 0, 0.1], [0.5, 0, 0.3], [0.5, 0, 0.1]]).expand(
        2, -1, -1
    )
    directions = physics.qpos.new_tensor([[1, 0, 0], [1, 0, 0], [0, 0, 1]]).expand(2, -1, -1)
    found = physics.cast(origins, directions)
    assert found.flatten().tolist() == pytest.approx([2, 2, -1, 1.4, 2, -1], abs=1e-5)


@pytest.mark.parametrize("velocity", [float("nan"), 1e12])
def test_a_diverged_world_is_restarted_and_leaves_the_others_alone(velocity):
    steps = []
    for spoilt in (False, True):
        env = mr.make("hopper-3x1", 3, backend="warp")
        env.reset()
        if spoilt:
            env.simulation.physics.qvel[1, 0] = velocity
        steps.append(env.step(still(env)))
    clean, step = steps
    assert step.diverged.tolist() == step.truncated.tolist() == [False, True, False]
    assert not step.reward[1].any()
    assert step.last_observation.flat.isfinite().all()
    assert torch.equal(step.observation.flat[::2], clean.observation.flat[::2])
    assert not env.step(still(env)).diverged.any()


def test_a_bad_action_that_the_host_cannot_check_counts_as_divergence():
    physics = sleds("warp")
    physics.ctrl[1] = float("inf")
    assert physics.step(1).tolist() == [False, True]


def test_restarting_one_world_changes_nothing_in_the_others():
    env = mr.make("ant-4x2", 2, backend="warp")
    env.reset()
    for _ in range(8):
        env.step(env.random_actions())
    step = env.step(env.random_actions(), cut=torch.tensor([True, False]))
    assert step.last_observation.state[1, 27:].any(), "it has contact forces"
    assert torch.equal(step.observation.flat[1], step.last_observation.flat[1])
    assert not step.observation.state[0, 27:].any()


@pytest.mark.parametrize("capacity", [Capacity(1, 64), Capacity(32, 2)])
def test_an_overflow_spoils_only_its_step_and_the_buffers_grow(capacity, monkeypatch):
    monkeypatch.setattr("marl_robots.physics.warp.probe_capacity", lambda *_: capacity)
    env, judge = (mr.make("hopper-3x1", 2, backend=each) for each in ("warp", "batch"))
    env.reset()
    spoilt = []

    def play():
        for _ in range(80):
            judge.load_state_dict(env.state_dict())
            ours, theirs = env.step(still(env)), judge.step(still(env))
            kept = ~ours.diverged
            spoilt.append(not kept.all())
            assert torch.allclose(
                ours.last_observation.flat[kept], theirs.last_observation.flat[kept], atol=1e-2
            )

    with pytest.warns(RuntimeWarning, match="Contacts overflowed"):
        play()
    assert any(spoilt)
    assert not any(spoilt[-20:])


def test_a_feature_that_warp_lacks_is_named(rig):
    path = Path(rig["model"])
    path.write_text(path.read_text().replace('0.01"/>', '0.01"><flag override="enable"/></option>'))
    with pytest.raises(mr.UserError, match=r"Warp cannot simulate.*OVERRIDE.*device cpu"):
        mr.make("mjcf", 2, backend="warp", **rig)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco_warp", None)
    with pytest.raises(mr.UserError, match=r"pip install '\.\[gpu\]'"):
        mr.parallel_env("hopper-3x1", backend="warp")
