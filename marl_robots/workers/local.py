"""Workers on this machine."""

import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from marl_robots.workers.worker import Worker, WorkerLostError

THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
STANDARD_ERROR = 2


class Process:
    """Implements `Link`. It is a new interpreter, as OpenMP and CUDA do not survive a fork, and
    as `multiprocessing` would run the user's script again."""

    def __init__(self, cpus: int, variables: Mapping[str, str]) -> None:
        self._connection, theirs = multiprocessing.Pipe()
        limits = dict.fromkeys(THREAD_LIMITS, str(cpus))
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "marl_robots.workers.serve", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env={**os.environ, **limits, **variables, "PYTHONPATH": os.pathsep.join(sys.path)},
                stdin=subprocess.PIPE,
                # A command's standard output is for its result alone.
                stdout=STANDARD_ERROR,
                # Ctrl-C reaches only the parent, which decides who is to stop.
                start_new_session=True,
            )

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def exchange(self, call: bytes) -> bytes:
        try:
            self._connection.send_bytes(call)
            return self._connection.recv_bytes()
        except (EOFError, OSError):
            status = self._child.wait()
            how = f"by signal {-status}" if status < 0 else f"with status {status}"
            raise WorkerLostError(
                f"A worker's process ended {how}. Check that the machine has memory to spare, "
                "then go on with the run."
            ) from None

    def interrupt(self) -> None:
        self._child.send_signal(signal.SIGINT)

    def close(self) -> None:
        with self._child:
            self._child.kill()


@dataclass(frozen=True)
class LocalWorkers:
    """Implements `Workers`."""

    cpus: int
    count: int
    gpus: Sequence[str] = ()
    """Each worker sees one of these: the one with the fewest workers."""
    _on_gpus: list[tuple[str, Process]] = field(default_factory=list, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalWorkers, (self.cpus, self.count, self.gpus)

    def slots(self) -> int:
        return self.count

    def start(self) -> Worker:
        if not self.gpus:
            return Worker(Process(self.cpus, {}))
        self._on_gpus[:] = [(gpu, each) for gpu, each in self._on_gpus if each.alive]
        gpu = min(self.gpus, key=[gpu for gpu, _ in self._on_gpus].count)
        process = Process(self.cpus, {VISIBLE_GPUS: gpu})
        self._on_gpus.append((gpu, process))
        return Worker(process)
