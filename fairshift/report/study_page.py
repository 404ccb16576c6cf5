"""The page of a comparison or a study, and its curves as files of their own."""

from dataclasses import replace
from pathlib import Path

from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.commands import repeat_study
from fairshift.report.comparison import comparison_box, described, terms_of
from fairshift.report.rendering import render
from fairshift.report.verdict import Box
from fairshift.report.wording import number, quoted
from fairshift.results.summary import CurveSeries, StudyRoles, Summary
from fairshift.storage import write_text

CURVES = "curves"


def study_page(folder: Path, summary: Summary) -> str:
    charts, given = _charts(summary), summary.definition.get("settings")
    settings = given if isinstance(given, dict) else {}
    # Format 1 kept only the roles that the user gave, and not those of a preset.
    roles = summary.roles or [StudyRoles.model_validate(settings)]
    attributes = [_as_tuple(one.sensitive or ()) for one in roles]
    return render(
        "study.html",
        title=summary.title,
        summary=summary,
        outcomes=list(dict.fromkeys(filter(None, (one.label for one in roles)))),
        attributes=list(dict.fromkeys(filter(None, attributes))),
        terms=terms_of(summary),
        charts=charts,
        legend=_legend(charts),
        box=_extremes(charts[0]) if charts and not summary.contenders else comparison_box(summary),
        methods=described(summary),
        command=repeat_study(folder.resolve(), settings.get("data")),
    )


def write_curves(folder: Path, summary: Summary) -> None:
    """Also removes the numbered curves that an earlier, larger study left."""
    charts = {f"{CURVES}/{at:02}.svg": chart for at, chart in enumerate(_charts(summary), 1)}
    for name, chart in charts.items():
        write_text(folder / name, render("curve.svg", chart=replace(chart, width=560, height=380)))
    for name in curves_in(folder) - charts.keys():
        (folder / name).unlink()


def curves_in(folder: Path) -> set[str]:
    found = (folder / CURVES).glob("*.svg")
    return {f"{CURVES}/{path.name}" for path in found if path.stem.isdigit()}


def _as_tuple(names: str | list[str] | tuple[()]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _legend(charts: list[Chart]) -> str:
    """Of what is drawn, and no more."""
    series = [one for chart in charts for one in chart.series]
    text = "Further left is fairer."
    if any(point.x_spread or point.y_spread for one in series for point in one.points):
        text += " Whiskers show how much repeated runs vary: one standard deviation over seeds."
    if any(one.dashed for one in series):
        text += " A dashed line is a method that pools the sites' rows."
    return text


def _charts(summary: Summary) -> list[Chart]:
    """A series keeps its colour and shape from one chart to the next."""
    styles: dict[str, int] = {}
    charts = []
    for curve in summary.curves:
        series = [_series(one, styles.setdefault(one.name, len(styles))) for one in curve.series]
        chart = Chart(
            curve.title or f"{curve.y} against {curve.x}",
            curve.x,
            curve.y,
            series,
            guides=[] if curve.limit is None else [Guide("limit", x=curve.limit)],
            labelled=True,
            hollow_means="near-constant model",
            width=400,
            height=300,
        )
        charts.append(chart)
    return charts


def _series(stored: CurveSeries, style: int) -> Series:
    points = [
        Point(at.x, at.y, at.label, at.x_spread or 0, at.y_spread or 0, at.near_constant)
        for at in stored.points
        if at.x is not None and at.y is not None
    ]
    joined, pooled = sum(not point.hollow for point in points) > 1, stored.pooled_rows
    name = f"{stored.name} (pooled rows)" if pooled else stored.name
    return Series(name, points, style, joined=joined, dashed=pooled and joined)


def _extremes(chart: Chart) -> Box | None:
    """The two ends of the unfairness axis. A near-constant model is fair to no purpose."""
    useful = [(one, point) for one in chart.series for point in one.points if not point.hollow]
    text, flat = f"From the chart {quoted(chart.title)}.", "decides almost the same for everyone"
    if not useful:
        return Box("No model is of use", f"{text} Each {flat}.") if chart.points else None
    useful.sort(key=lambda pair: pair[1].x)
    rows = [
        [
            f"{one.name} at {at.label}" if at.label not in ("", one.name) else one.name,
            _with_spread(at.x, at.x_spread),
            _with_spread(at.y, at.y_spread),
        ]
        for one, at in (useful[0], *useful[1:][-1:])
    ]
    if useful[1:]:
        (_, first), (_, second) = useful[:2]
        text += f" The least fair is {rows[-1][0]}."
        if second.x - first.x < max(first.x_spread, second.x_spread):
            text += " The two fairest differ by less than repeated runs do."
    if chart.has_hollow:
        text += f" A model that {flat} is set aside."
    heading = f"The {'fairest' if useful[1:] else 'one'} result is {rows[0][0]}"
    return Box(heading, text, warns=False, table=[["", chart.x_label, chart.y_label], *rows])


def _with_spread(value: float, spread: float) -> str:
    return f"{number(value)}\u00a0±\u00a0{number(spread)}" if spread else number(value)
