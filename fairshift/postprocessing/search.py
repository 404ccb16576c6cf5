"""The rule fitter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from fairshift.models.rule import Rule, Scored
from fairshift.packing import Arrays, Record
from fairshift.postprocessing.asking import Ask, Asking, together
from fairshift.postprocessing.estimated import NEAR_SHARE, Newton
from fairshift.postprocessing.goal import LIKELY, Goal, Limit, Targets
from fairshift.postprocessing.known import CutCurves, choose_cuts, coarseness, set_targets
from fairshift.postprocessing.places import Places
from fairshift.postprocessing.worth import Bins, Worth
from fairshift.queries.scores import Candidates, ScoreHistogram

EXCHANGES, FRONTIER_EXCHANGES = 8, 4
FRONTIER_SHARES = 0.05, 0.25, 0.5, 0.75
"""The frontier's limits, as shares of the gap that there is with no limit."""
PIECES, PIECES_TO_FORETELL = 4096, 1024
"""Into about how many a lottery cuts the scores."""
TIED_ROWS, COSTLY_TIES = 5, 0.01
"""So many rows of a group at one score are a tie, and so much accuracy is worth a mention."""
FOLLOWING_STEPS = 4


class ByLot(Record):
    """About what a lottery would give on the same rows, where ties cost the rule much."""

    selection_rate: float
    accuracy: float | None
    gain: float
    """In accuracy. Without labels, the share of all decisions that would not have to change."""
    reaches: bool
    """Whether it would meet a limit that the rule misses."""


