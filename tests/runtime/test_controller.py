import itertools
import math
import random
from pathlib import Path

import numpy as np
import pytest
from arms import ARM, Clock, arms_env, resting
from games import QUICK

import marl_robots as mr
from marl_robots.runtime import Controller, Safety
from marl_robots.runtime.bundle import Bundle

PERIOD, TIMEOUT = 0.05, 0.15


@pytest.fixture(scope="module")
def bundle(arms_bundle):
    return Bundle.load(arms_bundle)


def arm(bundle, agent="arm_0", mates=(), clock=None, **safety):
    return Controller(bundle, agent, Safety(**safety), mates=mates, clock=clock or Clock())


def tick(controller, changes=(), seconds=PERIOD):
    controller.clock.now += seconds
    return controller.step(resting(controller) | dict(changes))


def wishing(controller, *commands):
    """Its graph now asks for these, whatever it reads."""
    controller._graph = lambda readings, memory: (np.array([commands]), memory)
    return controller


def test_commands_are_in_the_joints_own_units(bundle):
    reach, twirl = bundle.robots["arm_0"].actuators
    assert (reach.kind, reach.joint, reach.unit, reach.max_rate) == (
        "position",
        "shoulder",
        "rad",
        2,
    )
    assert (twirl.kind, twirl.unit, twirl.low, twirl.high) == ("effort", "N m", -1.5, 3.0)
    assert (reach.safe, twirl.safe) == (None, 0.0)


def test_nothing_is_sent_until_it_is_armed_and_its_data_is_fresh(bundle):
    controller = arm(bundle)
    assert tick(controller) == {}
    controller.clock.now += 1
    controller.arm()
    assert controller.step() == {}
    assert (controller.state, "stale" in controller.reason) == ("waiting", True)
    assert tick(controller).keys() == {"reach", "twirl"}


def test_far_from_home_it_ramps_from_where_it_is_within_the_rate_limit(bundle):
    controller = wishing(arm(bundle), -1.0, 3.0)
    controller.arm()
    sent = [tick(controller, {"shoulder.pos": 0.9}) for _ in range(25)]
    reach, twirl = ([each[name] for each in sent] for name in ("reach", "twirl"))
    assert twirl[:11] == pytest.approx([0.3 * n for n in range(1, 11)] + [3.0])
    assert reach[:20] == pytest.approx([0.9 - 2 * PERIOD * n for n in range(1, 20)] + [-1])


def test_limits_hold_whatever_the_graph_asks(bundle):
    settings = {"limits": {"twirl": (-9, 1)}, "max_rates": {"twirl": 20}, "ramp": 0}
    for wish, expected in ((50.0, [1, 1]), (-50.0, [-1, -1.5])):
        controller = wishing(arm(bundle, **settings), 0.0, wish)
        controller.arm()
        assert [tick(controller)["twirl"] for _ in range(2)] == pytest.approx(expected)


def silence(controller, rng):
    lost = rng.choice(controller.needs)
    fresh = {name: value for name, value in resting(controller).items() if name != lost}
    return lambda: controller.update(fresh), lost


def nan(controller, rng):
    broken = {rng.choice(controller.needs): rng.choice((math.nan, math.inf, -math.inf))}
    return lambda: controller.update(resting(controller) | broken), next(iter(broken))


def request(controller, rng):
    return lambda: (controller.update(resting(controller)), controller.stop()), "requested"


@pytest.mark.parametrize("fault", [silence, nan, request, None])
def test_each_of_100_faults_stops_the_whole_team_in_time_and_says_why(bundle, fault):
    for seed in range(100):
        rng, clock = random.Random(seed), Clock()
        team = [arm(bundle, f"arm_{i}", [f"arm_{1 - i}"], clock) for i in range(2)]
        first, second = team
        begins, alive, sent = rng.randrange(3, 9), list(team), {}
        for each in team:
            each.arm()
        for step in range(begins + round(TIMEOUT / PERIOD) + 1):
            clock.now += PERIOD
            if step == begins:
                assert [each.state for each in team] == ["active"] * 2
                feed, cause = fault(first, rng) if fault else (alive.pop(0), "arm_0 fell silent")
            for each in alive:
                feed() if each is first and step >= begins else each.update(resting(each))
                sent[each] = each.step()
                (second if each is first else first).hear(each.status)
        for each in alive:
            assert (each.state, sent[each]["twirl"]) == ("stopped", 0.0)
            assert cause in each.reason


@pytest.mark.parametrize(
    ("changes", "seconds", "reason"),
    [
        ({}, 2.1 * PERIOD, "deadline was missed"),
        ({}, -PERIOD, "clock went backwards"),
        ({"wrist.vel": None}, PERIOD, "TypeError"),
        ({"shoulder.pos": 45.0}, PERIOD, "shoulder.pos is 45"),
        ({"imu.orientation.w": 0.0}, PERIOD, "not a unit quaternion"),
    ],
)
def test_a_stop_is_latched_until_a_reset_and_a_new_arming(bundle, changes, seconds, reason):
    controller = wishing(arm(bundle, ramp=0), 0.05, 1.0)
    controller.arm()
    tick(controller)
    safe = tick(controller, changes, seconds)
    assert (safe["twirl"], abs(safe["reach"]) <= 0.05) == (0.0, True)
    controller.arm()
    assert (tick(controller), reason in controller.reason) == (safe, True)
    controller.reset()
    assert tick(controller) == {}
    controller.arm()
    assert tick(controller)["twirl"] == 1.0


