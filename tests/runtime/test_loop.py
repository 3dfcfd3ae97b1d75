import signal
import threading

import pytest
from arms import resting

from marl_robots.runtime import Controller, Safety, run
from marl_robots.runtime.pacing import Pacer


def drive(bundle, trouble, lateness=30.0):
    """A driver that meets `trouble` in its third read."""
    controller = Controller(bundle, "arm_0", Safety(timeout=30.0, lateness=lateness, ramp=0))
    written, halted = [], threading.Event()

    def read():
        if len(written) == 2:
            trouble(halted)
        return resting(controller)

    def write(commands):
        written.append(commands["twirl"])
        if commands["twirl"] == 0:
            halted.set()

    controller.arm()
    return lambda: run(controller, read, write), written


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_ends_it_with_the_safe_command(arms_bundle, number):
    before = signal.getsignal(number)
    loop, written = drive(arms_bundle, lambda _: signal.raise_signal(number))
    assert loop() == f"{number.name} was received"
    assert (all(written[:2]), set(written[2:]), signal.getsignal(number)) == (True, {0}, before)


def test_an_exception_is_raised_after_the_safe_command(arms_bundle):
    loop, written = drive(arms_bundle, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        loop()
    assert set(written[2:]) == {0}


def test_the_watchdog_halts_a_robot_whose_driver_hangs(arms_bundle):
    released = []
    loop, written = drive(arms_bundle, lambda halted: released.append(halted.wait(30)), 0.3)
    assert "deadline" in loop()
    assert (released, set(written[2:])) == ([True], {0})


def test_a_signal_still_ends_a_loop_whose_driver_has_hung(arms_bundle):
    def hang(halted):
        halted.wait(30)
        signal.raise_signal(signal.SIGTERM)
        pytest.fail("The signal was swallowed.")

    assert "deadline" in drive(arms_bundle, hang, 0.3)[0]()


def steps_of(sensors, ticks=4000):
    """In ticks, of which a period has 100. Each sensor has an interval and a phase."""
    pacer, steps = Pacer(1.0), []
    for tick in range(ticks):
        events = [name for name, (gap, phase) in sensors.items() if tick % gap == phase]
        for name in (*events, *[None] * (tick % 25 == 0)):
            if name:
                pacer.note(name, tick / 100)
            if pacer.is_due(tick / 100, is_idle=tick < 800):
                steps.append(tick)
    return [tick for tick in steps if tick > 1000]


@pytest.mark.parametrize("phase", range(0, 96, 7))
def test_steps_follow_the_last_message_of_a_burst_at_once(phase):
    steps = steps_of({"first": (100, phase), "last": (100, phase + 3), "slow": (300, 50)})
    assert ({step % 100 for step in steps}, len(steps)) == ({phase + 3}, 30)


@pytest.mark.parametrize("sensors", [{"a": (3, 0)}, {"a": (170, 0)}, {"a": (7, 0), "b": (230, 9)}])
def test_the_rate_is_the_trained_one_whatever_the_sensors_rates(sensors):
    steps = steps_of(sensors)
    assert max(abs(step - steps[0] - 100 * number) for number, step in enumerate(steps)) <= 25
