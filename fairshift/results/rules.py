"""What metrics.json says of the fitted rules."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from fairshift.errors import listing
from fairshift.metrics.figures import Figures, headline
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.postprocessing.fitted import FittedRules
from fairshift.sites.splits import Part

CAPACITY_PLAY = 1.05
"""The factor by which a rule may miss its capacity without a warning."""
Doubt = Literal["too_few_rows", "no_room", "no_groups"]
DOUBTS: dict[Doubt, str] = {
    "too_few_rows": "too few rows were set aside",
    "no_room": "no useful rule leaves room for the sampling error",
    "no_groups": "fewer than two groups have enough of the rows that it compares",
}


def frontier(
    rulings: Sequence[FittedRules], tried: Sequence[Arrays], gap: Callable[[Tally], float] | None
) -> list[dict[str, Any]]:
    """From each fit's answer to its `alternatives`. The last point has no limit."""
    cells, selected = (np.sum([sums[name] for sums in tried], 0) for name in ("cells", "selected"))
    limits = np.array([[point.limit for point in ruling.frontier] for ruling in rulings], float)
    points = []
    for limit, chosen in zip([*limits.mean(0).tolist(), None], selected, strict=True):
        tally = Tally.of_decisions(cells, chosen)
        found, width = headline(tally), gap(tally) if gap else np.nan
        points.append(
            {"limit": limit, "gap": None if np.isnan(width) else width}
            | {name: found[name] for name in ("accuracy", "balanced_accuracy")}
            | {"selection_rate": float(chosen.sum() / cells.sum())}
        )
    return points


def describe(ruling: FittedRules) -> dict[str, Any]:
    rules = [ruling.shared.rule, *ruling.site_rules.values()]
    known = "known" if any(rule.needs_group for rule in rules) else None
    return {
        "group": "estimated" if any(rule.estimates_group for rule in rules) else known,
        "threshold": ruling.shared.rule.threshold,
        "fitted_on": [part.name.lower() for part in ruling.parts],
        "select": ruling.goal.select,
        "confidence": ruling.goal.confidence,
        "own_rules": list(ruling.sites),
    }


def doubts(rulings: Sequence[FittedRules]) -> list[str]:
    """Why a confidence is not borne out, or why the training rows were not used."""
    confidence = rulings[0].goal.confidence
    if not confidence:
        by_heart = any(Part.TRAIN not in ruling.parts for ruling in rulings)
        return [_BY_HEART] * by_heart
    if not (cause := doubt(rulings)):
        return []
    unsure = shortfalls(rulings)
    text, sites = (
        f"The budget does NOT hold with a confidence of {confidence:g}",
        unsure.keys() - {""},
    )
    text += f" at {listing(sorted(sites))}" if sites else ""
    text += f": {DOUBTS[cause]}."
    if cause == "too_few_rows":
        needed = f"{max(unsure.values()):,}{' at each' if sites else ''}"
        return [f"{text} About {needed} would do. Raise set_aside, add rows, or loosen the budget."]
    return [f"{text} Loosen the budget." if cause == "no_room" else text]


def doubt(rulings: Sequence[FittedRules]) -> Doubt | None:
    """Why a confidence is not borne out."""
    if not (rulings[0].goal.confidence and (unsure := shortfalls(rulings))):
        return None
    if any(unsure.values()):
        return "too_few_rows"
    return "no_room" if all(ruling.limiting for ruling in rulings) else "no_groups"


def shortfalls(rulings: Sequence[FittedRules]) -> dict[str, int]:
    """Where a confidence is not borne out, with the rows that would do, or else 0."""
    needed: dict[str, int] = {}
    for ruling in rulings:
        if not ruling.limiting:
            needed.setdefault("", 0)
        for site, fitted in ruling.limiting.items():
            if not fitted.confident:
                needed[site] = max(needed.get(site, 0), fitted.rows_needed or 0)
    return needed


def missed_capacity(select: float | None, test: Figures) -> list[str]:
    ends = test["intervals"].get("selection_rate")
    if not (select and ends) or ends[0] / CAPACITY_PLAY <= select <= ends[1] * CAPACITY_PLAY:
        return []
    return [
        f"The rule selects {test['selection_rate']:.1%} of the test rows, and was to select "
        f"{select:.1%}. Fit it again on the people it is for, with `fairshift adapt`."
    ]


_BY_HEART = (
    "The model knows its training rows much better than others, so the rule was fitted on the "
    "validation rows alone. Try set_aside=0.3, or model=logistic."
)
