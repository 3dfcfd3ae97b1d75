"""The robots' side: the controller's step, ROS 2 on loopback, faults, and a Cortex-M4 build.

Use a quiet machine. The ROS parts need what `make install` sets up, and run in a network namespace.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from marl_robots.runtime import Controller, Safety
from marl_robots.runtime.bundle import Bundle

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from ros_environment import run_file_with_ros  # noqa: E402

TEAMS = ("cheetah-2x3", "transport-push")
CORTEX_M4 = "-mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16 -std=c99 -Os"
FIRMWARE = """#include "{name}.h"
float readings[{NAME}_READINGS], commands[{NAME}_COMMANDS];
{name}_memory memory;
void _start(void) {{ for (;;) {name}_step(readings, &memory, commands); }}
"""


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(samples, unit):
    return (f"{x / unit:.3g}" for x in np.quantile(samples, (0.5, 0.99, 1), method="higher"))


def sound_values(controller):
    """Bodies stand within sight of each other, so that every tracker has work to do."""
    rng = np.random.default_rng(0)
    values = {name: rng.uniform(-0.3, 0.3) for name in controller.needs}
    return values | {name: float(name[-1] == "w") for name in values if ".orientation." in name}


def steps(arguments):
    row("Controller.step", "Median, us", "p99", "Longest", "Growth in memory, kB")
    for team in (*TEAMS, "transport-door", "soccer-2v2"):
        bundle = Bundle.load(team)
        controller = Controller(bundle, bundle.spec.agent_names[0], Safety(lateness=10, timeout=10))
        values, took = sound_values(controller), np.ones(arguments.steps)
        controller.arm()
        for number in range(len(took)):
            began = time.perf_counter()
            controller.step(values)
            took[number] = time.perf_counter() - began
            if number == len(took) // 100:
                before = psutil.Process().memory_info().rss
        assert controller.state == "active", controller.reason
        growth = psutil.Process().memory_info().rss - before
        row(team, *spread(took, 1e-6), growth // 1024)


def latency(arguments):
    row(
        "Sensor message to command",
        "Nodes",
        "Topics each",
        "Samples",
        "Median, ms",
        "p99",
        "Longest",
    )
    for team in TEAMS:
        for company in ("alone", "together"):
            run_file_with_ros(
                __file__, "--latency-of", team, company, "--seconds", arguments.seconds, check=True
            )


def latency_inside(team, company, seconds):
    """From the publishing of the last sensor message of a period until its command is received."""
    from marl_robots.rehearsal.live import staged

    bundle = Bundle.load(team)
    names = bundle.spec.agent_names[: 1 if company == "alone" else None]
    measured = {name: sound_values(Controller(bundle, name)) for name in names}
    options = ["--ros-args", "-p", "alone:=true"] if company == "alone" else []
    with staged(bundle, None, options, names) as stage:
        stage.arm(measured)
        stand_in, took = stage.stand_in, []
        for _ in range(round(seconds / bundle.manifest["period_seconds"])):
            stand_in.publish(measured)
            stand_in.wait()
            for name in names:
                ((arrived, _),) = stand_in.received[name]
                topics = [topic for topic, _ in stand_in.descriptions[name].inputs]
                took.append(arrived - max(map(stand_in.published_at.get, topics)))
        assert stand_in.all_are("active")
    row(team, len(names), len(topics), len(took), *spread(took, 1e-3))


def faults(arguments):
    script = ROOT / "tests/rehearsal/faults.py"
    done = run_file_with_ros(script, TEAMS[0], arguments.trials, stdout=subprocess.PIPE, check=True)
    found = json.loads(done.stdout)
    limit = found["timeout"] + found["period"]
    row(
        "Fault", f"Right within {1e3 * limit:.0f} ms", "Slowest robot: median, ms", "p99", "Longest"
    )
    for fault, trials in found["trials"].items():
        took = [max(each["seconds"] or np.inf for each in trial.values()) for trial in trials]
        right = [all(each["right"] for each in trial.values()) for trial in trials]
        good = sum(ok and seconds <= limit for ok, seconds in zip(right, took, strict=True))
        row(fault, f"{good} of {len(trials)}", *spread(took, 1e-3))


def firmware(arguments):
    import marl_robots as mr

    if shutil.which("arm-none-eabi-gcc") is None:
        sys.exit("Install gcc-arm-none-eabi and libnewlib-arm-none-eabi.")
    row("Cortex-M4", "Flash, bytes", "Static RAM", "Stack, all frames together")
    for team in TEAMS:
        with tempfile.TemporaryDirectory() as scratch:
            name = mr.export_team(team, scratch, format="c")[0].stem
            Path(scratch, "main.c").write_text(FIRMWARE.format(name=name, NAME=name.upper()))
            flags = (
                "-fstack-usage -ffunction-sections -fdata-sections -Wl,--gc-sections -nostartfiles"
            )
            build = f"arm-none-eabi-gcc {CORTEX_M4} {flags} --specs=nano.specs main.c {name}.c -lm"
            subprocess.run(build.split(), cwd=scratch, check=True)
            sizes = subprocess.check_output(["arm-none-eabi-size", "a.out"], cwd=scratch, text=True)
            text, data, zeroed = map(int, sizes.splitlines()[1].split()[:3])
            frames = [
                line
                for file in Path(scratch).glob("*.su")
                for line in file.read_text().splitlines()
            ]
            stack = sum(int(line.split("\t")[1]) for line in frames if "self_test" not in line)
            row(team, text + data, data + zeroed, stack)


if __name__ == "__main__":
    parts = {each.__name__: each for each in (steps, latency, faults, firmware)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--steps", type=int, default=1_000_000)
    parser.add_argument("--seconds", type=float, default=60, help="Of each latency test.")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--latency-of", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.latency_of:
        latency_inside(*arguments.latency_of, arguments.seconds)
    else:
        for name in arguments.only:
            parts[name](arguments)
