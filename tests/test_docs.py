"""The manual's examples run, and its tables are complete."""

import dataclasses
import re
from pathlib import Path

import pytest

import marl_robots as mr
from marl_robots.learning.on_policy import PpoSettings
from marl_robots.tasks.task import task_tables
from marl_robots.training.plan import Plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(language):
    return [
        pytest.param(code, id=f"{page.name}-{number}")
        for page in PAGES
        for number, code in enumerate(
            re.findall(f"```{language}\n(.*?)```", page.read_text(), re.S)
        )
    ]


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code):
    Path("controllers").symlink_to(ROOT / "controllers")
    defined = {}
    exec(code.replace("minutes=1", "steps=1"), defined)
    assert defined.keys() & {"step", "rewards", "commands", "run"}


@pytest.mark.parametrize("text", blocks("toml"))
def test_task_file_examples_load(text, rig):
    text = text.replace('"front_hip", "front_knee"', '"a", "b"').replace(
        '"back_hip", "back_knee"', '"c"'
    )
    path = Path(rig["model"]).rename("my robots/my_robot.xml").with_name("task.toml")
    path.write_text(text)
    assert Plan.from_tables(task_tables(path, {})).algo == "mappo"
    assert len(mr.parallel_env(path).reset()[0]) > 1


def test_every_learner_setting_is_explained():
    page = (ROOT / "docs/learners.md").read_text()
    assert [f.name for f in dataclasses.fields(PpoSettings) if f"`{f.name}`" not in page] == []
