"""The page of a comparison or a study, and its curves as files of their own."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairshift.report.charts import Chart, Point, Series
from fairshift.report.rendering import render
from fairshift.report.wording import number
from fairshift.storage import write_text


def study_page(summary: Mapping[str, Any]) -> str:
    charts = _charts(summary)
    return render(
        "study.html",
        title=summary["title"],
        summary=summary,
        charts=charts,
        finding=_finding(charts[0]) if charts else "",
    )


def write_curves(folder: Path, summary: Mapping[str, Any]) -> None:
    """Also removes the numbered curves that an earlier, larger study left."""
    charts = {folder / f"{at:02}.svg": chart for at, chart in enumerate(_charts(summary), 1)}
    for path, chart in charts.items():
        write_text(path, render("curve.svg", chart=replace(chart, width=560, height=380)))
    for path in folder.glob("*.svg"):
        if path.stem.isdigit() and path not in charts:
            path.unlink()


def _charts(summary: Mapping[str, Any]) -> list[Chart]:
    """A series keeps its colour and shape from one chart to the next."""
    styles: dict[str, int] = {}
    charts = []
    for curve in summary["curves"]:
        series = [
            Series(
                one["name"] + " (pooled rows)" * one["pooled_rows"],
                [_point(at) for at in one["points"] if None not in (at["x"], at["y"])],
                styles.setdefault(one["name"], len(styles)),
                dashed=one["pooled_rows"],
            )
            for one in curve["series"]
        ]
        chart = Chart(
            curve["title"] or f"{curve['y']} against {curve['x']}",
            curve["x"],
            curve["y"],
            series,
            labelled=True,
            hollow_means="near-constant model",
            width=400,
            height=300,
        )
        charts.append(chart)
    return charts


def _point(stored: Mapping[str, Any]) -> Point:
    spreads = stored["x_spread"] or 0, stored["y_spread"] or 0
    return Point(stored["x"], stored["y"], stored["label"], *spreads, stored["near_constant"])


def _finding(chart: Chart) -> str:
    """The two ends of the unfairness axis. A near-constant model is fair to no purpose."""
    useful = [(one, point) for one in chart.series for point in one.points if not point.hollow]
    opening = f"In the chart “{chart.title}”,"
    if not useful:
        return f"{opening} every model is near constant." if chart.points else ""
    useful.sort(key=lambda pair: pair[1].x)

    def describe(series: Series, point: Point) -> str:
        label = f" at {point.label}" if point.label not in ("", series.name) else ""
        x, y = _with_spread(point.x, point.x_spread), _with_spread(point.y, point.y_spread)
        return f"{series.name}{label} ({chart.x_label} {x}, {chart.y_label} {y})"

    if len(useful) == 1:
        text = f"{opening} the one result is {describe(*useful[0])}."
    else:
        text = (
            f"{opening} the fairest result is {describe(*useful[0])}. "
            f"The least fair is {describe(*useful[-1])}."
        )
        (_, first), (_, second) = useful[:2]
        if second.x - first.x < max(first.x_spread, second.x_spread):
            text += " The two fairest differ by less than their spread over seeds."
    return text + " Near-constant models are set aside." * chart.has_hollow


def _with_spread(value: float, spread: float) -> str:
    return f"{number(value)}\u00a0±\u00a0{number(spread)}" if spread else number(value)
