"""A report as one HTML page, which needs no script and no other file."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from marl_robots.envs.drawing import agent_colour
from marl_robots.perturbations.catalogue import FAR
from marl_robots.stress.findings import Findings, Measure, Report, Sweep

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 340, 170, 46, 18, 8, 24
STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2330; max-width: 1100px; margin: 2em auto;
       padding: 0 1em; background: white }
h1, h3, code, th { overflow-wrap: anywhere } h2 { margin-top: 1.6em } h3 { margin: 0 }
.cards { display: grid; gap: 1em; grid-template-columns: repeat(auto-fit, minmax(290px, 1fr)) }
.card { border-left: 6px solid; background: #f4f6f9; padding: .8em 1em } .card p { margin: .4em 0 }
.curves { grid-template-columns: repeat(auto-fill, minmax(290px, 1fr)) }
.scroll { overflow-x: auto } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .25em .7em; border-bottom: 1px solid #dde1e8 }
.broken { color: #b3261e; font-weight: 600 } .faint { color: #5d6678 }
code { display: block; background: #e8ebf0; padding: .6em; font-size: 12px; user-select: all }
figure { margin: 0 } svg { width: 100% } svg text { font-size: 10px; fill: #5d6678 }
"""


def _colour(number: int) -> str:
    return "#" + "".join(
        f"{round(255 * part):02x}"
        for part in agent_colour((number + 1) % 2 if number < 2 else number)
    )


def _tag(name: str, *inside: str, **attributes: object) -> str:
    """`inside` is HTML already."""
    pairs = (
        f' {key.strip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items()
    )
    return f"<{name}{''.join(pairs)}>{''.join(inside)}</{name}>"


def _text(name: str, text: str, **attributes: object) -> str:
    return _tag(name, escape(text), **attributes)


def _cards(report: Report, contents: Iterable[Iterable[str]]) -> str:
    cards = (
        _tag(
            "div",
            _text("h3", team.team),
            *own,
            class_="card",
            style=f"border-color: {_colour(number)}",
        )
        for number, (team, own) in enumerate(zip(report.teams, contents, strict=True))
    )
    return _tag("div", *cards, class_="cards")


def _scored(report: Report, measure: Measure) -> str:
    low, high = map(report.shown, measure.interval)
    blown = f"; the simulation blew up {measure.diverged} times" if measure.diverged else ""
    return f"{report.shown(measure.score)} ({low} to {high}{blown})"


def _breaking_cells(sweep: Sweep) -> str:
    if sweep.breaking_point is None:
        return _text("td", "none of the levels tried", class_="faint") + _text("td", "")
    style = "broken" * (sweep.margin is not None and sweep.margin < 1)
    texts = (sweep.amount(sweep.breaking_point), f"{sweep.margin:.1f}" if sweep.margin else "")
    return "".join(_text("td", text, class_=style) for text in texts)


