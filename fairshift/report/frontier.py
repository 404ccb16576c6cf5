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


class Option(NamedTuple):
    name: str
    value: float
    """The gap or the ratio, on the test rows."""
    accuracy: float
    balanced_accuracy: float | None
    budget: Budget | None = None
    chosen: bool = False


@dataclass(frozen=True)
class Frontier:
    options: list[Option]
    """From the tightest limit to none."""
    chart: Chart
    command: Command


def frontier(
    metrics: Mapping[str, Any], standings: Standings | None, commands: Commands
) -> Frontier | None:
    points = (metrics.get("rule") or {}).get("frontier") or []
    if not standings or (gap := metrics["budget"]["test"]["gap"]) is None:
        return None
    budget, test, others = standings.budget, metrics["test"], {}
    for point in points:
        if point["gap"] is not None:
            asked = _budget_for(point, budget, commands.settings.get("aim") or USUAL_AIM)
            figures = standings.shown(point["gap"]), point["accuracy"], point["balanced_accuracy"]
            others[asked] = Option(str(asked or "no limit"), *figures, asked)
    if len(others) < 2:
        return None
    figures = standings.shown(gap), test["accuracy"], test["balanced_accuracy"]
    chosen = Option(str(budget), *figures, budget, chosen=True)
    options = sorted([*others.values(), chosen], key=lambda one: (not one.budget, one.budget))
    limits = [asked for asked in others if asked]
    tighter = [asked for asked in limits if 0 < asked.gap < budget.gap]
    command = commands.adapt(budget=str(max(tighter, default=max(limits))))
    return Frontier(options, _chart(list(others.values()), chosen, budget), command)


def _budget_for(point: Mapping[str, Any], budget: Budget, aim: float) -> Budget | None:
    """A point uses all of its limit, and a budget only the share that it aims at."""
    if point["limit"] is None:
        return None
    used = 1 - point["limit"] if budget.kind == "ratio" else point["limit"]
    return budget._replace(gap=round(used / aim, 3)) if used / aim < 0.999 else None


def _chart(others: list[Option], chosen: Option, budget: Budget) -> Chart:
    def point(option: Option, label: str) -> Point:
        return Point(option.value, option.accuracy, label)

    line = [point(one, "" if one.budget else one.name) for one in others]
    return Chart(
        "Accuracy against fairness, on the test rows",
        FIGURES[budget.figure].name,
        "Accuracy",
        [Series("other limits", line), Series("this run", [point(chosen, "this run")], 1, False)],
        guides=[Guide("limit", x=budget.limit)],
        x_includes=[1 if budget.kind == "ratio" else 0],
        labelled=True,
        width=400,
        height=280,
    )
