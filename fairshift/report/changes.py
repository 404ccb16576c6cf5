"""Before and after, by group, for the terminal and the page."""

from typing import NamedTuple

from fairshift.report.opening import Opening
from fairshift.report.wording import number, percent, quoted, roughly, sentences
from fairshift.results.changes import Decisions, Since

NOTABLE = 0.1
"""The headline gives the share selected if that moves by more than so much of itself."""
_BEFORE: dict[Since, str] = {
    "today": "today",
    "no_limit": "without the limit",
    "threshold": "at the usual threshold",
    "source_run": "by the source run",
}
_RATES = {
    "selection_rate": "Selected",
    "true_positive_rate": "Found (TPR)",
    "false_positive_rate": "False alarms (FPR)",
}


class ChangeTable(NamedTuple):
    before: str
    """What decided before, in a few words."""
    headers: list[str]
    rows: dict[str, list[str]]
    """By a group's name."""
    note: str


def change_table(opening: Opening) -> ChangeTable | None:
    """Without the columns that hold nothing, as where there are no labels."""
    rule = opening.results.rule
    if not (rule and rule.changes):
        return None
    groups, columns = rule.changes.groups.values(), {}
    pairs = [(one.before, one.after) for one in groups]
    if any(after.threshold is not None for _, after in pairs):
        columns["Threshold"] = [" → ".join(map(_threshold, pair)) for pair in pairs]
    for rate, header in _RATES.items():
        values = [[getattr(one, rate) for one in pair] for pair in pairs]
        if any(after is not None for _, after in values):
            columns[header] = [_moved(*pair) for pair in values]
    if rule.changes.selection_rate_before is not None:
        columns["Added"] = [f"{one.newly_selected:,}" for one in groups]
        columns["Removed"] = [f"{one.newly_refused:,}" for one in groups]
    if not columns:
        return None
    names = map(opening.names, rule.changes.groups)
    rows = dict(zip(names, map(list, zip(*columns.values(), strict=True)), strict=True))
    note = sentences(
        f"Added and removed count the {opening.rows} that are newly selected, and no longer so."
        if "Added" in columns
        else "The rates before the rule are not measured, since that would cost privacy.",
        rule.lottery
        and f"A lottery on {quoted(rule.lottery)} selects a share of those at a group's threshold.",
    )
    return ChangeTable(_BEFORE[rule.changes.since], list(columns), rows, note)


def moved_share(opening: Opening) -> str:
    """A sentence for the headline, if the share selected has moved much."""
    rule, now = opening.results.rule, opening.test.selection_rate
    if not (rule and rule.changes) or now is None:
        return ""
    before = rule.changes.selection_rate_before
    if before is None or abs(now - before) <= NOTABLE * before:
        return ""
    return (
        f"In all, {percent(now)} are selected, against {percent(before)} "
        f"{_BEFORE[rule.changes.since]}."
    )


def _threshold(decisions: Decisions) -> str:
    if decisions.threshold is None:
        return "varied"
    if lot := decisions.lot:
        return f"{roughly(lot.score)} ({percent(lot.share)} by lot)"
    return roughly(decisions.threshold)


def _moved(before: float | None, after: float | None) -> str:
    return number(None) if after is None else f"{number(before)} → {number(after)}"
