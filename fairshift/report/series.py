"""A chain of audits over time: its gaps against their limits."""

from typing import NamedTuple

from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.opening import Opening
from fairshift.report.wording import GAPS, capitalized, number, percent
from fairshift.results.drift import Checkup

MOST_LISTED = 24


class Timeline(NamedTuple):
    charts: list[Chart]
    table: list[list[str]]
    """The latest folders, under a row of headers."""


def timeline(opening: Opening) -> Timeline | None:
    results = opening.results
    if not (results.drift and (series := results.drift.series)):
        return None
    budgets = [one.parsed for one in results.drift.limits] + [
        one.budget for one in results.verdicts
    ]
    limits: dict[str, float | None] = {budget.figure: budget.limit for budget in budgets}
    limits = limits or dict.fromkeys(opening.gaps)
    charts = [_chart(series, figure, limit) for figure, limit in limits.items()]
    names = {figure: capitalized(GAPS[figure].plain) for figure in limits}
    names |= {"selection_rate": "Selected", "accuracy": "Accuracy"}
    shown = [figure for figure in names if any(figure in one.metrics for one in series)]
    rows = [
        [f"{at}. {_name(one)}", *(_cell(one, figure) for figure in shown), f"{one.rows:,}"]
        for at, one in enumerate(series, 1)
    ]
    headers = ["Folder", *(names[figure] for figure in shown), "Rows"]
    return Timeline([chart for chart in charts if chart.points], [headers, *rows[-MOST_LISTED:]])


def _name(checkup: Checkup) -> str:
    return checkup.name or "this audit"


def _cell(checkup: Checkup, figure: str) -> str:
    if not (found := checkup.metrics.get(figure)):
        return "not measured"
    return number(found.value) if figure in GAPS else percent(found.value)


def _chart(series: list[Checkup], figure: str, limit: float | None) -> Chart:
    points, bands = [], []
    for at, checkup in enumerate(series, 1):
        if found := checkup.metrics.get(figure):
            points.append(Point(at, found.value, _name(checkup)))
            ends = [Point(at, end) for end in found.interval or ()]
            bands.append(Series("", ends, marked=False))
    return Chart(
        f"{capitalized(GAPS[figure].plain)}, audit by audit",
        "Folders, in order",
        GAPS[figure].name,
        [*bands, Series("", points)],
        guides=[] if limit is None else [Guide("limit", y=limit)],
        x_includes=[0, len(series) + 1],
        y_includes=[0, 1] if figure == "impact_ratio" else [0],
        x_counts=True,
        width=400,
        height=260,
    )
