"""Ray listens on every interface, so it runs only in a network namespace that has just loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

from loopback import isolated

HERE = Path(__file__).parent


def test_a_sweep_on_two_nodes_outlives_one_of_them():
    paths = os.pathsep.join(map(str, (HERE.parents[1], HERE.parent, HERE)))
    env = {**os.environ, "PYTHONPATH": paths, "RAY_USAGE_STATS_ENABLED": "0"}
    command = isolated(sys.executable, HERE / "two_nodes.py")
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    seen = json.loads(Path("seen.json").read_text())

    # A population of two, and then two plain runs, of which one loses its node.
    assert seen["statuses"] == ["finished"] * 3
    assert (seen["nodes"], seen["free_cpus"]) == ([2, 2], 0)
    assert done.stderr.count("lost its worker") == 1
    assert seen["progress"] == ["0.0"] * 2 + ["0.25"] * 2 + ["0.5"] * 3 + ["0.75"] * 2
    assert seen["repeats"] == [True] * 3
    assert "ended by signal 2" in seen["interrupted"]
    assert "Nothing answers at 127.0.0.1" in seen["errors"][0]
    assert "Bad address 'local'" in seen["errors"][1]
    assert "No node of the cluster has 2 CPUs" in seen["errors"][2]
