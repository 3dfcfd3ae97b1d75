"""A run as a bundle: one ONNX file for each agent, a manifest, and the task."""

import hashlib
import json
from pathlib import Path

from marl_robots.core.files import require_unused, slug, write_atomically
from marl_robots.export.graph import to_onnx, verify
from marl_robots.runtime.bundle import BUNDLE_FORMAT, MANIFEST, TASK, Graph
from marl_robots.tasks.paths import paths_in
from marl_robots.tasks.task import Task
from marl_robots.teams import load_actors
from marl_robots.training.run_folder import SETTINGS, Checkpoint, Run, versions


def export_run(run: Run, out: Path, checkpoint: Checkpoint | None) -> list[Path]:
    """Returns the ONNX files. Nothing is written until all of them are verified."""
    require_unused(out, "Choose another --out.")
    actors, stored = load_actors(run, checkpoint)
    files: dict[str, bytes] = {}
    graphs: dict[str, str] = {}
    for group, index, actor in actors.members():
        agent = group.agents[index].name
        graphs[agent] = _free_name(slug(agent), files)
        files[graphs[agent]] = to_onnx(actor)
        verify(actor, Graph(files[graphs[agent]]))
    tables = run.read_settings()
    for name in (Path(path).name for path in paths_in(tables["env"])):
        files[name] = (run.path / name).read_bytes()

    task = Task.from_tables(tables)
    manifest = {
        "format": BUNDLE_FORMAT,
        "task": task.name,
        "period_seconds": task.scenario.period if task.source else stored.get("period"),
        "env_steps": stored["env_steps"],
        "interchangeable": actors.interchangeable,
        "perturbations": stored.get("perturbations", {}),
        "versions": versions(),
        "graphs": graphs,
        "sha256": {
            name: hashlib.sha256(content).hexdigest()
            for name, content in files.items()
            if not name.endswith(".py")
        },
        "spec": actors.spec.to_dict(),
    }
    # Text files have no checksum, as git and editors change their line endings.
    files[TASK] = (run.path / SETTINGS).read_bytes()
    files[MANIFEST] = json.dumps(manifest, indent=1).encode() + b"\n"

    out.mkdir(parents=True, exist_ok=True)
    try:
        # The manifest comes last, and a folder without one is no bundle.
        for name, content in files.items():
            write_atomically(out / name, content)
    except BaseException:
        for name in files:
            (out / name).unlink(missing_ok=True)
        raise
    return [out / name for name in graphs.values()]


def _free_name(stem: str, taken: dict[str, bytes]) -> str:
    """Some file systems ignore letter case."""
    while f"{stem}.onnx".casefold() in map(str.casefold, taken):
        stem += "_"
    return f"{stem}.onnx"
