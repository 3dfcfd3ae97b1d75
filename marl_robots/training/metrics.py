"""A run's figures over time: as CSV, for TensorBoard, and as a picture."""

import csv
import io
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from marl_robots.core.files import write_atomically

Row = Mapping[str, float | None]


class Metrics:
    """The driver logs a bounded number of rows, so `save` can rewrite the CSV whole."""

    def __init__(self, folder: Path, rows: list[Row]) -> None:
        """`rows` are those of the checkpoint that the run goes on from."""
        self._folder = folder
        self.rows = rows
        (folder / "tensorboard").mkdir(exist_ok=True)
        self._events = folder / "tensorboard" / f"events.out.tfevents.{time.time_ns()}"
        self._append(Event(file_version="brain.Event:2"))
        # Tells TensorBoard to drop what a killed process logged after that checkpoint.
        next_step = int(rows[-1]["env_steps"] or 0) + 1 if rows else 0
        self._append(Event(step=next_step, session_log=SessionLog(status=SessionLog.START)))

    def log(self, row: Row) -> None:
        self.rows.append(row)
        values = [
            Summary.Value(tag=name, simple_value=value)
            for name, value in row.items()
            if value is not None and name != "env_steps"
        ]
        self._append(Event(step=int(row["env_steps"] or 0), summary=Summary(value=values)))

    def _append(self, event: Event) -> None:
        event.wall_time = time.time()
        with self._events.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def save(self) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, dict.fromkeys(name for row in self.rows for name in row))
        writer.writeheader()
        writer.writerows(
            {name: _rounded(value) for name, value in row.items()} for row in self.rows
        )
        write_atomically(self._folder / "metrics.csv", text.getvalue().encode())

    def series(self, name: str) -> tuple[list[float | None], list[float | None]]:
        rows = [row for row in self.rows if row.get(name) is not None]
        return [row["env_steps"] for row in rows], [row[name] for row in rows]

    def draw(self, title: str) -> None:
        from matplotlib.figure import Figure
        from matplotlib.ticker import EngFormatter

        figure = Figure(figsize=(7, 4), dpi=110, layout="constrained")
        axes = figure.subplots()
        axes.plot(*self.series("episode_return"), linewidth=1, label="training, with action noise")
        axes.plot(*self.series("eval_return"), "o", label="evaluation, without")
        axes.set(xlabel="environment steps", ylabel="team return per episode")
        axes.set_xlim(left=0)
        axes.set_title(title, parse_math=False)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
        picture = io.BytesIO()
        figure.savefig(picture, format="png")
        write_atomically(self._folder / "curve.png", picture.getvalue())


def _rounded(value: float | None) -> float | str | None:
    return f"{value:.6g}" if isinstance(value, float) else value
