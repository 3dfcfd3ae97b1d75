"""A report as one HTML page, which needs no script and no other file."""

from collections.abc import Iterable, Iterator, Sequence

from marl_robots.core.pages import document, tag, text
from marl_robots.envs.drawing import agent_colour
from marl_robots.perturbations.catalogue import FAR
from marl_robots.stress.findings import Findings, Measure, Report, Sweep

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 340, 170, 46, 18, 8, 24
STYLE = """
.cards { display: grid; gap: 1em; grid-template-columns: repeat(auto-fit, minmax(290px, 1fr)) }
.card { border-left: 6px solid; background: #f4f6f9; padding: .8em 1em } .card p { margin: .4em 0 }
.curves { grid-template-columns: repeat(auto-fill, minmax(290px, 1fr)) }
.broken { color: #b3261e; font-weight: 600 }
code { display: block; background: #e8ebf0; padding: .6em; font-size: 12px; user-select: all }
svg { width: 100% } svg text { font-size: 10px; fill: #5d6678 }
"""


def _colour(number: int) -> str:
    return "#" + "".join(
        f"{round(255 * part):02x}"
        for part in agent_colour((number + 1) % 2 if number < 2 else number)
    )


def _cards(report: Report, contents: Iterable[Iterable[str]]) -> str:
    cards = (
        tag(
            "div",
            text("h3", team.team),
            *own,
            class_="card",
            style=f"border-color: {_colour(number)}",
        )
        for number, (team, own) in enumerate(zip(report.teams, contents, strict=True))
    )
    return tag("div", *cards, class_="cards")


def _scored(report: Report, measure: Measure) -> str:
    low, high = map(report.shown, measure.interval)
    blown = f"; the simulation blew up {measure.diverged} times" if measure.diverged else ""
    return f"{report.shown(measure.score)} ({low} to {high}{blown})"


def _breaking_cells(sweep: Sweep) -> str:
    if sweep.breaking_point is None:
        return text("td", "none of the levels tried", class_="faint") + text("td", "")
    style = "broken" * (sweep.margin is not None and sweep.margin < 1)
    texts = (sweep.amount(sweep.breaking_point), f"{sweep.margin:.1f}" if sweep.margin else "")
    return "".join(text("td", each, class_=style) for each in texts)


def _ranking(report: Report, rows: Sequence[Sequence[Sweep]]) -> str:
    names = ["Perturbation", "Bounds"]
    names += [name for team in report.teams for name in (f"{team.team} breaks at", "Margin")]
    lines = [tag("tr", *(text("th", name) for name in names))]
    for row in rows:
        ends = [x for x in report.bounds.get(row[0].name, ()) if x != row[0].nominal]
        bounds = "to " * (len(ends) == 1) + " to ".join(map(row[0].amount, ends))
        cells = (text("td", row[0].label), text("td", bounds), *map(_breaking_cells, row))
        lines.append(tag("tr", *cells))
    return tag("div", tag("table", *lines), class_="scroll")


def _curve(report: Report, row: Sequence[Sweep], span: tuple[float, float]) -> Iterator[str]:
    """The levels are evenly spaced, whatever their values."""
    points, (least, most) = row[0].points, span
    pitch = (WIDTH - LEFT - RIGHT) / len(points)
    xs = [round(LEFT + pitch * (i + 0.5), 1) for i in range(len(points))]

    def y(score: float) -> float:
        return round(
            HEIGHT - BOTTOM - (score - least) / (most - least) * (HEIGHT - TOP - BOTTOM), 1
        )

    for x, point in zip(xs, points, strict=True):
        if point.within_bounds:
            band = {
                "x": x - pitch / 2,
                "y": TOP,
                "width": pitch + 0.2,
                "height": HEIGHT - TOP - BOTTOM,
            }
            yield tag("rect", fill="#e9f0e4", **band)
        level = point.level
        label = level if isinstance(level, str) else "any" if level == FAR else f"{level:.2g}"
        weight = "bold" if level == row[0].nominal else "normal"
        yield text("text", label, x=x, y=HEIGHT - 8, text_anchor="middle", font_weight=weight)
    for score in (least, (least + most) / 2, most):
        yield tag("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y(score), y2=y(score), stroke="#d5d9e0")
        yield text("text", report.shown(score), x=LEFT - 4, y=y(score) + 3, text_anchor="end")
    for number, (team, sweep) in enumerate(zip(report.teams, row, strict=True)):
        colour, pairs = _colour(number), list(zip(xs, sweep.points, strict=True))
        limit = y(report.floor + report.threshold * (team.nominal.score - report.floor))
        yield tag(
            "line", x1=LEFT, x2=WIDTH - RIGHT, y1=limit, y2=limit, stroke=colour, stroke_dasharray=3
        )
        path = " ".join(f"{x},{y(point.score)}" for x, point in pairs)
        yield tag("polyline", points=path, fill="none", stroke=colour, stroke_width=1.6)
        for x, point in pairs:
            low, high = map(y, point.interval)
            yield tag("line", x1=x, x2=x, y1=low, y2=high, stroke=colour, opacity=0.5)
            hint = text("title", f"{sweep.amount(point.level)}: {_scored(report, point)}")
            fill = colour if point.trained else "white"
            yield tag("circle", hint, cx=x, cy=y(point.score), r=3.2, stroke=colour, fill=fill)


def _worst(report: Report, team: Findings) -> Iterator[str]:
    if (both := team.at_once) is None:
        yield text("p", "None of the perturbations tried is one that is combined.")
        return
    yield text("p", f"All drawn at random: {_scored(report, both.drawn)}.")
    yield text("p", f"The worst found, on fresh episodes: {_scored(report, both.worst)}.")
    earned = f"{both.replay_return:,.2f}"
    yield text("p", f"This replays the worst of a few episodes there, which returns {earned}:")
    yield text("code", both.replay)


def page(report: Report) -> str:
    by_name = [{sweep.name: sweep for sweep in team.sweeps} for team in report.teams]
    rows = [[own[name] for own in by_name] for name in by_name[0]]
    ends = [
        end for row in rows for sweep in row for point in sweep.points for end in point.interval
    ]
    span = (min(ends), max(*ends, min(ends) + 1e-9)) if report.measure == "return" else (0.0, 1.0)
    figures = (
        tag(
            "figure",
            text("figcaption", row[0].label + f" ({row[0].unit})" * bool(row[0].unit)),
            tag("svg", *_curve(report, row, span), viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img"),
        )
        for row in rows
    )
    title = f"Stress test: {report.task}"
    floor = f" above that of random play, {report.shown(report.floor)}" * (
        report.measure == "return"
    )
    body = (
        text("h1", title),
        _cards(
            report, ([text("p", line) for line in report.verdict(team)] for team in report.teams)
        ),
        text(
            "p",
            f"A team has broken when it keeps less than {report.threshold:.0%} of its "
            f"{report.measure}{floor}. A margin is how far from nominal it breaks, as a multiple "
            "of how far the bound lies. This is evidence from simulation, not from hardware.",
            class_="faint",
        ),
        text("h2", "What fails first"),
        _ranking(report, rows),
        text("h2", "One perturbation at a time"),
        text(
            "p",
            f"The {report.measure} over the same {report.episodes} starts at each level, with 95% "
            "intervals. Shaded levels are within the bounds, and filled dots were seen in "
            "training. Below the dashed line, a team has broken.",
            class_="faint",
        ),
        tag("div", *figures, class_="cards curves"),
        text("h2", "All at once, within the bounds"),
        _cards(report, (_worst(report, team) for team in report.teams)),
    )
    return document(title, STYLE, *body)
