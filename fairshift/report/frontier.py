"""What other limits would cost, with the same scores."""

from dataclasses import dataclass
from typing import NamedTuple

from fairshift.criteria import Budget
from fairshift.report.charts import Chart, Guide, Point, Series
from fairshift.report.commands import Command, Commands
from fairshift.report.opening import Opening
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


class Suggestion(NamedTuple):
    promise: str
    command: Command


@dataclass(frozen=True)
class Frontier:
    options: list[Option]
    """From the tightest limit to none."""
    costs: list[str]
    """The names of each option's."""
    chart: Chart
    offers: list[Suggestion]


def frontier(opening: Opening, commands: Commands) -> Frontier | None:
    results = opening.results
    verdict, rule = results.budget, results.rule
    if not (verdict and rule) or verdict.test.gap is None:
        return None
    budget, value, others = verdict.budget, Standings(verdict).value, {}
    aim, costs = commands.settings.get("aim"), _costs(opening)
    aim = aim if isinstance(aim, int | float) else USUAL_AIM
    for point in rule.frontier:
        if point.gap is not None:
            asked, own = _budget_for(point, budget, aim), [getattr(point, key) for key in costs]
            others[asked] = Option(str(asked or "no limit"), value(point.gap), own, asked)
    if len(others) < 2:
        return None
    own = [rule.changed if key == "changed" else results.test[key] for key in costs]
    chosen = Option(str(budget), value(verdict.test.gap), own, budget, chosen=True)
    options = sorted([*others.values(), chosen], key=lambda one: (not one.budget, one.budget))
    limits = [asked for asked in others if asked]
    tighter = [asked for asked in limits if 0 < asked.gap < budget.gap]
    offers = _offers(results, commands, max(tighter, default=max(limits)))
    names, rows = list(costs.values()), "test" if results.kind == "run" else "rule's own"
    chart = _chart(list(others.values()), chosen, budget, names[0], rows)
    return Frontier(options, names, chart, offers)


def _costs(opening: Opening) -> dict[str, str]:
    """The metrics by which a limit's cost is told, with their names."""
    if not opening.results.labelled:
        return {"changed": "Share of decisions changed"}
    if opening.leads_with_precision:
        return {"precision": "Precision", "recall": "Recall"}
    return {"accuracy": "Accuracy", "balanced_accuracy": "Balanced"}


def _offers(results: Results, commands: Commands, budget: Budget) -> list[Suggestion]:
    """A row is of one rule for all sites, which leaves no room for sampling error."""
    assert results.rule and results.budget
    changes: dict[str, object] = {"budget": str(budget)}
    changes |= {"each_site": False} if results.budget.each_site else {}
    changes |= {"confidence": None} if results.rule.confidence else {}
    row = f"To get the row {budget}, give or take a few people (or put in another row's budget)"
    if results.kind != "run" and not (results.privacy and results.privacy.of_site):
        return [Suggestion(row, commands.again(**changes))]
    refitted = Suggestion(
        f"To move to {budget} with no more training. This fits the rule on all the rows that it is "
        "given, and keeps the limit on those, so its figures are not the table's",
        commands.adapt(None, **changes),
    )
    # With a confidence, other rows train the model. A site cannot repeat the run.
    if results.rule.confidence or (results.privacy and results.privacy.of_site):
        return [refitted]
    return [Suggestion(row, commands.again(**changes)), refitted]


def _budget_for(point: FrontierPoint, budget: Budget, aim: float) -> Budget | None:
    """A point uses all of its limit, and a budget only the share that it aims at."""
    if point.limit is None:
        return None
    used = 1 - point.limit if budget.kind == "ratio" else point.limit
    return budget._replace(gap=round(used / aim, 3)) if used < 0.999 * aim else None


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