def _ranking(report: Report, rows: Sequence[Sequence[Sweep]]) -> str:
    names = ["Perturbation", "Bounds"]
    names += [name for team in report.teams for name in (f"{team.team} breaks at", "Margin")]
    lines = [_tag("tr", *(_text("th", name) for name in names))]
    for row in rows:
        ends = [x for x in report.bounds.get(row[0].name, ()) if x != row[0].nominal]
        bounds = "to " * (len(ends) == 1) + " to ".join(map(row[0].amount, ends))
        cells = (_text("td", row[0].label), _text("td", bounds), *map(_breaking_cells, row))
        lines.append(_tag("tr", *cells))
    return _tag("div", _tag("table", *lines), class_="scroll")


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
            yield _tag("rect", fill="#e9f0e4", **band)
        level = point.level
        label = level if isinstance(level, str) else "any" if level == FAR else f"{level:.2g}"
        weight = "bold" if level == row[0].nominal else "normal"
        yield _text("text", label, x=x, y=HEIGHT - 8, text_anchor="middle", font_weight=weight)
    for score in (least, (least + most) / 2, most):
        yield _tag("line", x1=LEFT, x2=WIDTH - RIGHT, y1=y(score), y2=y(score), stroke="#d5d9e0")
        yield _text("text", report.shown(score), x=LEFT - 4, y=y(score) + 3, text_anchor="end")
    for number, (team, sweep) in enumerate(zip(report.teams, row, strict=True)):
        colour, pairs = _colour(number), list(zip(xs, sweep.points, strict=True))
        limit = y(report.floor + report.threshold * (team.nominal.score - report.floor))
        yield _tag(
            "line", x1=LEFT, x2=WIDTH - RIGHT, y1=limit, y2=limit, stroke=colour, stroke_dasharray=3
        )
        path = " ".join(f"{x},{y(point.score)}" for x, point in pairs)
        yield _tag("polyline", points=path, fill="none", stroke=colour, stroke_width=1.6)
        for x, point in pairs:
            low, high = map(y, point.interval)
            yield _tag("line", x1=x, x2=x, y1=low, y2=high, stroke=colour, opacity=0.5)
            hint = _text("title", f"{sweep.amount(point.level)}: {_scored(report, point)}")
            fill = colour if point.trained else "white"
            yield _tag("circle", hint, cx=x, cy=y(point.score), r=3.2, stroke=colour, fill=fill)


def _worst(report: Report, team: Findings) -> Iterator[str]:
    if (both := team.at_once) is None:
        yield _text("p", "None of the perturbations tried is one that is combined.")
        return
    yield _text("p", f"All drawn at random: {_scored(report, both.drawn)}.")
    yield _text("p", f"The worst found, on fresh episodes: {_scored(report, both.worst)}.")
    earned = f"{both.replay_return:,.2f}"
    yield _text("p", f"This replays the worst of a few episodes there, which returns {earned}:")
    yield _text("code", both.replay)


def page(report: Report) -> str:
    by_name = [{sweep.name: sweep for sweep in team.sweeps} for team in report.teams]
    rows = [[own[name] for own in by_name] for name in by_name[0]]
    ends = [
        end for row in rows for sweep in row for point in sweep.points for end in point.interval
    ]
    span = (min(ends), max(*ends, min(ends) + 1e-9)) if report.measure == "return" else (0.0, 1.0)
    figures = (
        _tag(
            "figure",
            _text("figcaption", row[0].label + f" ({row[0].unit})" * bool(row[0].unit)),
            _tag("svg", *_curve(report, row, span), viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img"),
        )
        for row in rows
    )
    title = f"Stress test: {report.task}"
    floor = f" above that of random play, {report.shown(report.floor)}" * (
        report.measure == "return"
    )
    body = (
        _text("h1", title),
        _cards(
            report, ([_text("p", line) for line in report.verdict(team)] for team in report.teams)
        ),
        _text(
            "p",
            f"A team has broken when it keeps less than {report.threshold:.0%} of its "
            f"{report.measure}{floor}. A margin is how far from nominal it breaks, as a multiple "
            "of how far the bound lies. This is evidence from simulation, not from hardware.",
            class_="faint",
        ),
        _text("h2", "What fails first"),
        _ranking(report, rows),
        _text("h2", "One perturbation at a time"),
        _text(
            "p",
            f"The {report.measure} over the same {report.episodes} starts at each level, with 95% "
            "intervals. Shaded levels are within the bounds, and filled dots were seen in "
            "training. Below the dashed line, a team has broken.",
            class_="faint",
        ),
        _tag("div", *figures, class_="cards curves"),
        _text("h2", "All at once, within the bounds"),
        _cards(report, (_worst(report, team) for team in report.teams)),
    )
    head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    head += _text("title", title) + _tag("style", STYLE)
    return (
        "<!doctype html>\n"
        + _tag("html", _tag("head", head), _tag("body", *body), lang="en")
        + "\n"
    )
