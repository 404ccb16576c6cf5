"""Sites side by side: which are listed, and on what scales."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fairshift.criteria import GAP_KEYS
from fairshift.metrics.figures import Figures
from fairshift.report.axes import Axis
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.wording import FIGURES

COLUMNS = "accuracy", "balanced_accuracy", *GAP_KEYS.values()
MOST_LISTED = 30
FEWEST_PLOTTED, MOST_PLOTTED = 10, 1_000


@dataclass(frozen=True)
class Comparison:
    count: int
    tested: dict[str, Figures]
    validated: dict[str, Figures]
    """Sites that trained while others were held out, and so have validation rows only."""
    axes: dict[str, Axis]
    charts: list[Chart]

    @property
    def undefined(self) -> dict[str, list[str]]:
        """Each reason why a listed figure is undefined, with the sites where it holds."""
        sites: dict[str, list[str]] = {}
        for name, site in (self.tested | self.validated).items():
            for reason in dict.fromkeys(filter(None, map(site["undefined"].get, self.axes))):
                sites.setdefault(reason, []).append(name)
        return sites


def compare(metrics: Mapping[str, Any], gap: str) -> Comparison | None:
    tested, validated = metrics["sites"], metrics.get("validation_sites") or {}
    every = tested | validated
    if len(every) < 2:
        return None
    tested, validated = _listed(tested, gap), _listed(validated, gap)
    rows = [metrics["test"], *tested.values(), *validated.values()]
    plotted = ("accuracy", gap) if len(every) >= FEWEST_PLOTTED else ()
    charts = [_against_size(every, figure, metrics["test"][figure]) for figure in plotted]
    columns = COLUMNS if metrics.get("labelled", True) else (gap, "impact_ratio")
    axes = {figure: axis_for(rows, figure) for figure in columns}
    return Comparison(len(every), tested, validated, axes, [one for one in charts if one.points])


def axis_for(rows: Iterable[Figures], figure: str) -> Axis:
    """From 0, so that a small difference looks small."""
    ends = (row["intervals"].get(figure, [row[figure] or 0])[-1] for row in rows)
    return Axis.covering([0, *ends])


def _listed(sites: dict[str, Figures], gap: str) -> dict[str, Figures]:
    """Of many sites, those with the widest gaps; those large enough to judge come first."""
    if len(sites) <= MOST_LISTED:
        return sites
    ranked = sorted(sites, key=lambda at: (bool(sites[at]["small_groups"]), -(sites[at][gap] or 0)))
    return {name: sites[name] for name in ranked[:MOST_LISTED]}


def _against_size(sites: Mapping[str, Figures], figure: str, overall: float | None) -> Chart:
    largest = sorted(sites.items(), key=lambda site: -site[1]["rows"])[:MOST_PLOTTED]
    points = [
        Point(site["rows"], site[figure], name, hollow=bool(site["small_groups"]))
        for name, site in largest
        if site[figure] is not None
    ]
    which = "each site" if len(largest) == len(sites) else f"the {MOST_PLOTTED:,} largest sites"
    return Chart(
        f"{FIGURES[figure].name} at {which}",
        "Rows",
        FIGURES[figure].name,
        [Series("", points, joined=False)],
        guides=[] if overall is None else [Guide("all test rows", y=overall)],
        x_includes=[0],
        x_counts=True,
        hollow_means="a group is too small to judge",
        width=400,
    )
