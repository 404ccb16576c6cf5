"""A private run's rule, from a few noisy counts of the scores and of trial rules' decisions."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from fairshift.criteria import by_rate
from fairshift.metrics.noisy import NoisyTally, rebinned, without_negatives
from fairshift.models.rule import Rule
from fairshift.postprocessing.fitted import FittedRules
from fairshift.postprocessing.goal import Goal, Targets
from fairshift.postprocessing.known import Curves, choose_cuts, set_targets
from fairshift.postprocessing.noisy import NoisyLimit, NoisySearch
from fairshift.postprocessing.search import FittedRule
from fairshift.postprocessing.worth import Bins
from fairshift.protocol.releases import Decisions, Response, Scorer, Scores, Turns, Wanted
from fairshift.server.private.asker import Ask, Asker, Noisy
from fairshift.server.private.scorer import Reach
from fairshift.sites.splits import Part

SURVEY, FIT, CHECK = 0.25, 0.45, 0.3
"""Shares of the rule's cost: for a histogram, for closer looks, and to check the result."""
STEERS = 20
"""A group steers if the rows behind its rates are this many spreads of their noise. With fewer,
its cut would follow the noise, and serve it worse than the common threshold."""
LINE, LINE_STEPS = 4.0, 6
"""Estimated groups are tried up to so many times as far as known ones would have to go."""
CLOSE = 0.06
"""A closer look has a bin for this share of a group on each side of its cut."""


