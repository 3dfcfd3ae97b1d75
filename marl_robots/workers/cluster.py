"""Workers on a Ray cluster. An actor holds the CPUs and GPUs, and relays to a local worker on its
node, so a run meets the same process, signals and threads everywhere."""

import logging
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from marl_robots.core.errors import UserError
from marl_robots.workers.local import Process
from marl_robots.workers.worker import Worker, WorkerLostError

CONNECT_SECONDS = 5.0
ADDRESS = re.compile(r"\[?([\w.:-]+?)\]?:(\d{1,5})")


class Actor:
    """Implements `Link`."""

    def __init__(self, cpus: int, gpus: float) -> None:
        import ray

        # The second thread takes `interrupt` while the first waits for a run.
        kind = ray.remote(Process).options(num_cpus=cpus, num_gpus=gpus, max_concurrency=2)
        self._actor: Any = kind.remote(cpus, {})

    def exchange(self, call: bytes) -> bytes:
        import ray

        try:
            return ray.get(self._actor.exchange.remote(call))
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), WorkerLostError):
                raise cause from None
            raise WorkerLostError(
                "Ray lost a worker. Check that its node is up, and has marl-robots installed. "
                f"Ray says: {error}"
            ) from None

    def interrupt(self) -> None:
        self._actor.interrupt.remote()

    def close(self) -> None:
        import ray

        ray.kill(self._actor)


@dataclass(frozen=True)
class RayWorkers:
    """Implements `Workers`."""

    address: str
    cpus: int
    gpus: float
    count: int | None
    """By default, as many as the living nodes hold."""

    def slots(self) -> int:
        import ray

        if self.count is not None:
            return self.count
        return sum(self._room(node["Resources"]) for node in ray.nodes() if node["Alive"])

    def _room(self, node: dict[str, float]) -> int:
        needs = {"CPU": self.cpus, "GPU": self.gpus}
        return min(int(node.get(name, 0) / need) for name, need in needs.items() if need)

    def start(self) -> Worker:
        _join(self.address)
        return Worker(Actor(self.cpus, self.gpus))


@contextmanager
def ray_workers(address: str, cpus: int, gpus: float, count: int | None) -> Iterator[RayWorkers]:
    """Join a cluster that is running. None is ever started, as Ray listens on the network."""
    if find_spec("ray") is None:
        raise UserError("A cluster needs Ray. In a clone of marl-robots: pip install '.[cluster]'")
    import ray

    if address != "auto":
        _require_listener(address)
    joined = _join(address)
    try:
        workers = RayWorkers(ray.get_runtime_context().gcs_address, cpus, gpus, count)
        if not workers.slots():
            raise UserError(
                f"No node of the cluster has {cpus} CPUs and {gpus:g} GPUs. Lower the sweep's "
                "resources or, if the cluster grows on demand, give --workers."
            )
        yield workers
    finally:
        if joined:
            ray.shutdown()


def _require_listener(address: str) -> None:
    """Ray itself would try for minutes."""
    if not (parts := ADDRESS.fullmatch(address)):
        raise UserError(f"Bad address {address!r}. Give the Ray head's HOST:PORT, or auto.")
    with suppress(OSError, OverflowError, UnicodeError):
        socket.create_connection((parts[1], int(parts[2])), CONNECT_SECONDS).close()
        return
    raise UserError(f"Nothing answers at {address}. Give the address that `ray start` printed.")


def _join(address: str) -> bool:
    """False if this process is in a cluster already."""
    import ray

    if ray.is_initialized():
        return False
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, RuntimeError) as error:
        raise UserError(
            f"Cannot join the Ray cluster at {address}. Start it with `ray start`, and run this "
            f"on one of its nodes. Ray says: {error}"
        ) from None
    return True
