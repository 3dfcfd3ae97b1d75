"""Commands that open sockets run where there is nothing but loopback to reach."""

import os
import subprocess
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
PREFIX = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def start_isolated(*command, cwd=None, **variables):
    try:
        subprocess.run([*PREFIX, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("This needs unshare, ip, and the right to make a network namespace.")
    paths = os.pathsep.join(map(str, (TESTS.parent, TESTS)))
    return subprocess.Popen(
        [*PREFIX, *map(str, command)],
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
