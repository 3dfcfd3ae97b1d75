import ctypes
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from games import QUICK, small

import marl_robots as mr
from marl_robots.runtime.bundle import Bundle

STRICT = ["-std=c99", "-Wall", "-Werror", "-O1"]


def assert_c_equals_onnx(folder, names):
    """All agents go into one library, so their symbols must not clash."""
    mr.export_team(folder, "c", format="c")
    sources = sorted(Path("c").glob("*.c"))
    subprocess.run(
        ["cc", *STRICT, "-shared", "-fPIC", "-o", "team.so", *sources, "-lm"], check=True
    )
    undefined = subprocess.check_output(["nm", "-u", "team.so"], text=True)
    assert "alloc" not in undefined
    library, rng = ctypes.CDLL(str(Path("team.so").absolute())), np.random.default_rng(0)
    bundle = Bundle.load(folder)
    for agent, name in zip(bundle.spec.agents, names, strict=True):
        graph, step = bundle.graphs[agent.name], library[f"{name}_step"]
        assert library[f"{name}_self_test"]() == 0
        memory, state = np.zeros((1, graph.memory_size), "f"), np.zeros(graph.memory_size + 1, "f")
        commands = np.zeros(len(agent.outputs), "f")
        for number in range(40):
            scale = (0.1, 1.0, 0.0, 1e4)[number % 4]
            readings = (scale * rng.normal(size=(1, len(agent.inputs)))).astype("f")
            expected, memory = graph(readings, memory)
            assert step(readings.ctypes, state.ctypes, commands.ctypes) == 0
            assert commands == pytest.approx(expected[0], abs=1e-4, rel=1e-4)
        readings[0, -1], before = np.nan, state.copy()
        assert step(readings.ctypes, state.ctypes, commands.ctypes) == 1
        assert np.array_equal(state, before)


def test_c_equals_onnx_with_every_kind_of_memory(arms_bundle):
    assert_c_equals_onnx(arms_bundle, ["arm_0", "arm_1", "arm_2"])
    assert (
        "ARM_0_IN_NEIGHBOURS_2_VEL_X, /* neighbours[2].vel.x; m/s" in Path("c/arm_0.h").read_text()
    )


def test_c_holds_a_search_and_no_name_becomes_code(rig):
    model = Path(rig["model"])
    model.write_text(
        model.read_text().replace('<motor joint="c"', '<motor name="*/ ??/" joint="c"')
    )
    env = rig | QUICK["env"] | {"agents": {"1 */": ["a", "b"], "int": ["c"]}}
    env["reset_noise_scale"] = 0.1
    run = mr.train("mjcf", "covdn", steps=1, **QUICK | {"env": env, "learner": small("covdn")})
    mr.export_team(run, "bundle")
    assert_c_equals_onnx("bundle", ["robot_1", "int"])


def test_an_ament_package_installs_what_its_launch_file_names():
    mr.export_team("transport-mixed", "My Team", format="ros2")
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--prefix", "install"]
    subprocess.run([sys.executable, "-m", "pip", *install, "./My Team"], check=True)
    share = Path("install/share/my_team")
    assert ElementTree.parse(share / "package.xml").findtext("name") == "my_team"
    assert Path("install/share/ament_index/resource_index/packages/my_team").exists()
    nodes = ElementTree.parse(share / "launch/team.launch.xml").findall("node")
    assert [n.get("namespace") for n in nodes] == Bundle.load(share / "bundle").spec.agent_names
    for node in nodes:
        assert Path(node[0].get("from").replace("$(find-pkg-share my_team)", str(share))).is_file()


def test_a_format_1_bundle_is_not_deployed_until_export_upgrades_it():
    old = shutil.copytree(Path(__file__).parents[1] / "stored/format-1/bundle", "old")
    with pytest.raises(mr.UserError, match="Give it to `marl-robots export`"):
        mr.rehearse(old)
    mr.export_team(old, "new")
    rehearsed = mr.rehearse("new", 2, safety={"ramp": 0}).score
    assert rehearsed.returns == pytest.approx(mr.evaluate(old, 2).returns, rel=1e-3)
