"""One `deploy` process for each robot, on this machine."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from json import dumps
from typing import IO, Any

from marl_robots.core.errors import UserError
from marl_robots.runtime.bundle import Bundle
from marl_robots.runtime.safety import Safety

PARTING_SECONDS = 10.0


def ros_arguments(safety: Safety) -> list[str]:
    flat: dict[str, Any] = {}
    for name, value in asdict(safety).items():
        each = (
            {f"{name}.{k}": x for k, x in value.items()}
            if isinstance(value, Mapping)
            else {name: value}
        )
        flat |= {key: x for key, x in each.items() if x is not None and x not in ((), [])}
    # ROS wants all of a list's numbers to be of one type.
    flat |= {k: [float(x) for x in v] for k, v in flat.items() if k.startswith("limits.")}
    return ["--ros-args", *(w for k, x in flat.items() for w in ("-p", f"safety.{k}:={dumps(x)}"))]


class Fleet:
    def __init__(self, bundle: Bundle, options: Sequence[str], agents: Sequence[str]) -> None:
        self._command = [sys.executable, "-m", "marl_robots", "deploy", os.fspath(bundle.folder)]
        self._options = options
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._logs: dict[str, IO[bytes]] = {}
        for agent in agents:
            self.start(agent)

    def start(self, agent: str) -> None:
        if agent in self._logs:
            self._logs[agent].close()
        self._logs[agent] = log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [*self._command, f"--agent={agent}", *self._options]
        self.processes[agent] = subprocess.Popen(command, stdout=log, stderr=log)

    def require_running(self) -> None:
        for agent, process in self.processes.items():
            if process.poll() is not None:
                self._logs[agent].seek(0)
                said = self._logs[agent].read().decode(errors="replace").strip()
                raise UserError(f"The node of {agent} ended. Its last words were: {said[-1000:]}")

    def close(self) -> None:
        for process in self.processes.values():
            process.terminate()
        for agent, process in self.processes.items():
            try:
                process.wait(PARTING_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
            self._logs[agent].close()
