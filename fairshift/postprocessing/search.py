"""Fitting a rule. A search yields what it wants summed, so it never knows where the rows are."""

from collections.abc import Callable, Generator, Hashable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fairshift.models.rule import Rule
from fairshift.packing import Arrays, Record
from fairshift.postprocessing import estimated
from fairshift.postprocessing.goal import Goal, Limit
from fairshift.postprocessing.known import Curves, choose_cuts, set_targets
from fairshift.postprocessing.sums import Candidates, Scored, ScoreHistogram
from fairshift.postprocessing.worth import Bins, Worth

EXCHANGES, FRONTIER_EXCHANGES = 8, 4
FRONTIER_SHARES = 0.05, 0.25, 0.5, 0.75
"""The frontier's limits, as shares of the gap that there is with no limit."""
FRONTIER_ROWS = 50_000
Key = TypeVar("Key", bound=Hashable)


class FittedRule(Record):
    rule: Rule
    unlimited: Rule
    """One threshold for everyone: the same goal with no budget."""
    limit: float | None = None
    """The budget's number."""
    steering: list[int] = []
    """The groups that the limit compares. With none, no limit could be applied."""
    confident: bool | None = None
    """Whether the rows bear out the confidence that was asked for."""
    rows_needed: int | None = None
    """How many rows would do, if they were too few for it. The rule still aims well inside."""


Searching = Generator[Candidates, Arrays, FittedRule]


def search(
    goal: Goal, bins: Bins, census: Arrays, heads: int = 0, exchanges: int = EXCHANGES
) -> Searching:
    """`heads` counts the groups that are estimated. With none, the census is all that it needs."""
    worth = Worth.of(goal, bins, census)
    plain = _plain_curves(goal, census, worth)
    unlimited = Rule(threshold=bins.edges[plain.free[0]])
    fitted = FittedRule(rule=unlimited, unlimited=unlimited)
    if goal.budget is None:
        return fitted
    limit, selected = Limit(goal, goal.budget, census), plain.selected_at(plain.free)
    fitted.limit, fitted.steering = (
        goal.budget.limit,
        np.flatnonzero(limit.compared.any(0)).tolist(),
    )
    if not fitted.steering:
        fitted.rule, fitted.confident = (
            goal.fallback or unlimited,
            False if goal.confidence else None,
        )
        return fitted

    own_worth = np.where(limit.steering[:, None], worth.by_group, worth.common)
    curves = Curves(census["histogram"], own_worth, goal.select)
    targets = set_targets(curves, limit)
    if targets.aim.excess(limit.rates(selected)) > 0:
        cuts = choose_cuts(curves, limit, targets)
        if heads:
            threshold = float(np.clip(unlimited.threshold, 1e-6, 1))
            newton = estimated.Search(limit, targets, threshold, heads)
            width = _width(census, bins, plain.free[0])
            fitted.rule, selected = yield from newton.run(bins.edges[cuts], width, exchanges)
        else:
            fitted.rule = _by_group(bins.edges[cuts], unlimited, limit)
            selected = curves.selected_at(cuts)
    if goal.confidence:
        within = targets.bound.excess(limit.rates(selected)) <= 1e-9
        fitted.confident = bool(within and not targets.rows_needed)
        fitted.rows_needed = targets.rows_needed
    return fitted


def frontier_searches(goal: Goal, bins: Bins, census: Arrays, heads: int = 0) -> list[Searching]:
    """One for each of a range of limits, from the tightest."""
    if goal.budget is None:
        return []
    plain = _plain_curves(goal, census, Worth.of(goal, bins, census))
    rates = Limit(goal, goal.budget, census).rates(plain.selected_at(plain.free))
    gap = float(np.nan_to_num(goal.budget.gap_of(rates)))
    budgets = [goal.budget._replace(gap=share * gap) for share in FRONTIER_SHARES]
    goals = [replace(goal, budget=budget, aim=1, confidence=None) for budget in budgets]
    return [search(one, bins, census, heads, FRONTIER_EXCHANGES) for one in goals]


def together(
    searches: Mapping[Key, Searching], ask: Callable[[dict[Key, Candidates]], Mapping[Key, Arrays]]
) -> dict[Key, FittedRule]:
    """Advances the searches in step, with one call of `ask` for each exchange."""
    found: dict[Key, FittedRule] = {}
    answers: Mapping[Key, Arrays] = {}
    while True:
        wanted = {}
        for key, one in searches.items():
            if key not in found:
                try:
                    wanted[key] = one.send(answers[key]) if answers else next(one)
                except StopIteration as stop:
                    found[key] = stop.value
        if not wanted:
            return {key: found[key] for key in searches}
        answers = ask(wanted)


def fit_rule(rows: Scored, goal: Goal) -> FittedRule:
    """On rows at hand. The rule estimates the group if they have memberships."""
    return _at_hand(rows, goal, lambda *known: [search(goal, *known)])[0]


def fit_frontier(rows: Scored, goal: Goal) -> list[FittedRule]:
    """On rows at hand, or on a sample of very many."""
    if len(rows) > FRONTIER_ROWS:
        rows = rows[np.random.default_rng(0).choice(len(rows), FRONTIER_ROWS, replace=False)]
    return _at_hand(rows, goal, lambda *known: frontier_searches(goal, *known))


def _at_hand(
    rows: Scored, goal: Goal, start: Callable[[Bins, Arrays, int], list[Searching]]
) -> list[FittedRule]:
    bins = Bins.of(rows.scores, goal.threshold)
    census = ScoreHistogram(edges=bins.edges, criterion=goal.criterion).answer(rows)
    heads = 0 if rows.memberships is None else rows.memberships.shape[1]
    found = together(
        dict(enumerate(start(bins, census, heads))),
        lambda trials: {key: trial.answer(rows) for key, trial in trials.items()},
    )
    return list(found.values())


def _plain_curves(goal: Goal, census: Arrays, worth: Worth) -> Curves:
    """Those of a rule that treats all groups alike."""
    histogram = census["histogram"]
    return Curves(histogram, np.tile(worth.common, (len(histogram), 1)), goal.select)


def _by_group(cuts: np.ndarray, unlimited: Rule, limit: Limit) -> Rule:
    if (fallback := limit.goal.fallback) and fallback.needs_group:
        borrowed = np.flatnonzero(~limit.steering[: len(fallback.cuts)])
        cuts[borrowed] = np.take(fallback.cuts, borrowed)
    return Rule(threshold=unlimited.threshold, cuts=cuts.tolist())


def _width(census: Arrays, bins: Bins, cut: int) -> float:
    """A first guess at the kernel's: the spread of the scores around the threshold."""
    below = census["histogram"].sum((0, 1)).cumsum() / census["histogram"].sum()
    refused = below[cut - 1] if cut else 0
    reach = max(estimated.NEAR_SHARE * min(refused, 1 - refused), 0.02) / 2
    ends = below.searchsorted([refused - reach, refused + reach]).clip(0, len(below) - 1)
    return max(float(np.ptp(bins.values[ends])) / 2, 1e-4)
