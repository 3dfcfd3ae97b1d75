"""Writing a comparison: the page, the figure and the CSV files."""

from pathlib import Path

from marl_robots.comparison.figures import paper_figure, task_figure
from marl_robots.comparison.page import page
from marl_robots.comparison.results import RUN_COLUMNS, Comparison, Improvement, Point, Score
from marl_robots.core.files import as_csv, write_atomically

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
    }
    for name, rows in comparison.tables().items():
        columns = COLUMNS[name]
        files[f"{name}.csv"] = as_csv([columns, *([row[c] for c in columns] for row in rows)])
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)