class Tried(NamedTuple):
    rule: Rule
    selected: np.ndarray
    """By (group, label)."""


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
    by_lot: ByLot | None = None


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
    tells_of_ties: bool = False
    """Whether to find out what a lottery would give."""
    split: Places | None = None
    """The places of `sums`, once a lottery has cut the bins into pieces."""

    def run(self) -> Asking[FittedRule]:
        goal = self.goal
        if goal.lottery and not self.split:
            split = self._for_lottery(PIECES)
            query = ScoreHistogram(
                edges=self.bins.edges, criterion=goal.criterion, pieces=split.pieces
            )
            (sums,) = yield [Ask(query)]
            return (yield from self._in_pieces(split, sums["histogram"]).run())
        if goal.budget is None:
            rule = (yield from self._closer(self._plain.free))._unlimited.rule
            return FittedRule(rule=rule, unlimited=rule)

        limit, rule = self._limit, self._unlimited.rule
        steering = np.flatnonzero(limit.steering).tolist()
        fitted = FittedRule(rule=rule, unlimited=rule, limit=goal.budget.limit, steering=steering)
        if not steering:
            fitted.rule = goal.fallback or rule
            fitted.confident = False if goal.confidence else None
            return fitted

        targets, found = set_targets(self._curves, limit), self._unlimited
        if self.noise_std or not self._needs_no_change(targets):
            found = yield from self._changed(targets)
            fitted.rule = found.rule
            if self.tells_of_ties:
                fitted.by_lot = self._by_lot(found, targets)
        if goal.confidence:
            rates = yield from self._checked(*found)
            within = targets.bound.excess(rates) <= 1e-9 + np.sqrt(2) * limit.noise_error(0.95)
            fitted.confident = bool(within and not targets.rows_needed)
            fitted.rows_needed = targets.rows_needed
        return fitted

    def frontier(self) -> list[Self]:
        """A search for each of a range of limits, from the tightest."""
        if (budget := self.goal.budget) is None or self.noise_std:
            return []
        rates = self._limit.rates(self._unlimited.selected)
        gap = float(np.nan_to_num(budget.gap_of(rates)))
        budgets = [budget._replace(gap=share * gap) for share in FRONTIER_SHARES]
        goals = [
            replace(self.goal, budget=one, aim=1, confidence=None, today=None) for one in budgets
        ]
        brief = replace(self, exchanges=FRONTIER_EXCHANGES, tells_of_ties=False)
        return [replace(brief, goal=goal) for goal in goals]

    def _needs_no_change(self, targets: Targets) -> bool:
        """The aim is for a rule that has to change something. A confidence must still be met."""
        window = targets.aim if self.goal.confidence else targets.bound
        excess = window.excess(self._limit.rates(self._unlimited.selected))
        return bool(excess + np.sqrt(2) * self._limit.noise_error(LIKELY) <= 1e-12)

    def _changed(self, targets: Targets) -> Asking[Tried]:
        cuts = choose_cuts(self._curves, self._limit, targets)
        if self.heads:
            threshold = float(np.clip(self._unlimited.rule.threshold, 1e-6, 1))
            newton = Newton(self._limit, targets, threshold, self.heads)
            found = yield from self._estimating(newton, self.bins.edges[cuts])
            return (yield from self._never_less_fair(Tried(*found), targets))
        if (closer := (yield from self._closer(cuts))) is not self:
            if not self.goal.select and closer._needs_no_change(targets):
                return closer._unlimited
            cuts = choose_cuts(closer._curves, closer._limit, targets)
        return (yield from closer._never_less_fair(closer._by_group(cuts, targets), targets))

    def _never_less_fair(self, found: Tried, targets: Targets) -> Asking[Tried]:
        """A rule that misses its limit must be fairer than what there is, or it is not worth it."""
        limit, others = self._limit, [self._unlimited]
        if self._holds(found, targets):
            return found
        if today := self.goal.today:
            (sums,) = yield [Ask(Candidates(rules=[today]))]
            others.insert(0, Tried(today, sums["selected"][0]))
        fairest = min(others, key=lambda one: limit.gap(one.selected))
        # With noise, only clear evidence may undo a rule.
        gain = limit.gap(fairest.selected) - limit.gap(found.selected)
        return found if gain > 1e-12 - 2 * limit.noise_error(0.95) else fairest

    def _holds(self, tried: Tried, targets: Targets) -> bool:
        within = targets.bound.excess(self._limit.rates(tried.selected)) <= 1e-12
        return bool(within and np.isfinite(self._limit.gap(tried.selected)))

    def _by_group(self, cuts: np.ndarray, targets: Targets) -> Tried:
        """The groups that do not steer get the others' mean threshold."""
        limit, places, masses = self._limit, self._places, self.sums["histogram"].sum(1)
        mean = float(limit.following() @ places.scores[cuts])
        if self.goal.select and masses[~limit.steering].any():
            cuts, mean = self._refilled(mean, targets)
        cuts = np.where(limit.steering, cuts, places.nearest(mean))
        own = [
            places.cut(cut, masses[at])
            if limit.steering[at]
            else places.cut_at(mean, masses.sum(0))
            for at, cut in enumerate(cuts)
        ]
        rule = Rule.of_groups([*own, self._unlimited.rule.of_group(-1)])
        return Tried(rule, self._curves.selected_at(cuts))

    def _refilled(self, mean: float, targets: Targets) -> tuple[np.ndarray, float]:
        """Cuts that fill what those who follow their mean leave of a capacity, and that mean."""
        assert self.goal.select
        limit, places, curves = self._limit, self._places, self._curves
        steering = curves.histogram * limit.steering[:, None, None]
        capacity = self.goal.select * curves.histogram.sum()
        taken = curves.selected[:, ~limit.steering].sum((1, 2))
        for _ in range(FOLLOWING_STEPS):
            tried, theirs = mean, taken[places.nearest(mean)]
            share = float(np.clip((capacity - theirs) / steering.sum(), 1e-9, 1))
            cuts = choose_cuts(CutCurves(steering, curves.worth, share), limit, targets)
            found = float(limit.following() @ places.scores[cuts])
            if abs(taken[places.nearest(found)] - theirs) <= capacity / 500:
                return cuts, found
            # The more rows follow, the more a whole step would overshoot.
            mean += (found - mean) * steering.sum() / curves.histogram.sum()
        return cuts, tried

    # Ties

    def _for_lottery(self, pieces: int) -> Places:
        masses = self.sums["histogram"].sum(1)
        own = masses[self._limit.steering] if self.goal.budget else []
        return Places.for_lottery(self.bins, np.vstack([masses.sum(0), *own]), pieces)

    def _in_pieces(self, split: Places, histogram: np.ndarray) -> Self:
        return replace(self, split=split, sums=self.sums | {"histogram": histogram})

    def _by_lot(self, found: Tried, targets: Targets) -> ByLot | None:
        limit, histogram = self._limit, self.sums["histogram"]
        if self.split or self.heads or self.noise_std:
            return None
        in_rows = histogram.sum(1, keepdims=True) * self.sums["rows"].sum() / histogram.sum()
        tied = in_rows >= TIED_ROWS
        if not tied.any() or coarseness(self._curves, limit, targets.aim) < 1:
            return None
        split = self._for_lottery(PIECES_TO_FORETELL)
        search = self._in_pieces(split, split.spread(histogram, tied))
        drawn = search._by_group(choose_cuts(search._curves, search._limit, targets), targets)
        labelled, rows = histogram[:, 1].any(), histogram.sum()

        def right(tried: Tried) -> float:
            if labelled:
                return float(
                    np.where([0, 1], tried.selected, limit.cells - tried.selected).sum() / rows
                )
            return 1 - float(abs(tried.selected - self._unlimited.selected).sum() / rows)

        by_lot = ByLot(
            selection_rate=drawn.selected.sum() / rows,
            accuracy=right(drawn) if labelled else None,
            gain=right(drawn) - right(found),
            reaches=not self._holds(found, targets),
        )
        worth_it = by_lot.reaches or by_lot.gain > COSTLY_TIES
        return by_lot if worth_it and self._holds(drawn, targets) else None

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
        if not self.split:
            return Worth.of(self.goal, self.bins, self.sums)
        whole = self.sums | {"histogram": self.split.merged(self.sums["histogram"])}
        return self.split.worth(Worth.of(self.goal, self.bins, whole))

    @cached_property
    def _places(self) -> Places:
        return self.split or Places.whole(self.bins)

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

    @cached_property
    def _unlimited(self) -> Tried:
        free = self._plain.free
        cut = self._places.cut(free[0], self.sums["histogram"].sum((0, 1)))
        return Tried(Rule.of_groups([cut]), self._plain.selected_at(free))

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
