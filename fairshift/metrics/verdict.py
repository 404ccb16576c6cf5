"""Whether figures meet a budget, said plainly."""

from typing import Any

from fairshift.errors import listing
from fairshift.metrics.figures import Figures
from fairshift.settings import GAP_KEYS, Budget

GAP_NAMES = {
    "dp": "demographic parity gap",
    "eopp": "equal opportunity gap",
    "eo": "equalized odds gap",
}
TOLERANCE = 1e-12


def judge(budget: Budget, figures: Figures) -> dict[str, Any]:
    """An undefined gap does not meet a budget."""
    figure = GAP_KEYS[budget.criterion]
    gap = figures[figure]
    return {
        "gap": gap,
        "interval": figures["intervals"].get(figure),
        "met": gap is not None and gap <= budget.gap + TOLERANCE,
        "near_constant": figures["near_constant"],
    }


def verdict(budget: Budget, selection: Figures, test: Figures) -> dict[str, Any]:
    """`selection` covers the training and validation rows, on which the model was chosen."""
    chosen, tested = judge(budget, selection), judge(budget, test)
    outcome = "met" if chosen["met"] else "NOT met"
    if chosen["met"] and chosen["near_constant"]:
        outcome = "met only by a near-constant model"
    summary = (
        f"The budget of {budget.gap:g} on the {GAP_NAMES[budget.criterion]} was {outcome} on the "
        f"training and validation rows ({describe(chosen)}). On the test rows it is "
        f"{describe(tested, budget)}."
    )
    if test["small_groups"]:
        summary += f" Too small to judge: {listing(test['small_groups'])}."
    return {
        "criterion": budget.criterion,
        "limit": budget.gap,
        "met": chosen["met"] and not chosen["near_constant"],
        "selection": chosen,
        "test": tested,
        "small_groups": test["small_groups"],
        "summary": summary,
    }


def describe(judged: dict[str, Any], budget: Budget | None = None) -> str:
    if judged["gap"] is None:
        return "undefined"
    if not (budget and judged["interval"]):
        return f"{judged['gap']:.3f}"
    low, high = judged["interval"]
    standing = "within the budget" if judged["met"] else "over the budget"
    if low <= budget.gap < high:
        standing += ", though the interval spans it"
    return f"{judged['gap']:.3f} (95% interval {low:.3f} to {high:.3f}): {standing}"
