"""Run by `test_cluster.py`, in its namespace. It writes what it saw to seen.json."""

import json
import os
import socket
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import ray
import torch
from games import weights_of
from mishaps import TABLES, Unlucky, logged, until
from ray.cluster_utils import Cluster

import marl_robots as mr
from marl_robots.training.run_folder import Run
from marl_robots.workers.cluster import ray_workers

SHORT = {"max_episode_steps": 6}
STAGE = {"stage": str(Path.cwd())}
ALGO = "from-a-script"
PLAIN = {"tasks": ["hopper-3x1"], "algos": [ALGO], "seeds": [0, 1], **TABLES}
POPULATION = {
    **PLAIN,
    "tasks": ["sumo"],
    "seeds": [0],
    "env": SHORT,
    "selfplay": {"practice": SHORT, "snapshots": 4, "mirror_share": 0, "population": 2},
}


class FromAScript(Unlucky):
    """No worker can import it."""

    def iterate(self, progress, max_length):
        with Path(self.settings.stage, f"{self.settings.mishap}.nodes").open("a") as file:
            print(*(p.pid for p in psutil.Process().parents() if p.name() == "raylet"), file=file)
        return super().iterate(progress, max_length)


def refusal(address, **changes):
    try:
        mr.sweep(PLAIN | changes, address=address)
    except mr.UserError as error:
        return str(error)


def nodes_of(mishap):
    return len(set(Path(f"{mishap}.nodes").read_text().split()))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def kill_a_node_half_way(cluster, node):
    try:
        until(lambda: sum(progress == "0.5" for progress, *_ in logged("wait")) == 2)
        free = ray.available_resources().get("CPU", 0)
        workers = {psutil.Process(int(pid)) for _, pid, _ in logged("wait")}
        cluster.remove_node(node, allow_graceful=False)
        until(lambda: not all(map(is_alive, workers)))
    finally:
        Path("spared").touch()
    return free


def repeats_here(sweep):
    """Whether each run has the weights of an unbroken one in this process."""
    runs = [Run(sweep.path / each.run) for each in sweep.runs]
    again = [mr.train(run.path / "settings.toml", progress=False) for run in runs]
    return [torch.equal(*map(weights_of, pair)) for pair in zip(runs, again, strict=True)]


def interrupted(cluster):
    with ray_workers(cluster.address, 1, 0, None) as source, closing(source.start()) as worker:
        worker.started.result()
        sleep = worker.submit(time.sleep, 60)
        worker.link.interrupt()
        return str(sleep.exception())


def watch(cluster, node):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        errors = [refusal(f"127.0.0.1:{deaf.getsockname()[1]}"), refusal("local")]
    population = mr.sweep(POPULATION, address=cluster.address, out="population", learner=STAGE)
    ray.init(cluster.address)
    errors.append(refusal(cluster.address, resources={"cpus": 2}))
    with ThreadPoolExecutor() as pool:
        killer = pool.submit(kill_a_node_half_way, cluster, node)
        plain = mr.sweep(PLAIN, address="auto", learner=STAGE | {"mishap": "wait"})
    return {
        "errors": errors,
        "interrupted": interrupted(cluster),
        "free_cpus": killer.result(),
        "nodes": [nodes_of("none"), nodes_of("wait")],
        "statuses": [each.status for each in (*population.runs, *plain.runs)],
        "progress": sorted(progress for progress, *_ in logged("wait")),
        "repeats": repeats_here(population) + repeats_here(plain),
    }


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    mr.register_algorithm(ALGO, FromAScript)
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        os.environ["RAY_TMPDIR"] = scratch
        cluster = Cluster(enable_token_auth=False)
        try:
            # So that a dead node is noticed in a second, and not in half a minute.
            quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 200}
            common = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
            cluster.add_node(**common, include_dashboard=False, _system_config=quick)
            Path("seen.json").write_text(json.dumps(watch(cluster, cluster.add_node(**common))))
        finally:
            ray.shutdown()
            cluster.shutdown()
