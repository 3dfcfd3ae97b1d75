"""The package works when it is installed, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy
import onnxruntime
import pytest

ROOT = Path(__file__).parents[1]
DATA = {"assets": "_assets", "tasks": "_tasks", "controllers": "_controllers"}
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy, so that building leaves nothing in the checkout."""
    copy, clutter = tmp_path / "source", shutil.ignore_patterns("__pycache__")
    for folder in ("marl_robots", *DATA):
        shutil.copytree(ROOT / folder, copy / folder, ignore=clutter)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, copy)
    return copy


def assert_installs_and_trains(requirement, site):
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, requirement)
    script = (
        "import marl_robots as mr; from marl_robots.core.shipped import shipped_tasks;"
        "run = mr.train('hopper-3x1', steps=1024, progress=False);"
        "print(mr.__file__, shipped_tasks()['hopper-3x1'], run.summary['env_steps'],"
        "len(mr.load_team('cheetah-2x3').spec.agents), sep='\\n')"
    )
    printed = run(sys.executable, "-c", script, env={**os.environ, "PYTHONPATH": str(site)})
    module, task, *counts = printed.splitlines()
    assert Path(module).is_relative_to(site)
    assert Path(task).is_relative_to(site)
    assert counts == ["1024", "2"]


def test_the_wheel_holds_every_file_and_trains(source, tmp_path):
    expected = {
        Path("marl_robots", DATA.get(folder, ""), path.relative_to(source / folder)).as_posix()
        for folder in ("marl_robots", *DATA)
        for path in (source / folder).rglob("*")
        if path.is_file() and path.suffix != ".md"
    }
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)
    (wheel,) = Path("dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert expected <= set(archive.namelist())
    assert_installs_and_trains(wheel, tmp_path / "site")

    # A robot has the wheel, NumPy and onnxruntime, and nothing else.
    for folder in (*Path(numpy.__file__).parents[1].glob("numpy*"), *onnxruntime.__path__):
        (tmp_path / "site" / Path(folder).name).symlink_to(folder)
    robot, alone = [sys.executable, "-S"], {"env": {"PYTHONPATH": str(tmp_path / "site")}}
    example = re.search("```python\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.S)[1]
    assert run(*robot, "-c", example, **alone).strip()
    assert "--agent" in run(*robot, "-m", "marl_robots", "deploy", "--help", **alone)


def test_a_git_url_installs_and_trains(source, tmp_path):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        run(*git, *command)
    assert_installs_and_trains(f"git+{source.as_uri()}", tmp_path / "site")
