"""Commands that open sockets run where there is nothing but loopback to reach."""

import os
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
LOOPBACK = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up multicast on && exec "$@"'
PREFIX = ["unshare", "--net", *["--map-root-user"] * (os.getuid() != 0), "sh", "-c", LOOPBACK, "sh"]


def isolated(*command):
    try:
        subprocess.run([*PREFIX, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        # CI must not pass without them.
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("This needs unshare, ip, and the right to make a network namespace.")
    return [*PREFIX, *map(str, command)]


def start_isolated(*command, cwd=None, **variables):
    paths = os.pathsep.join(map(str, (TESTS.parent, TESTS)))
    return subprocess.Popen(
        isolated(*command),
        cwd=cwd,
        env=os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"} | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def output_of(child):
    """A command that hangs is asked to stop, which torchrun passes on to its processes."""
    with child:
        try:
            return child.communicate(timeout=300)[0]
        finally:
            child.terminate()
