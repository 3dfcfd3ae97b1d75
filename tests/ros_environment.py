"""Running Python against real rclpy, where DDS can reach nothing but loopback."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from loopback import isolated

ROOT = Path(__file__).parents[1]
PYTHON = Path(sys.prefix) / "ros/bin/python"
"""`make install` gives it rclpy, NumPy and onnxruntime, and nothing else of ours."""


def run_with_ros(code, *arguments, **options):
    """`code` can import all that we can. The nodes that it starts see only the runtime's needs."""
    script = f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n{code}"
    command = isolated(PYTHON, "-c", script, *arguments)
    logs = PYTHON.parents[1] / "log"
    changes = {"PYTHONPATH": str(ROOT), "ROS_LOG_DIR": str(logs)}
    # Namespaces still share /dev/shm, where Fast DDS names its ports by the domain.
    changes["ROS_DOMAIN_ID"] = str(os.getpid() % 100)
    return subprocess.run(command, env=os.environ | changes, text=True, **options)


def run_file_with_ros(path, *arguments, **options):
    return run_with_ros(
        f"import runpy; runpy.run_path({str(path)!r}, None, '__main__')", *arguments, **options
    )
