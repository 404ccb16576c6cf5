"""Each site against the budget's limit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fairshift.criteria import Budget
from fairshift.metrics.figures import Figures
from fairshift.metrics.site_verdicts import site_headline
from fairshift.metrics.verdict import Verdict
from fairshift.report.axes import Axis
from fairshift.report.wording import GAPS, number, span

MOST_LISTED = 30


@dataclass(frozen=True)
class Standing:
    site: str
    figures: Figures
    verdict: Verdict

    @property
    def gap(self) -> float | None:
        return self.verdict["test"]["gap"]

    @property
    def is_over(self) -> bool:
        """On rows that fitted nothing, though perhaps by chance."""
        return self.gap is not None and not self.verdict["test"]["met"]

    @property
    def words(self) -> str:
        return site_headline(self.verdict)


@dataclass(frozen=True)
class Standings:
    budget: Budget
    sites: list[Standing]
    """Those that clearly miss the limit come first, and then the widest gaps."""

    @property
    def listed(self) -> list[Standing]:
        return self.sites[:MOST_LISTED]

    @property
    def axis(self) -> Axis:
        return self.axis_for(one.verdict["test"] for one in self.listed)

    def shown(self, gap: float) -> float:
        """In the budget's own terms."""
        return 1 - gap if self.budget.kind == "ratio" else gap

    def measured(self, judged: Mapping[str, Any]) -> Figures:
        """A judged gap as the templates take a figure, under the key `value`."""
        value = None if judged["gap"] is None else self.shown(judged["gap"])
        ends = sorted(map(self.shown, judged["interval"] or ()))
        return {"value": value, "intervals": {"value": ends} if ends else {}}

    def against(self, judged: Mapping[str, Any]) -> str:
        measured = self.measured(judged)
        text = f"the {GAPS[self.budget.figure].name.lower()} is {number(measured['value'])}"
        if measured["intervals"]:
            text += f" ({span(measured['intervals']['value'])})"
        return f"{text}, against a limit of {self.budget.limit:g}"

    def axis_for(self, judged: Iterable[Mapping[str, Any]]) -> Axis:
        tests = [one for one in judged if one["gap"] is not None]
        reach = [value for one in tests for value in (one["gap"], *(one["interval"] or ()))]
        ratio = self.budget.kind == "ratio"
        return Axis.covering([0, 1] if ratio else [0, self.budget.limit, *reach])


def standings(metrics: Mapping[str, Any]) -> Standings | None:
    if not (verdict := metrics.get("budget")):
        return None
    budget = Budget.parse(f"{verdict['criterion']}={verdict['limit']:.12f}")
    figures = metrics["sites"] | (metrics.get("validation_sites") or {})
    judged = verdict.get("sites") or {
        name: _from_figures(budget, own, name in metrics.get("held_out", ()))
        for name, own in figures.items()
        if metrics["kind"] == "run"
    }
    sites = [Standing(name, figures[name], own) for name, own in judged.items()]
    sites.sort(key=lambda one: (not one.verdict["refuted"], one.gap is None, -(one.gap or 0)))
    return Standings(budget, sites)


def _from_figures(budget: Budget, figures: Figures, held_out: bool) -> Verdict:
    """Format 1 judged no site by itself."""
    gap, interval = figures[budget.figure], figures["intervals"].get(budget.figure)
    can_judge = gap is not None and not figures["small_groups"]
    return {
        "own_rule": False,
        "held_out": held_out,
        "met": budget.allows(gap) if can_judge else None,
        "refuted": bool(can_judge and interval and interval[0] > budget.gap),
        "selection": None,
        "test": {"gap": gap, "interval": interval, "met": budget.allows(gap)},
    }
