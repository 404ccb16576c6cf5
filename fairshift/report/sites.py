"""Sites side by side: which are listed, and on what scales."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from fairshift.metrics.values import Estimates, Metrics
from fairshift.report.charts import Axis, Chart, Guide, Point, Series
from fairshift.report.gaps import thin_groups
from fairshift.report.opening import Opening
from fairshift.report.wording import METRICS

MOST_LISTED = 30
FEWEST_PLOTTED, MOST_PLOTTED = 10, 1_000


@dataclass(frozen=True)
class SitesReport:
    count: int
    tested: dict[str, Metrics]
    validated: dict[str, Metrics]
    """Sites that trained while others were held out, and so have validation rows only."""
    axes: dict[str, Axis]
    charts: list[Chart]
    undefined: dict[str, list[str]]
    """Each reason why a listed metric is undefined, with the sites where it holds."""


def compare(opening: Opening) -> SitesReport | None:
    results, every, gap = opening.results, opening.sites, opening.gap
    if len(every) < 2:
        return None
    tested, validated = (
        _listed({name: every[name] for name in names}, gap)
        for names in (results.sites, results.validation_sites)
    )
    rows = [opening.test, *tested.values(), *validated.values()]
    plotted = ("accuracy", gap) if len(every) >= FEWEST_PLOTTED else ()
    charts = [_against_size(every, metric, gap, opening.test[metric]) for metric in plotted]
    columns = ["accuracy", "balanced_accuracy", *opening.listed_gaps]
    if not results.labelled:
        columns = [gap, "impact_ratio"]
    axes = {metric: axis_for(rows, metric) for metric in columns}
    undefined: dict[str, list[str]] = {}
    for name, site in (tested | validated).items():
        for reason in dict.fromkeys(filter(None, map(site.undefined.get, columns))):
            undefined.setdefault(opening.say(reason), []).append(name)
    drawn = [chart for chart in charts if chart.points]
    return SitesReport(len(every), tested, validated, axes, drawn, undefined)


def axis_for(rows: Iterable[Estimates], metric: str) -> Axis:
    """From 0, so that a small difference looks small."""
    ends = (row.intervals.get(metric, [row[metric] or 0])[-1] for row in rows)
    return Axis.covering([0, *ends])


def _listed(sites: dict[str, Metrics], gap: str) -> dict[str, Metrics]:
    """Of many sites, those with the widest gaps; those large enough to judge come first."""
    if len(sites) <= MOST_LISTED:
        return sites
    ranked = sorted(
        sites, key=lambda at: (bool(thin_groups(sites[at], gap)), -(sites[at][gap] or 0))
    )
    return {name: sites[name] for name in ranked[:MOST_LISTED]}


def _against_size(
    sites: Mapping[str, Metrics], metric: str, gap: str, overall: float | None
) -> Chart:
    largest = sorted(sites.items(), key=lambda site: -site[1].rows)[:MOST_PLOTTED]
    points = [
        Point(site.rows, value, name, hollow=bool(thin_groups(site, gap)))
        for name, site in largest
        if (value := site[metric]) is not None
    ]
    which = "each site" if len(largest) == len(sites) else f"the {MOST_PLOTTED:,} largest sites"
    return Chart(
        f"{METRICS[metric].name} at {which}",
        "Rows",
        METRICS[metric].name,
        [Series("", points, joined=False)],
        guides=[] if overall is None else [Guide("all test rows", y=overall)],
        x_includes=[0],
        x_counts=True,
        hollow_means="a group is too small to judge",
        width=400,
    )
