import json

import pytest

import marl_robots as mr
from marl_robots.cli.main import main

SHORT = {"max_episode_steps": 10}


@pytest.mark.parametrize(
    "team", ["hopper-3x1", "transport-door", "transport-carry", "predator-prey", "sumo"]
)
def test_without_a_ramp_a_rehearsal_repeats_eval(team):
    result = mr.rehearse(team, 4, safety={"ramp": 0}, env=SHORT)
    assert result.score.returns == pytest.approx(result.evaluated.returns, abs=0.02, rel=0.01)
    assert result.evaluated == mr.evaluate(team, 4, env=SHORT)
    assert result.stops == {}


def test_the_safety_settings_have_their_effect(capsys):
    limits = ["--safety.limits", '{"twist.linear" = [0, 0]}', "--env.max_episode_steps", "60"]
    main(["rehearse", "navigation", "--episodes", "4", "--json", *limits])
    result = json.loads(capsys.readouterr().out)
    assert (result["episodes"], result["success_rate"]) == (4, 0)
    assert result["difference"] < -0.5 < 0.5 < result["eval"]["success_rate"]


def test_a_stop_is_counted_with_its_reason():
    result = mr.rehearse("hopper-3x1", 2, env=SHORT, perturbations={"sensor_bias": 1000})
    assert sum(result.stops.values()) >= 2
    assert all("but this robot's lies within" in reason for reason in result.stops)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"record": "bag"}, "Add --ros2"),
        ({"ros2": True}, "Source your ROS installation"),
        ({"env": {"control_period": 0.1}}, "steps every 0.2 s"),
        ({"env": {"num_robots": 5}}, "has 4 agents"),
    ],
)
def test_what_cannot_be_rehearsed_is_refused(options, message):
    with pytest.raises(mr.UserError, match=message):
        mr.rehearse("transport-push", 2, **options)
