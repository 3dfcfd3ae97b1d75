import re
from pathlib import Path

import pytest

import marl_robots as mr
from marl_robots.core.shipped import shipped_controllers

FOLDER = Path(__file__).parents[1] / "controllers"


@pytest.mark.parametrize("name", shipped_controllers())
def test_a_shipped_team_reaches_its_recorded_score(name):
    table = (FOLDER / "README.md").read_text()
    recorded = float(re.search(rf"\| `{name}` \| ([\d,]+) \|", table)[1].replace(",", ""))
    assert mr.evaluate(name, 32).return_mean == pytest.approx(recorded, rel=0.05)


def test_the_folder_stays_under_10_mb():
    assert 0 < sum(path.stat().st_size for path in FOLDER.rglob("*")) < 10e6