@dataclass(frozen=True)
class RuleFitter:
    asker: Asker
    goal: Goal
    scorer: Scorer
    reach: Reach
    counts: np.ndarray
    """Of the rows in `parts`, by (group, label)."""
    parts: list[Part]
    share: float

    def fit(self) -> tuple[FittedRules, NoisyTally]:
        """With what the rule decides on its own rows, counted afresh."""
        histogram = self._statistics()
        if self.goal.select and not self.goal.budget:
            cuts = self._curves(histogram).free
            histogram = self._closer(histogram, cuts)
        plain = self._curves(histogram)
        unlimited = Rule(threshold=self._bins.edges[plain.free[0]])
        fitted, limit = FittedRule(rule=unlimited, unlimited=unlimited), self._limit(histogram)
        targets = None
        if limit:
            fitted.limit = limit.budget.limit
            fitted.steering = np.flatnonzero(limit.compared.any(0)).tolist()
            fitted.confident = False if self.goal.confidence else None
        if limit and fitted.steering:
            targets = set_targets(plain, limit)
            fitted.rule = self._within(limit, targets, histogram, unlimited)
        decisions = Decisions(scorer=self.scorer, cells=self._cells, rule=fitted.rule)
        checked = self._ask("check", decisions, CHECK)
        tally = NoisyTally.of_release(checked.values, checked.spread)
        if limit and targets and self.goal.confidence:
            excess = targets.bound.excess(limit.rates(tally.selected, tally.rows))
            borne_out = excess <= np.sqrt(2) * limit.noise_error(0.95)
            fitted.confident = bool(borne_out and not targets.rows_needed)
            fitted.rows_needed = targets.rows_needed
        goal = limit.goal if limit else self.goal
        return FittedRules(shared=fitted, parts=self.parts, goal=goal, each_site=False), tally

    def _within(
        self, limit: NoisyLimit, targets: Targets, histogram: np.ndarray, unlimited: Rule
    ) -> Rule:
        cuts = self._cuts(histogram, limit, targets)
        if self.scorer.group is None:
            cuts = self._cuts(histogram := self._closer(histogram, cuts), limit, targets)
            return Rule(threshold=unlimited.threshold, cuts=self._bins.edges[cuts].tolist())
        threshold = float(np.clip(unlimited.threshold, 1e-6, 1))
        search = NoisySearch(limit, targets, threshold, len(histogram))
        return self._estimated(search, LINE * search.line(self._bins.edges[cuts]))

    def _estimated(self, search: NoisySearch, line: np.ndarray) -> Rule:
        about = {"scorer": self.scorer, "cells": self._cells}
        rounds = 1 if len(search.directions) <= 2 else 2
        ends = {"start": search.rule(0 * line), "end": search.rule(line)}
        turns = self._ask("line", Turns(**about, **ends, steps=LINE_STEPS), FIT / 4)
        refused, selected = np.split(self._possible(turns.values), 2, axis=-1)
        moves = np.concatenate(
            [selected.sum(-1, keepdims=True), (refused - selected)[..., :-1]], -1
        )
        change = line * search.first_within(np.moveaxis(moves.cumsum(-1), -1, 0))
        width = max(min(search.threshold, 1 - search.threshold) / 4, 1e-4)
        for at in range(rounds):
            rule, directions = search.rule(change), search.directions
            near = Response(**about, rule=rule, width=width, directions=directions)
            decided, response = self.asker.once(
                "rule",
                f"step {at}",
                Ask(Decisions(**about, rule=rule), self.parts, self.share * FIT * 0.6 / rounds),
                Ask(near, self.parts, self.share * FIT * 0.15 / rounds),
            )
            unit = 1 / (np.pi * width)
            slopes = self._both_labels(response.values) * unit
            change = search.stepped(
                change, self._possible(decided.values), slopes, response.spread * unit
            )
        return search.rule(change)

    def _statistics(self) -> np.ndarray:
        """The scores by (group, label, bin), on the usual fine bins."""
        groups = self._cells[0]
        edges = self.reach.edges(
            self.counts.sum() / groups / self.asker.spread(self.share * SURVEY)
        )
        wanted = Scores(
            scorer=self.scorer, cells=self._cells, edges=np.tile(edges[1:-1], (groups, 1))
        )
        coarse = self._possible(self._ask("survey", wanted, SURVEY).values)
        fine = [[rebinned(own, edges, self._logits) for own in group] for group in coarse]
        # So that a closer look finds a place for rows wherever it meets them.
        return np.array(fine) + 1e-6 * (np.arange(2) < self._cells[1])[:, None]

    def _closer(self, histogram: np.ndarray, cuts: np.ndarray) -> np.ndarray:
        """The same, scaled to new counts on each side of the cuts."""
        below = histogram.sum(1).cumsum(1) / histogram.sum((1, 2))[:, None]
        ends = []
        for own, cut in zip(below, cuts.clip(1, below.shape[1] - 1), strict=True):
            reach = min(CLOSE, own[cut - 1] / 2, (1 - own[cut - 1]) / 2)
            low, high = own.searchsorted([own[cut - 1] - reach, own[cut - 1] + reach])
            ends.append([min(low, cut), cut, max(high + 1, cut)])
        wanted = Scores(scorer=self.scorer, cells=self._cells, edges=self._logits[ends])
        counts, scaled = self._possible(self._ask("closer", wanted, FIT).values), histogram.copy()
        for group, own in enumerate(ends):
            for at, piece in enumerate(np.split(scaled[group], own, axis=1)):
                piece *= (counts[group, :, at] / piece.sum(1).clip(1e-12))[:, None]
        return scaled

    def _cuts(self, histogram: np.ndarray, limit: NoisyLimit, targets: Targets) -> np.ndarray:
        # The rates divide by the rows of this very histogram.
        limit = replace(limit, census=limit.census | {"histogram": histogram})
        return choose_cuts(self._curves(histogram), limit, targets)

    def _curves(self, histogram: np.ndarray) -> Curves:
        worth = np.tile(self._bins.values - self.goal.threshold, (len(histogram), 1))
        return Curves(histogram, worth, self.goal.select)

    def _limit(self, histogram: np.ndarray) -> NoisyLimit | None:
        if not (budget := self.goal.budget):
            return None
        noise, rows = self.asker.spread(self.share * FIT * 0.6), self.counts.sum(1)
        behind = by_rate(self.counts, budget.criterion)
        least = max(self.goal.min_group, round(STEERS * noise))
        census = {
            "histogram": histogram,
            "rows": rows * (behind.min(0) >= STEERS * noise),
            "squares": behind,
        }
        return NoisyLimit(replace(self.goal, min_group=least), budget, census, noise)

    def _ask(self, step: str, wanted: Wanted, share: float) -> Noisy:
        return self.asker.once("rule", step, Ask(wanted, self.parts, self.share * share))[0]

    def _possible(self, counts: np.ndarray) -> np.ndarray:
        """No count is negative, and each cell keeps its total."""
        nearest = [[without_negatives(own, max(own.sum(), 1)) for own in group] for group in counts]
        return self._both_labels(np.array(nearest))

    def _both_labels(self, sums: np.ndarray) -> np.ndarray:
        return np.pad(sums, [(0, 0), (0, 2 - sums.shape[1]), (0, 0)])

    @property
    def _cells(self) -> tuple[int, int]:
        """Counts that need not be told apart are merged, and so get noise once."""
        return len(self.counts), 1 if self.goal.criterion == "dp" else 2

    @cached_property
    def _bins(self) -> Bins:
        return Bins.fixed(self.goal.threshold)

    @cached_property
    def _logits(self) -> np.ndarray:
        """Of the bins' edges."""
        return np.asarray(special.logit(self._bins.edges.clip(0, 1)).clip(-1e3, 1e3))
