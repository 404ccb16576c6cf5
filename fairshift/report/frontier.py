"""What other limits would cost, with the same scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fairshift.criteria import Budget
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.commands import Command, Commands
from fairshift.report.standings import Standings
from fairshift.report.wording import FIGURES

USUAL_AIM = 0.8
_COSTS = {
    True: {"accuracy": "Accuracy", "balanced_accuracy": "Balanced"},
    False: {"changed": "Share of decisions changed"},
}
"""By whether there are labels."""


class Option(NamedTuple):
    name: str
    value: float
    """The gap or the ratio."""
    costs: list[float]
    budget: Budget | None = None
    chosen: bool = False


@dataclass(frozen=True)
class Frontier:
    options: list[Option]
    """From the tightest limit to none."""
    costs: list[str]
    """The names of each option's."""
    chart: Chart
    command: Command


def frontier(
    metrics: Mapping[str, Any], standings: Standings | None, commands: Commands
) -> Frontier | None:
    points = (metrics.get("rule") or {}).get("frontier") or []
    if not standings or (gap := metrics["budget"]["test"]["gap"]) is None:
        return None
    budget, test, others = standings.budget, metrics["test"], {}
    costs = _COSTS[metrics.get("labelled", True)]
    for point in points:
        if point["gap"] is not None:
            asked = _budget_for(point, budget, commands.settings.get("aim") or USUAL_AIM)
            figures = standings.shown(point["gap"]), [point[key] for key in costs]
            others[asked] = Option(str(asked or "no limit"), *figures, asked)
    if len(others) < 2:
        return None
    figures = standings.shown(gap), [(metrics["rule"] | test)[key] for key in costs]
    chosen = Option(str(budget), *figures, budget, chosen=True)
    options = sorted([*others.values(), chosen], key=lambda one: (not one.budget, one.budget))
    limits = [asked for asked in others if asked]
    tighter = [asked for asked in limits if 0 < asked.gap < budget.gap]
    # The other limits leave no room for sampling error, and the rows might not suffice for it.
    plain: dict[str, Any] = {"confidence": None} if metrics["rule"].get("confidence") else {}
    command = commands.adapt(budget=str(max(tighter, default=max(limits))), **plain)
    names, rows = list(costs.values()), "test" if metrics["kind"] == "run" else "rule's own"
    chart = _chart(list(others.values()), chosen, budget, names[0], rows)
    return Frontier(options, names, chart, command)


def _budget_for(point: Mapping[str, Any], budget: Budget, aim: float) -> Budget | None:
    """A point uses all of its limit, and a budget only the share that it aims at."""
    if point["limit"] is None:
        return None
    used = 1 - point["limit"] if budget.kind == "ratio" else point["limit"]
    return budget._replace(gap=round(used / aim, 3)) if used / aim < 0.999 else None


def _chart(others: list[Option], chosen: Option, budget: Budget, cost: str, rows: str) -> Chart:
    def point(option: Option, label: str) -> Point:
        return Point(option.value, option.costs[0], label)

    line = [point(one, "" if one.budget else one.name) for one in others]
    return Chart(
        f"{cost} against fairness, on the {rows} rows",
        FIGURES[budget.figure].name,
        cost,
        [Series("other limits", line), Series("this run", [point(chosen, "this run")], 1, False)],
        guides=[Guide("limit", x=budget.limit)],
        x_includes=[1 if budget.kind == "ratio" else 0],
        labelled=True,
        width=400,
        height=280,
    )
