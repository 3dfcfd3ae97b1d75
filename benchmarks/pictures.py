"""Draws the docs' pictures of the shipped teams, each part of the way through its first episode."""

from contextlib import closing
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import marl_robots as mr
from marl_robots.envs.drawing import Camera
from marl_robots.evaluation.episodes import steps_of

DOCS = Path(__file__).parents[1] / "docs"
TRANSPORT = [f"transport-{name}" for name in ("push", "door", "carry", "mixed")]
PICTURES = {
    "teams.png": (3, [*TRANSPORT, "navigation", "predator-prey"]),
    "duels.png": (2, ["sumo", "run-to-goal", "you-shall-not-pass", "kick-and-defend"]),
    "communication.png": (3, ["speaker-listener", "transport-guided", "deception"]),
}


def frame(name):
    env, poses = mr.make(name, 1), []
    for step in steps_of(mr.load_team(name).policy, env):
        if step.ended:
            break
        poses.append(np.array(env.simulation.physics.qpos[0].numpy()))
    with closing(Camera(env.simulation.scenario, 480, 300)) as camera:
        return camera.draw(poses[int(0.6 * len(poses))])


if __name__ == "__main__":
    for file, (columns, names) in PICTURES.items():
        rows = len(names) // columns
        figure = Figure(figsize=(3.8 * columns, 2.65 * rows), dpi=100, layout="constrained")
        for axes, name in zip(figure.subplots(rows, columns).flat, names, strict=True):
            axes.imshow(frame(name))
            axes.set_title(name)
            axes.axis("off")
        figure.savefig(DOCS / file)
