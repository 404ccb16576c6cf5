"""Each site against the budget's limit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from fairshift.errors import listing
from fairshift.metrics.values import Interval
from fairshift.report.charts import Axis
from fairshift.report.wording import GAPS, number, span
from fairshift.results.verdict import Cause, Gap, SiteVerdict, Verdict

MOST_LISTED = 30
_CAUSES: dict[Cause | None, str] = {
    "one_group": "has rows of one group only",
    "one_label": "has one value of the label only",
    "small_groups": "has fewer than two groups of --min-group people",
    "no_negatives": "has fewer than two groups with enough negative rows",
    "no_positives": "has fewer than two groups with enough positive rows",
    "fitting_rows": "has too few of the rows that rules are fitted on",
    "test_rows": "has too few test rows",
    "noise": "has too few rows for the noise",
    None: "has too little to compare",
}
"""What follows a site's name. Formats 1 and 2 stored no cause."""


class Shown(NamedTuple):
    """A gap in the budget's own terms, which for a ratio are the ratio's."""

    value: float | None
    interval: Interval | None

    def __str__(self) -> str:
        return (
            f"{number(self.value)} ({span(self.interval)})" if self.interval else number(self.value)
        )


@dataclass(frozen=True)
class Standings:
    verdict: Verdict

    @property
    def name(self) -> str:
        """Of the metric that the budget limits."""
        return GAPS[self.verdict.budget.figure].name

    @property
    def plain(self) -> str:
        """The same, for a sentence."""
        return GAPS[self.verdict.budget.figure].plain

    @property
    def listed(self) -> dict[str, SiteVerdict]:
        """Those that clearly miss the limit come first, and then the widest gaps."""
        ranked = sorted(
            self.verdict.sites.items(),
            key=lambda one: (not one[1].refuted, one[1].test.gap is None, -(one[1].test.gap or 0)),
        )
        return dict(ranked[:MOST_LISTED])

    @property
    def axis(self) -> Axis:
        return self.axis_for(site.test for site in self.listed.values())

    def axis_for(self, gaps: Iterable[Gap]) -> Axis:
        if self.verdict.criterion == "ratio":
            return Axis.covering([0, 1])
        reach = [value or 0 for one in gaps for value in (one.gap, *(one.interval or ()))]
        return Axis.covering([0, self.verdict.limit, *reach])

    def value(self, gap: float) -> float:
        return 1 - gap if self.verdict.criterion == "ratio" else gap

    def shown(self, gap: Gap) -> Shown:
        if gap.gap is None or not gap.interval:
            return Shown(None if gap.gap is None else self.value(gap.gap), None)
        low, high = sorted(map(self.value, gap.interval))
        return Shown(self.value(gap.gap), (low, high))

    def words(self, site: SiteVerdict) -> str:
        """A few, to follow the site's name."""
        if site.met is None:
            return f"not judged: it {_CAUSES[site.cause]}"
        if site.refuted or (site.own_rule and not site.met):
            return "missed"
        if site.test.near_constant or (site.selection and site.selection.near_constant):
            return "near constant"
        if site.test.gap is None:
            return "not checked by its test rows"
        return "within the limit" if site.test.met else "outside the limit, perhaps by chance"

    def without_rules(self) -> str:
        """The sites that trained and have no rule of their own, gathered by the cause."""
        by_lack: dict[str, list[str]] = {}
        for name in self.verdict.unjudged_sites:
            by_lack.setdefault(_CAUSES[self.verdict.sites[name].cause], []).append(name)
        return "; ".join(
            f"{listing(names)}, {'each of which' if names[1:] else 'which'} {lack}"
            for lack, names in by_lack.items()
        )
