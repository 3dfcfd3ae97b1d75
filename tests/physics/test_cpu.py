import mujoco
import numpy as np
import pytest
import torch

from marl_robots import UserError
from marl_robots.physics.cpu import CpuPhysics
from marl_robots.physics.models import compile_scene
from marl_robots.scenarios.split.upstream import gymnasium_scene


def beside_plain_mujoco(file, fields, threads, steps):
    scene, worlds = gymnasium_scene(file), 5
    model, physics = compile_scene(scene), CpuPhysics(scene, worlds, fields, threads)
    plain = [mujoco.MjData(model) for _ in range(worlds)]
    for controls in np.random.default_rng(0).uniform(-1, 1, (steps, worlds, model.nu)):
        physics.ctrl.copy_(torch.from_numpy(controls))
        assert physics.step(5) is None
        for data, control in zip(plain, controls, strict=True):
            data.ctrl = control
            mujoco.mj_step(model, data, 5)
            mujoco.mj_rnePostConstraint(model, data)
    return physics, plain


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("file", ["half_cheetah.xml", "hopper.xml", "walker2d_v5.xml"])
def test_motion_is_bit_identical_to_plain_mujoco(file, threads):
    physics, plain = beside_plain_mujoco(file, [], threads, steps=100)
    assert np.array_equal(physics.qpos, [data.qpos for data in plain])


@pytest.mark.parametrize("file", ["ant.xml", "humanoid.xml"])
def test_staged_substep_gives_the_forces_of_the_last_stage(file):
    physics, plain = beside_plain_mujoco(file, ["cfrc_ext"], 2, steps=20)
    forces = np.array([data.cfrc_ext for data in plain])
    assert abs(forces).max() > 1
    np.testing.assert_allclose(physics.derived["cfrc_ext"], forces, atol=1e-5)
    np.testing.assert_allclose(physics.qpos, [data.qpos for data in plain], atol=1e-8)


def test_more_worlds_than_memory_are_refused():
    with pytest.raises(UserError, match=r"GB of memory.*Lower num_envs"):
        CpuPhysics(gymnasium_scene("hopper.xml"), 10**11, [], 1)
