import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread
from robot_samples import ARM, ROVER, ROVER_MASS, write

import marl_robots as mr
from marl_robots.cli.main import main
from marl_robots.robots.settings import RobotSettings


def test_json_is_all_that_is_printed_and_torch_is_not_needed():
    script = "import sys, marl_robots.cli.main as m; m.main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "check-robot", write("a.urdf", ROVER), "--json"]
    done = subprocess.run(command, capture_output=True, check=True, text=True)
    report = json.loads(done.stdout)
    assert report["mass_kg"] == pytest.approx(ROVER_MASS)
    assert report["actuators"] == ["left", "right", "finger"]
    assert done.stderr == ""


def test_the_report_follows_the_options(capsys):
    path = str(write("a.urdf", ROVER))
    main(["check-robot", path, "--drive", "twist", "--robot.max_speed", "0.25", "--package", "a=."])
    printed = " ".join(capsys.readouterr().out.split())
    for part in ("4.68 kg", "finger hinge -1 to 1 3 2 yes", "twist.linear -0.25 to 0.25 m/s"):
        assert part in printed
    assert mr.check_robot(write("a.xml", ARM)).sensors == {"angle": "jointpos"}


def test_the_picture_shows_collision_shapes_in_colour():
    main(["check-robot", str(write("a.urdf", ROVER)), "--picture", "a.png"])
    pixels = imread("a.png")[..., :3]
    colourful = pixels.max(axis=2) - pixels.min(axis=2) > 0.25
    assert colourful[:, :640].mean() < 0.001 < 0.03 < colourful[:, 640:].mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [([], "does not exist"), (["--picture", "a.gif"], ".png"), (["--package", "a"], "NAME=FOLDER")],
)
def test_a_mistake_exits_2(options, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["check-robot", "absent.urdf", *options])
    assert message in capsys.readouterr().err


def test_every_setting_is_explained():
    page = (Path(__file__).parents[2] / "docs/robots.md").read_text()
    assert [f.name for f in dataclasses.fields(RobotSettings) if f"`{f.name}`" not in page] == []
