"""Writing a comparison: the page, the figure and the CSV files."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from marl_robots.comparison.figures import paper_figure, task_figure
from marl_robots.comparison.page import page
from marl_robots.comparison.results import RUN_COLUMNS, Comparison, Improvement, Point, Score
from marl_robots.core.files import write_atomically

COLUMNS = {
    "scores": ("task", *Score._fields),
    "improvements": ("task", *Improvement._fields),
    "curves": ("task", *Point._fields),
    "runs": RUN_COLUMNS,
}


def write_files(comparison: Comparison, folder: Path) -> None:
    figures = paper_figure(comparison)
    by_task = task_figure(comparison) if len(comparison.panels) > 1 else None
    files = {
        "report.html": page(comparison, figures["svg"], by_task).encode(),
        **{f"figure.{kind}": content for kind, content in figures.items()},
        **{f"{name}.csv": _csv(COLUMNS[name], rows) for name, rows in comparison.tables().items()},
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)


def _csv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row[name]) for name in columns] for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"
    return f"{value:.10g}" if isinstance(value, float) else value
