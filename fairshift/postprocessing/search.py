"""The rule fitter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fairshift.models.rule import Rule, Scored
from fairshift.packing import Arrays, Record
from fairshift.postprocessing.asking import Asking, together
from fairshift.postprocessing.estimated import NEAR_SHARE, Newton
from fairshift.postprocessing.goal import Goal, Limit
from fairshift.postprocessing.known import CutCurves, choose_cuts, set_targets
from fairshift.postprocessing.worth import Bins, Worth
from fairshift.queries.scores import ScoreHistogram

EXCHANGES, FRONTIER_EXCHANGES = 8, 4
FRONTIER_SHARES = 0.05, 0.25, 0.5, 0.75
"""The frontier's limits, as shares of the gap that there is with no limit."""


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


@dataclass(frozen=True)
class RuleSearch:
    """A goal, and what is known of the scores."""

    goal: Goal
    bins: Bins
    sums: Arrays
    """Those of a `ScoreHistogram` on these bins."""
    heads: int = 0
    """How many groups are estimated. With none, the histogram is all that it needs."""
    exchanges: int = EXCHANGES
    noise_std: float = 0

    def run(self) -> Asking[FittedRule]:
        goal = self.goal
        if goal.budget is None:
            filling = yield from self._closer(self._plain.free)
            return FittedRule(rule=filling._unlimited, unlimited=filling._unlimited)

        limit, rule = self._limit, self._unlimited
        steering = np.flatnonzero(limit.compared.any(0)).tolist()
        fitted = FittedRule(rule=rule, unlimited=rule, limit=goal.budget.limit, steering=steering)
        if not steering:
            fitted.rule, fitted.confident = (
                goal.fallback or rule,
                False if goal.confidence else None,
            )
            return fitted

        targets, selected = (
            set_targets(self._curves, limit),
            self._plain.selected_at(self._plain.free),
        )
        if self.noise_std or targets.aim.excess(limit.rates(selected)) > 0:
            cuts = choose_cuts(self._curves, limit, targets)
            if self.heads:
                newton = Newton(limit, targets, float(np.clip(rule.threshold, 1e-6, 1)), self.heads)
                fitted.rule, selected = yield from self._estimating(newton, self.bins.edges[cuts])
            else:
                if (closer := (yield from self._closer(cuts))) is not self:
                    cuts = choose_cuts(closer._curves, closer._limit, targets)
                fitted.rule, selected = self._by_group(cuts), self._curves.selected_at(cuts)
        if goal.confidence:
            rates = yield from self._checked(fitted.rule, selected)
            within = targets.bound.excess(rates) <= 1e-9 + np.sqrt(2) * limit.noise_error(0.95)
            fitted.confident = bool(within and not targets.rows_needed)
            fitted.rows_needed = targets.rows_needed
        return fitted

    def frontier(self) -> list[Self]:
        """A search for each of a range of limits, from the tightest."""
        if (budget := self.goal.budget) is None or self.noise_std:
            return []
        rates = self._limit.rates(self._plain.selected_at(self._plain.free))
        gap = float(np.nan_to_num(budget.gap_of(rates)))
        budgets = [budget._replace(gap=share * gap) for share in FRONTIER_SHARES]
        goals = [replace(self.goal, budget=one, aim=1, confidence=None) for one in budgets]
        return [replace(self, goal=goal, exchanges=FRONTIER_EXCHANGES) for goal in goals]

    # The three steps that noise changes

    def _closer(self, cuts: np.ndarray) -> Asking[Self]:
        """The same search, with what more there is to learn of the scores near these cuts."""
        yield from ()
        return self

    def _estimating(
        self, newton: Newton, known_cuts: np.ndarray
    ) -> Asking[tuple[Rule, np.ndarray]]:
        """A rule over estimated groups, and what it selects by (group, label)."""
        return newton.run(known_cuts, self._kernel_width(), self.exchanges)

    def _checked(self, rule: Rule, selected: np.ndarray) -> Asking[np.ndarray]:
        """The rates that the limit compares, under a rule that was found to select these."""
        yield from ()
        return self._limit.rates(selected)

    @cached_property
    def _limit(self) -> Limit:
        assert self.goal.budget
        return Limit(self.goal, self.goal.budget, self.sums, self.noise_std)

    @cached_property
    def _worth(self) -> Worth:
        return Worth.of(self.goal, self.bins, self.sums)

    @cached_property
    def _plain(self) -> CutCurves:
        """Those of a rule that treats all groups alike."""
        histogram = self.sums["histogram"]
        return CutCurves(
            histogram, np.tile(self._worth.common, (len(histogram), 1)), self.goal.select
        )

    @cached_property
    def _curves(self) -> CutCurves:
        worth = np.where(self._limit.steering[:, None], self._worth.by_group, self._worth.common)
        return CutCurves(self.sums["histogram"], worth, self.goal.select)

    @property
    def _unlimited(self) -> Rule:
        return Rule(threshold=self.bins.edges[self._plain.free[0]])

    def _by_group(self, positions: np.ndarray) -> Rule:
        cuts = self.bins.edges[positions]
        if (fallback := self.goal.fallback) and fallback.needs_group:
            borrowed = np.flatnonzero(~self._limit.steering[: len(fallback.cuts)])
            cuts[borrowed] = np.take(fallback.cuts, borrowed)
        return Rule(threshold=self._unlimited.threshold, cuts=cuts.tolist())

    def _kernel_width(self) -> float:
        """A first guess: how far the scores around the threshold lie from it."""
        histogram, cut = self.sums["histogram"], self._plain.free[0]
        below = histogram.sum((0, 1)).cumsum() / histogram.sum()
        refused = below[cut - 1] if cut else 0
        reach = max(NEAR_SHARE * min(refused, 1 - refused), 0.02) / 2
        ends = below.searchsorted([refused - reach, refused + reach]).clip(0, len(below) - 1)
        return max(float(np.ptp(self.bins.values[ends])) / 2, 1e-4)


def fit_rule(rows: Scored, goal: Goal) -> FittedRule:
    """On rows at hand. The rule estimates the group if they have memberships."""
    bins = Bins.of(rows.scores, goal.threshold)
    sums = ScoreHistogram(edges=bins.edges, criterion=goal.criterion).answer(rows)
    heads = 0 if rows.memberships is None else rows.memberships.shape[1]
    searches = {0: RuleSearch(goal, bins, sums, heads).run()}
    return together(searches, lambda asks: {0: [ask.query.answer(rows) for ask in asks[0]]})[0]
