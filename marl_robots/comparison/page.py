"""A comparison as one HTML page."""

import base64
from collections.abc import Iterable, Iterator, Sequence

from marl_robots.comparison.records import Record
from marl_robots.comparison.results import Comparison, Improvement, Panel, with_interval
from marl_robots.core.pages import document, tag, text

STYLE = """
img { width: 100%; max-width: 900px; display: block; margin: 1em auto }
h3 { margin: 1.2em 0 .3em } th { overflow-wrap: normal } td { font-variant-numeric: tabular-nums }
.clear { font-weight: 600; background: #e9f0e4 } .warning { color: #b3261e; font-weight: 600 }
summary { cursor: pointer; margin: .6em 0 } .pairs td { white-space: nowrap }
"""


def page(comparison: Comparison, figure: bytes, by_task: bytes | None) -> str:
    overall, *tasks = comparison.panels
    title = f"Comparison: {', '.join(panel.task for panel in tasks or [overall])}"
    scaled = (
        " Each task has the same weight, and its returns are scaled so that its lowest evaluation "
        "here is 0 and its highest 1."
    ) * (bool(tasks) and comparison.metric == "return")
    body = [
        text("h1", title),
        text("p", comparison.tally, class_="warning" * bool(comparison.left_out)),
        tag("ul", *(text("li", note) for note in comparison.notes)),
        _picture(figure, "Scores, probabilities of improvement and learning curves"),
        text("h2", "Final scores"),
        text(
            "p",
            "A run's score is its last evaluation, not its best. The interquartile mean (IQM) "
            "leaves out the lowest and the highest quarter of the runs. In brackets and bands are "
            f"95% intervals, from resampling the runs of each task.{scaled}",
            class_="faint",
        ),
        _scores(overall),
        *_improvements(overall, "h2"),
    ]
    if by_task is not None:
        body += [text("h2", "Task by task"), _picture(by_task, "The learning curves of each task")]
        for panel in tasks:
            pairs = list(_improvements(panel, "summary"))
            body += [text("h3", panel.task), _scores(panel), tag("details", *pairs) * bool(pairs)]
    if comparison.left_out:
        body += [text("h2", "Runs that were left out"), _runs(comparison.left_out)]
    every = tag("details", text("summary", "Every run"), _runs(comparison.runs))
    return document(title, STYLE, *body, every)


def _picture(svg: bytes, description: str) -> str:
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
    return tag("img", src=source, alt=description)


def _table(header: Sequence[str], rows: Iterable[Iterable[str]], style: str = "") -> str:
    """The cells of `rows` are HTML already."""
    lines = (tag("tr", *row) for row in ([text("th", name) for name in header], *rows))
    return tag("div", tag("table", *lines, class_=style), class_="scroll")


def _cells(*values: object) -> list[str]:
    return [text("td", "" if value is None else str(value)) for value in values]


def _scores(panel: Panel) -> str:
    rows = (_cells(s.method, panel.shown(*s[3:]), s.runs, s.left_out) for s in panel.scores)
    return _table(("Method", f"IQM of {panel.measure}", "Runs", "Left out"), rows)


def _improvements(panel: Panel, heading: str) -> Iterator[str]:
    methods = [score.method for score in panel.scores if score.runs]
    if len(methods) < 2:
        return
    pairs = {each[:2]: each for each in panel.improvements}
    yield text(heading, "Probability of improvement")
    yield text(
        "p",
        "That a run of the row's method beats one of the column's, by however little. It is shaded "
        "where the whole interval is above a half, with no allowance for the number of pairs.",
        class_="faint",
    )
    rows = ([text("th", a), *(_chance(pairs.get((a, b))) for b in methods)] for a in methods)
    yield _table(["", *methods], rows, "pairs")


def _chance(pair: Improvement | None) -> str:
    if pair is None:
        return text("td", "")
    return text("td", with_interval(*pair[2:]), class_="clear" * ((pair.low or 0) > 0.5))


def _runs(runs: Sequence[Record]) -> str:
    rows = (
        _cells(
            *(run.path, run.task, run.method, run.seed),
            f"{run.status}: {run.reason}" if run.score is None else f"{run.score:,.6g}",
        )
        for run in runs
    )
    return _table(("Run", "Task", "Method", "Seed", "Result"), rows)
