"""Each group's decisions before a rule and with it."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from fairshift.models.rule import Lot, Rule
from fairshift.results.evidence import Evidence

Since = Literal["today", "no_limit", "threshold", "source_run"]
"""What decided before: a user's threshold, the same scores with no limit, the threshold that a
capacity replaces, or the run that is adapted."""


class Decisions(BaseModel):
    """One group's. Under differential privacy, no rate is released for this."""

    threshold: float | None = None
    """None where it depends on the site, or on an estimate of the group."""
    lot: Lot | None = None
    selection_rate: float | None = None
    true_positive_rate: float | None = None
    false_positive_rate: float | None = None


class GroupChange(BaseModel):
    before: Decisions
    after: Decisions
    newly_selected: int | None = None
    newly_refused: int | None = None
    """These two count rows, whatever their weights."""


class Changes(BaseModel):
    since: Since
    selection_rate_before: float | None = None
    groups: dict[str, GroupChange]


def changes_of(evidence: Evidence) -> Changes | None:
    """On the test rows. The thresholds are those of the last fit, which is saved."""
    rules, since = evidence.rules[-1], _since(evidence)
    if since == "threshold" and evidence.outputs != "probabilities":
        return None  # Scores on a scale of their own had no threshold.
    before = evidence.source_rule if since == "source_run" else rules.before
    after = None if rules.sites else rules.shared.rule
    groups = {
        name: GroupChange(before=_threshold(before, at), after=_threshold(after, at))
        for at, name in enumerate(evidence.groups)
    }
    if not evidence.changes:
        return Changes(since=since, groups=groups)
    masses, counts = (
        np.sum([one[name] for one in evidence.changes], 0) for name in ("masses", "counts")
    )
    for change, own, rows in zip(groups.values(), masses, counts.sum(1), strict=True):
        _add_rates(change.before, own.sum(2), labelled=evidence.labelled)
        _add_rates(change.after, own.sum(1), labelled=evidence.labelled)
        change.newly_selected, change.newly_refused = round(rows[0, 1]), round(rows[1, 0])
    return Changes(since=since, selection_rate_before=_share(masses.sum((0, 1, 3))), groups=groups)


def _since(evidence: Evidence) -> Since:
    if evidence.kind == "adapt":
        return "source_run"
    if not evidence.rules[-1].is_limited:
        return "threshold"
    return "today" if evidence.kind == "repair" and not evidence.select else "no_limit"


def _threshold(rule: Rule | None, group: int) -> Decisions:
    if rule is None or rule.estimates_group:
        return Decisions(threshold=None)
    threshold, lot = rule.of_group(group)
    return Decisions(threshold=threshold, lot=lot) if lot else Decisions(threshold=threshold)


def _add_rates(decisions: Decisions, masses: np.ndarray, *, labelled: bool) -> None:
    """From (label, decision)."""
    decisions.selection_rate = _share(masses.sum(0))
    if labelled:
        decisions.false_positive_rate, decisions.true_positive_rate = map(_share, masses)


def _share(by_decision: np.ndarray) -> float | None:
    return float(by_decision[1] / by_decision.sum()) if by_decision.any() else None
