"""What other limits would cost, with the same scores."""

from dataclasses import dataclass
from typing import NamedTuple

from fairshift.criteria import Budget
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.commands import Command, Commands
from fairshift.report.standings import Standings
from fairshift.report.wording import METRICS
from fairshift.results.results import Results
from fairshift.results.rules import FrontierPoint

USUAL_AIM = 0.8


class Option(NamedTuple):
    name: str
    value: float
    """The gap or the ratio."""
    costs: list[float | None]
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


def frontier(results: Results, commands: Commands) -> Frontier | None:
    verdict, rule, test = results.budget, results.rule, results.test
    if not (verdict and rule) or verdict.test.gap is None:
        return None
    budget, value, others = verdict.budget, Standings(verdict).value, {}
    aim = commands.settings.get("aim")
    for point in rule.frontier:
        if point.gap is not None:
            asked = _budget_for(point, budget, aim if isinstance(aim, int | float) else USUAL_AIM)
            costs = (
                [point.accuracy, point.balanced_accuracy] if results.labelled else [point.changed]
            )
            others[asked] = Option(str(asked or "no limit"), value(point.gap), costs, asked)
    if len(others) < 2:
        return None
    names, costs = ["Accuracy", "Balanced"], [test.accuracy, test.balanced_accuracy]
    if not results.labelled:
        names, costs = ["Share of decisions changed"], [rule.changed]
    chosen = Option(str(budget), value(verdict.test.gap), costs, budget, chosen=True)
    options = sorted([*others.values(), chosen], key=lambda one: (not one.budget, one.budget))
    limits = [asked for asked in others if asked]
    tighter = [asked for asked in limits if 0 < asked.gap < budget.gap]
    # The other limits leave no room for sampling error, and the rows might not suffice for it.
    plain = {"confidence": None} if rule.confidence else {}
    command = commands.adapt(budget=str(max(tighter, default=max(limits))), **plain)
    rows = "test" if results.kind == "run" else "rule's own"
    chart = _chart(list(others.values()), chosen, budget, names[0], rows)
    return Frontier(options, names, chart, command)


def _budget_for(point: FrontierPoint, budget: Budget, aim: float) -> Budget | None:
    """A point uses all of its limit, and a budget only the share that it aims at."""
    if point.limit is None:
        return None
    used = 1 - point.limit if budget.kind == "ratio" else point.limit
    return budget._replace(gap=round(used / aim, 3)) if used / aim < 0.999 else None


def _chart(others: list[Option], chosen: Option, budget: Budget, cost: str, rows: str) -> Chart:
    def point(option: Option, label: str) -> Point:
        return Point(option.value, option.costs[0] or 0, label)

    line = [point(one, "" if one.budget else one.name) for one in others]
    return Chart(
        f"{cost} against fairness, on the {rows} rows",
        METRICS[budget.figure].name,
        cost,
        [Series("other limits", line), Series("this run", [point(chosen, "this run")], 1, False)],
        guides=[Guide("limit", x=budget.limit)],
        x_includes=[1 if budget.kind == "ratio" else 0],
        labelled=True,
        width=400,
        height=280,
    )
