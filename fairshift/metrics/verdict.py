"""Whether figures meet a budget, said plainly."""

from typing import Any

from fairshift.criteria import GAP_KEYS, Budget
from fairshift.errors import listing
from fairshift.metrics.figures import Figures

GAP_NAMES = {
    "dp": "demographic parity gap",
    "eopp": "equal opportunity gap",
    "eo": "equalized odds gap",
}
_REFUTED = (
    " Do not count on the budget for new rows. Either they differ from the training rows, or the "
    "model has learnt those by heart; with few rows, try --set model=logistic."
)


def judge(budget: Budget, figures: Figures) -> dict[str, Any]:
    figure = GAP_KEYS[budget.criterion]
    gap = figures[figure]
    return {
        "gap": gap,
        "interval": figures["intervals"].get(figure),
        "met": budget.allows(gap),
        "near_constant": figures["near_constant"],
    }


def verdict(budget: Budget, selection: Figures, test: Figures) -> dict[str, Any]:
    """`selection` covers the training and validation rows, on which the model was chosen."""
    chosen, tested = judge(budget, selection), judge(budget, test)
    outcome = _outcome(chosen)
    summary = (
        f"The budget of {budget.gap:g} on the {GAP_NAMES[budget.criterion]} was {outcome} on the "
        f"training and validation rows ({describe(chosen)}). On the test rows it is "
        f"{describe(tested, budget)}."
    )
    interval = tested["interval"]
    refuted = bool(chosen["met"] and interval and interval[0] > budget.gap)
    if refuted:
        summary += _REFUTED
    return {
        "criterion": budget.criterion,
        "limit": budget.gap,
        "met": chosen["met"] and not chosen["near_constant"],
        "refuted": refuted,
        "selection": chosen,
        "test": tested,
        "small_groups": test["small_groups"],
        "summary": summary + _too_small(test),
    }


def audit_verdict(budget: Budget, figures: Figures) -> dict[str, Any]:
    """A near-constant model is named, and passes: its owner may mean to select very few."""
    judged, name = judge(budget, figures), GAP_NAMES[budget.criterion]
    reason = figures["undefined"].get(GAP_KEYS[budget.criterion])
    summary = (
        f"The budget of {budget.gap:g} on the {name} was {_outcome(judged)}. The gap is "
        f"{describe(judged, budget)}{f', because {reason}' if reason else ''}."
    )
    return {
        "criterion": budget.criterion,
        "limit": budget.gap,
        "met": judged["met"],
        "test": judged,
        "small_groups": figures["small_groups"],
        "summary": summary + _too_small(figures),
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


def _outcome(judged: dict[str, Any]) -> str:
    if judged["met"] and judged["near_constant"]:
        return "met only by a near-constant model"
    return "met" if judged["met"] else "NOT met"


def _too_small(figures: Figures) -> str:
    small = figures["small_groups"]
    return f" Too small to judge: {listing(small)}." if small else ""
