"""A team as a bundle: an ONNX file for each agent, a manifest, a self-test, and the task."""

import hashlib
import io
import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from marl_robots.core.errors import UserError
from marl_robots.core.files import slug
from marl_robots.export.actuators import Mechanism
from marl_robots.export.graph import finish, to_onnx, verify
from marl_robots.export.sensors import describe
from marl_robots.export.survey import RECORDED_STEPS, survey
from marl_robots.learning.actor import ActorTeam
from marl_robots.runtime.bundle import (
    BUNDLE_FORMAT,
    MANIFEST,
    SELF_TEST,
    TASK,
    Bundle,
    Graph,
    checksum_of,
)
from marl_robots.tasks.files import read_stored_task
from marl_robots.tasks.paths import paths_in
from marl_robots.tasks.task import FOREIGN, Task
from marl_robots.teams import BundlePolicy, Team, load_actors
from marl_robots.training.run_folder import SETTINGS, Checkpoint, Run, versions

Files = dict[str, bytes]
# On another machine, some steps of a self-test may meet a near tie in a search or a message.
TIE_ALLOWANCE = RECORDED_STEPS // 4


def bundle_files(
    source: Path, checkpoint: Checkpoint | None, period: float | None, trust: bool
) -> Files:
    """Of a run, or of a bundle, which is brought up to the newest format."""
    is_run = not (source / MANIFEST).exists()
    if not is_run and checkpoint is not None:
        raise UserError(f"{source} is a bundle, which has no checkpoints. Leave that option out.")
    settings = Run.open(source).path / SETTINGS if is_run else source / TASK
    tables = read_stored_task(settings)
    if period is not None and tables["env"].get("kind") != FOREIGN:
        raise UserError("The task has its own control period. Leave out --period.")
    # These have no checksum, as git and editors change the line endings of text.
    texts = {TASK: settings.read_bytes()}
    files: Files = {}
    for name in (Path(path).name for path in paths_in(tables["env"])):
        (texts if name.endswith(".py") else files)[name] = (source / name).read_bytes()
    if is_run:
        actors, facts = load_actors(Run(source), checkpoint)
        team = Team(actors, tables, actors.interchangeable, facts.get("perturbations", {}))
    else:
        old = Bundle.load(source)
        facts = dict(old.manifest)
        if old.robots:
            kept = {name: (source / name).read_bytes() for name in old.files}
            stated = {"period_seconds": period or facts["period_seconds"]}
            return kept | texts | {MANIFEST: _signed(facts | stated)}
        team = Team(
            BundlePolicy(old), tables, bool(facts.get("interchangeable")), old.perturbations
        )

    task = Task.from_tables(tables, trust=trust)
    scenario = None if task.env["kind"] == FOREIGN else task.scenario
    models = _graphs_of(actors) if is_run else {n: g.model for n, g in old.graphs.items()}
    ranges, recordings = survey(team, task)
    graphs, robots = {}, {}
    for agent in team.spec.agents:
        hardware = describe(scenario, agent, ranges[agent.name])
        robots[agent.name] = asdict(hardware)
        graphs[agent.name] = _free_name(slug(agent.name), files)
        gains = list(map(Mechanism(scenario, agent).gains, hardware.actuators))
        files[graphs[agent.name]] = finish(models[agent.name], agent, hardware.actuators, gains)
        recordings[agent.name][:, len(agent.inputs) :] *= [a.scale for a in hardware.actuators]
    packed = io.BytesIO()
    np.savez_compressed(packed, *(recordings[name] for name in graphs))
    files[SELF_TEST] = packed.getvalue()
    has_ties = bool(team.spec.speakers) or any(b"TopK" in model for model in models.values())
    manifest = {
        "format": BUNDLE_FORMAT,
        "task": task.name,
        "period_seconds": scenario.period if scenario else period,
        "env_steps": facts["env_steps"],
        "interchangeable": team.interchangeable,
        "perturbations": team.perturbations,
        "versions": versions() if is_run else facts["versions"],
        "graphs": graphs,
        "sha256": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "self_test_allowance": TIE_ALLOWANCE * has_ties,
        "spec": team.spec.to_dict(),
        "robots": robots,
    }
    return files | texts | {MANIFEST: _signed(manifest)}


def _graphs_of(actors: ActorTeam) -> Files:
    if actors.rounds > 1:
        raise UserError(
            f"This team needs {actors.rounds} rounds of messages within each step, and each would "
            "wait on the network. Train with learner.message_rounds = 1, which can be deployed."
        )
    models: Files = {}
    for group, index, actor in actors.members():
        model = models[group.agents[0].name] if index and actors.interchangeable else to_onnx(actor)
        verify(actor, Graph(model))
        models[group.agents[index].name] = model
    return models


def _signed(manifest: dict[str, Any]) -> bytes:
    return _laid_out(manifest | {"checksum": checksum_of(manifest)}).encode() + b"\n"


def _laid_out(value: Any, depth: int = 0, width: float = 100) -> str:
    """JSON with each short entry on one line."""
    if len(line := json.dumps(value, allow_nan=False)) <= width or not isinstance(
        value, dict | list | tuple
    ):
        return line
    if isinstance(value, dict):
        parts = [f"{json.dumps(key)}: {_laid_out(each, depth + 1)}" for key, each in value.items()]
    else:
        parts = [_laid_out(each, depth + 1, math.inf if depth > 2 else width) for each in value]
    indent = "\n" + " " * depth
    return f"{line[0]}{indent} {f',{indent} '.join(parts)}{indent}{line[-1]}"


def _free_name(stem: str, taken: Files) -> str:
    """Some file systems ignore letter case."""
    while f"{stem}.onnx".casefold() in map(str.casefold, taken):
        stem += "_"
    return f"{stem}.onnx"
