"""What metrics.json says of the fitted rules."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fairshift.metrics.compute import headline
from fairshift.metrics.tally import Tally
from fairshift.models.rule import Lot
from fairshift.postprocessing.fitted import FittedRules
from fairshift.results.changes import Changes, changes_of
from fairshift.results.evidence import Evidence
from fairshift.sites.splits import Part

Doubt = Literal["too_few_rows", "no_room", "no_groups"]
"""Why a confidence is not borne out."""


class FrontierPoint(BaseModel):
    """What the same scores would decide under another limit."""

    limit: float | None
    gap: float | None
    accuracy: float | None
    balanced_accuracy: float | None
    selection_rate: float
    precision: float | None = None
    recall: float | None = None
    changed: float | None = None
    """Without labels, the share of decisions that differ from those under no limit."""


class RuleSummary(BaseModel):
    group: Literal["known", "estimated"] | None
    """How the rule reads a person's group, if it does."""
    threshold: float
    fitted_on: list[str]
    select: float | None
    confidence: float | None
    own_rules: list[str]
    """The sites that have one."""
    frontier: list[FrontierPoint]
    """From the tightest limit to none."""
    confident: bool | None
    doubt: Doubt | None = None
    changed: float | None = None
    selection_rate: float | None = None
    on_training_rows: bool = False
    """These three are for `adapt` and `repair`."""
    changes: Changes | None = None
    lottery: str | None = None
    """The column that splits ties, if any is split."""
    lot: Lot | None = None
    """That of the threshold."""

    @property
    def unlimited(self) -> FrontierPoint | None:
        return self.frontier[-1] if self.frontier else None


def describe(evidence: Evidence, width: Callable[[Tally], float] | None) -> RuleSummary:
    """Of the last fit, which is saved. `width` gives the budget's gap."""
    last, doubt = evidence.rules[-1], _doubt(evidence.rules)
    rules = [last.shared.rule, *last.site_rules.values()]
    summary = RuleSummary(
        group="known" if any(rule.needs_group for rule in rules) else None,
        threshold=last.shared.rule.threshold,
        fitted_on=["file"]
        if last.parts == [Part.TEST]
        else [part.name.lower() for part in last.parts],
        select=last.goal.select,
        confidence=last.goal.confidence,
        own_rules=list(last.sites),
        frontier=_frontier(evidence, width) if evidence.alternatives else [],
        confident=not (doubt or evidence.on_training_rows) if last.goal.confidence else None,
        doubt=doubt,
        changes=changes_of(evidence),
    )
    if any(rule.lots for rule in rules):
        summary.lottery, summary.lot = evidence.lottery, last.shared.rule.of_group(-1)[1]
    if any(rule.estimates_group for rule in rules):
        summary.group = "estimated"
    if evidence.kind != "run":
        total = evidence.test.total
        summary.selection_rate = float(total.selected.sum() / total.rows.sum())
        summary.changed, summary.on_training_rows = evidence.changed, evidence.on_training_rows
    return summary


def shortfalls(fits: Sequence[FittedRules]) -> dict[str, int]:
    """Where a confidence is not borne out, with the rows that would do, or else 0.

    The shared rule stands under "".
    """
    needed: dict[str, int] = {}
    for rules in fits:
        if not rules.limiting:
            needed.setdefault("", 0)
        for site, fitted in rules.limiting.items():
            if not fitted.confident:
                needed[site] = max(needed.get(site, 0), fitted.rows_needed or 0)
    return needed


def _doubt(fits: Sequence[FittedRules]) -> Doubt | None:
    if not (fits[0].goal.confidence and (unsure := shortfalls(fits))):
        return None
    if any(unsure.values()):
        return "too_few_rows"
    return "no_room" if all(rules.limiting for rules in fits) else "no_groups"


def _frontier(evidence: Evidence, width: Callable[[Tally], float] | None) -> list[FrontierPoint]:
    tried = evidence.alternatives
    cells, selected = (np.sum([sums[name] for sums in tried], 0) for name in ("cells", "selected"))
    fits = evidence.rules[: len(tried)]
    limits = np.array([[point.limit for point in rules.frontier] for rules in fits], float)
    points = []
    for limit, chosen in zip([*limits.mean(0).tolist(), None], selected, strict=True):
        tally = Tally.of_decisions(cells, chosen)
        found, gap = headline(tally), width(tally) if width else np.nan
        point = FrontierPoint(
            limit=limit,
            gap=None if np.isnan(gap) else gap,
            accuracy=found["accuracy"],
            balanced_accuracy=found["balanced_accuracy"],
            selection_rate=chosen.sum() / cells.sum(),
        )
        if not evidence.labelled:
            point.accuracy = point.balanced_accuracy = None
            point.changed = 1 - tally.accuracy()
        else:
            point.precision, point.recall = found["precision"], found["recall"]
        points.append(point)
    return points
