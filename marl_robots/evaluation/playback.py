"""Watching a team: in MuJoCo's viewer, or as a video."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from numpy.typing import NDArray

from marl_robots.core.errors import UserError
from marl_robots.core.step import Policy
from marl_robots.envs.batched import BatchedEnv
from marl_robots.envs.drawing import Camera, Window
from marl_robots.evaluation.episodes import steps_of

MAX_FRAME_RATE = 30
# ffmpeg's settings for each kind of file. A GIF needs a palette made from its own frames.
ENCODINGS: dict[str, dict[str, object]] = {
    ".mp4": {"codec": "libx264", "quality": 7},
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "output_params": [
            "-filter_complex",
            "split[a][b];[a]palettegen=max_colors=64[p];[b][p]paletteuse=dither=none",
        ],
    },
}


def poses(policy: Policy, env: BatchedEnv) -> Iterator[NDArray[np.floating]]:
    """The first world's `qpos` after each step. One episode follows another."""
    for _ in steps_of(policy, env):
        yield env.simulation.physics.qpos[0].numpy()


def show(policy: Policy, env: BatchedEnv, seconds: float | None) -> None:
    """Until the window is closed, or for `seconds`."""
    scenario = env.simulation.scenario
    steps = None if seconds is None else round(seconds / scenario.period)
    with closing(Window(scenario)) as window:
        for qpos in islice(poses(policy, env), steps):
            if not window.is_open:
                return
            window.draw(qpos)


def record(policy: Policy, env: BatchedEnv, path: Path, seconds: float, width: int) -> None:
    """Write `seconds` of play, in real time and at 16:9."""
    if path.suffix.lower() not in ENCODINGS:
        raise UserError(f"Cannot write {path}. End the name with {' or '.join(ENCODINGS)}.")
    scenario = env.simulation.scenario
    stride = int(np.ceil(1 / (scenario.period * MAX_FRAME_RATE)))
    steps = max(1, round(seconds / scenario.period))
    size = (width // 2 * 2, width * 9 // 32 * 2)  # H.264 needs even sides.
    partial = path.absolute().with_name(f".partial.{path.name}")
    with closing(Camera(scenario, *size)) as camera:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        writer = imageio_ffmpeg.write_frames(
            str(partial),
            size,
            fps=1 / (scenario.period * stride),
            macro_block_size=2,
            ffmpeg_log_level="error",
            **ENCODINGS[path.suffix.lower()],
        )
        try:
            with closing(writer):
                writer.send(None)
                for qpos in islice(poses(policy, env), 0, steps, stride):
                    writer.send(camera.draw(qpos))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
