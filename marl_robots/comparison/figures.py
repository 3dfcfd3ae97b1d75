"""The figure for a paper, and the curves of each task."""

import io
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from marl_robots.comparison.panels import AXES
from marl_robots.comparison.results import Comparison, Panel

# Okabe and Ito's, which readers with any colour vision can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
MARKERS = "os^Dv<>P"
WIDTH, CURVES_HEIGHT, ROW_HEIGHT = 7.0, 2.3, 0.14
"""In inches. The width is that of two columns."""
LABEL_LETTERS, SHORT_NAME = 34, 16
ROUND_STEPS = (1, 2, 2.5, 5, 10)
STYLE: dict[Any, Any] = {
    **{name: value for name, value in rcParamsDefault.items() if name != "backend"},
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "marl-robots",
}
LABELS = {"env_steps": "environment steps", "seconds": "wall-clock time (s)"}

Styles = Mapping[str, Mapping[str, Any]]


def paper_figure(comparison: Comparison) -> dict[str, bytes]:
    """By format."""
    panel, styles = comparison.overall, _styles(comparison)
    ranked = [score for score in panel.scores if score.runs]
    labels = [_wrapped(score.method) for score in ranked]
    upper = 0.7 + len(ranked) * ROW_HEIGHT * (1.5 + max(label.count("\n") for label in labels))
    with _figure(upper + CURVES_HEIGHT) as figure:
        halves = figure.add_gridspec(2, height_ratios=(upper, CURVES_HEIGHT))
        top, bottom = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        scores, chances = top.subplots(1, 2, sharey=True)
        best = ranked[0].method
        for row, score in enumerate(ranked):
            _interval(scores, row, *score[3:], styles[score.method])
            if pair := panel.improvement(best, score.method):
                _interval(chances, row, *pair[2:], styles[score.method])
        scores.set_yticks(range(len(ranked)), labels)
        scores.set(title=f"(a) Final score, {_short(panel.task)}", ylim=(len(ranked) - 0.5, -0.5))
        scores.set_xlabel(f"IQM of {panel.measure}")
        scores.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
        chances.axvline(0.5, color="grey", linewidth=0.7, linestyle=":")
        chances.set(title="(b) Probability of improvement", xlim=(-0.04, 1.04))
        chances.set_xlabel(f"P({best if len(best) <= SHORT_NAME else 'first row'} > this row)")
        chances.tick_params(left=False)
        chances.set_visible(len(ranked) > 1)
        pair_of_axes = bottom.subplots(1, 2, sharey=True)
        _curves(pair_of_axes, panel, styles)
        titles = zip(
            pair_of_axes, "cd" if len(ranked) > 1 else "bc", ("steps", "time"), strict=True
        )
        for axes, letter, name in titles:
            axes.set_title(f"({letter}) {comparison.curves_from.capitalize()}, against {name}")
        # Each method's marker and line beside its name, so that the rows are the legend too.
        for row, score in enumerate(ranked):
            key = Line2D(
                (-0.17, -0.1, -0.03),
                (row, row, row),
                transform=scores.get_yaxis_transform(),
                markevery=[1],
                clip_on=False,
                **styles[score.method],
            )
            scores.add_artist(key)
        scores.tick_params(axis="y", left=False, pad=36)
        return _saved(figure, ("pdf", "svg"))


def task_figure(comparison: Comparison) -> bytes:
    """An SVG with a row of curves for each task."""
    panels, styles = comparison.panels[1:], _styles(comparison)
    columns = 2 if max(map(len, styles)) > SHORT_NAME else 5
    labels = [_wrapped(method) for method in styles]
    lines = 1 + max(label.count("\n") for label in labels)
    legend = 0.3 + -(-len(styles) // columns) * (lines + 0.4) * ROW_HEIGHT
    height = legend + len(panels) * CURVES_HEIGHT
    with _figure(height, layout=None) as figure:
        # Laid out by hand, as measuring the text of many axes takes seconds.
        margins = {"left": 0.11, "right": 0.98, "wspace": 0.08, "hspace": 0.45}
        margins |= {"top": 1 - (legend + 0.1) / height, "bottom": 0.45 / height}
        rows = figure.subplots(len(panels), 2, sharey="row", squeeze=False, gridspec_kw=margins)
        for row, panel in zip(rows, panels, strict=True):
            _curves(row, panel, styles)
            row[0].set_title(_short(panel.task), y=1)
        handles = [Line2D([], [], **style) for style in styles.values()]
        figure.legend(handles, labels, loc="upper center", ncols=columns, handlelength=3)
        return _saved(figure, ("svg",))["svg"]


@contextmanager
def _figure(height: float, layout: Any = "constrained") -> Iterator[Figure]:
    with rc_context(STYLE):
        yield Figure(figsize=(WIDTH, height), layout=layout)


def _saved(figure: Figure, formats: Sequence[str]) -> dict[str, bytes]:
    saved = {}
    for kind in formats:
        file = io.BytesIO()
        undated = {"CreationDate" if kind == "pdf" else "Date": None}
        figure.savefig(file, format=kind, metadata=undated)
        figure.set_layout_engine("none")
        saved[kind] = file.getvalue()
    return saved


def _styles(comparison: Comparison) -> Styles:
    """Dashes and markers too, for print in grey. The counts share no factor, so none repeats."""
    methods = sorted({each.method for p in comparison.panels for each in p.scores if each.runs})
    return {
        method: {
            "color": COLOURS[number % len(COLOURS)],
            "linestyle": DASHES[number % len(DASHES)],
            "marker": MARKERS[number % len(MARKERS)],
            "markersize": 3.5,
            "linewidth": 1.2,
        }
        for number, method in enumerate(methods)
    }


def _wrapped(method: str) -> str:
    return textwrap.fill(method, LABEL_LETTERS, max_lines=4, placeholder="...")


def _short(task: str) -> str:
    return task if len(task) <= LABEL_LETTERS else f"{task[: LABEL_LETTERS - 3]}..."


def _interval(
    axes: Axes,
    row: int,
    value: float | None,
    low: float | None,
    high: float | None,
    style: Mapping[str, Any],
) -> None:
    if low is not None and high is not None:
        band = {"color": style["color"], "alpha": 0.35, "solid_capstyle": "butt"}
        axes.plot((low, high), (row, row), linewidth=7, **band)
    axes.plot(value, row, **style)  # type: ignore[arg-type]


def _curves(pair_of_axes: Sequence[Axes], panel: Panel, styles: Styles) -> None:
    for axes, against in zip(pair_of_axes, AXES, strict=True):
        for method, style in styles.items():
            if points := [each[2:] for each in panel.curves if each[:2] == (method, against)]:
                at, values, lows, highs = zip(*points, strict=True)
                axes.plot(at, values, markevery=[-1], **style)
                if lows[0] is not None:
                    axes.fill_between(at, lows, highs, color=style["color"], alpha=0.18, lw=0)
        axes.set(xlabel=LABELS[against], xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
    pair_of_axes[0].xaxis.set_major_formatter(EngFormatter(sep=""))
    pair_of_axes[0].set_ylabel(f"IQM of {panel.measure}")