def test_a_servo_is_held_where_it_is_or_else_where_it_was_sent(bundle):
    for late, held in ((0.0, 0.4), (0.1, 0.3)):
        controller = wishing(arm(bundle, ramp=0), -1.0, 1.0)
        controller.arm()
        tick(controller, {"shoulder.pos": 0.4})
        controller.clock.now += late
        controller.stop()
        assert controller.halt == pytest.approx({"reach": held, "twirl": 0.0})


def test_a_graph_that_fails_gives_the_safe_command(bundle):
    controller = wishing(arm(bundle, safe={"reach": 0.25}), 0.0, math.nan)
    controller.arm()
    assert tick(controller) == {"reach": 0.25, "twirl": 0.0}


def test_an_old_stamp_is_stale_and_a_future_one_earns_no_time(bundle):
    controller = arm(bundle)
    controller.update(resting(controller), controller.clock.now - 1)
    assert "stale" in controller.obstacle()
    controller.update(resting(controller), controller.clock.now + 60)
    controller.clock.now += 1
    assert "stale" in controller.obstacle()


def test_data_from_before_the_clock_went_back_is_not_fresh(bundle):
    controller = arm(bundle)
    tick(controller)
    controller.clock.now = 0
    controller.arm()
    assert (controller.step(), controller.state) == ({}, "waiting")


def test_a_stop_that_interrupts_a_step_is_not_lost(bundle):
    for moment in range(8):
        controller, calls = arm(bundle), itertools.count()
        controller.arm()

        def clock(controller=controller, calls=calls, moment=moment):
            if next(calls) == moment:
                controller.stop()
            return 100.0

        controller.clock = clock
        for _ in range(3):
            sent = controller.step(resting(controller))
        assert (controller.state, sent.get("twirl", 0)) == ("stopped", 0)


def test_the_ramp_starts_from_the_users_safe_command(bundle):
    controller = wishing(arm(bundle, safe={"twirl": 2.0}), 0.0, 0.0)
    controller.arm()
    assert tick(controller)["twirl"] == pytest.approx(1.8)


def test_servos_that_the_policy_cannot_see_do_not_jump():
    env = arms_env(".")
    gripper = '<tendon><fixed name="grip"><joint joint="wrist" coef="1"/></fixed></tendon>'
    gripper += '<actuator><position name="grip" tendon="grip" kp="1" ctrlrange="-2 2"/></actuator>'
    Path("arm.xml").write_text(ARM.replace("</mujoco>", f"{gripper}</mujoco>"))
    env["robots"]["arm"] |= {"encoders": False, "count": 1}
    mr.export_team(mr.train("team", steps=1, **QUICK | {"env": env}), "bundle", trust=True)
    controller = wishing(arm("bundle"), 1.0, 0.0, 1.4)
    controller.arm()
    sent = [tick(controller, {"shoulder.pos": -0.9}) for _ in range(12)]
    controller.stop()
    assert (sent[0]["reach"], controller.halt["grip"]) == pytest.approx((-0.8, 1.4))
    assert mr.rehearse("bundle", 1, trust=True).stops == {}


def test_a_body_that_may_vanish_is_out_of_sight_when_it_is_silent(bundle):
    controller = arm(bundle, may_vanish=["box"])
    controller.arm()
    assert controller.step({n: x for n, x in resting(controller).items() if "box" not in n})


def test_it_waits_for_a_team_mate_and_refuses_one_with_another_bundle(bundle):
    controller, mate = arm(bundle, mates=["arm_1"]), arm(bundle, "arm_1")
    controller.arm()
    assert (tick(controller), controller.reason) == ({}, "the team-mate arm_1 has not been heard")
    controller.hear(mate.status)
    assert (tick(controller), controller.reason) == ({}, "the team-mate arm_1 is disarmed")
    controller.hear(mate.status._replace(state="ready", bundle="other"))
    assert (tick(controller), "another bundle" in controller.reason) == ({}, True)
    controller.hear(mate.status._replace(state="ready"))
    assert tick(controller)


def test_robots_share_no_memory_and_arming_clears_it(bundle):
    def play(controller, other=None):
        controller.arm()
        return [(other and tick(other, {"wrist.vel": 5}), tick(controller))[1] for _ in range(9)]

    controller, other = arm(bundle), arm(bundle)
    other.arm()
    alone = play(controller)
    controller.stop(), controller.reset()
    assert play(controller, other) == alone


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "arm0"}, "Did you mean 'arm_0'"),
        ({"joints": ["shoulder", "elbow"]}, "this robot has"),
        ({"mates": ["arm_0"]}, "Unknown team-mate"),
        ({"safety": Safety(limits={"elbow": (0, 1)})}, "Unknown command"),
        ({"safety": Safety(limits={"reach": (2, 3)})}, "outside its range"),
        ({"safety": Safety(safe={"reach": 2})}, "from -1 to 1"),
        ({"safety": Safety(may_vanish=["arm_0"])}, "Unknown body"),
    ],
)
def test_a_mismatch_is_refused_before_anything_moves(bundle, options, message):
    with pytest.raises(mr.UserError, match=message):
        Controller(bundle, **{"agent": "arm_0"} | options)


@pytest.mark.parametrize(
    "table",
    [{"timeout": 0}, {"ramp": math.nan}, {"limits": {"a": [1, 0]}}, {"limits": 3}, {"timout": 1}],
)
def test_bad_safety_settings_are_named(table):
    with pytest.raises(mr.UserError, match=next(iter(table))):
        Safety.from_table(table)
