"""The steps of fitting a rule that change when every sum carries noise, and costs privacy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from fairshift.criteria import by_rate
from fairshift.metrics.noisy import NoisyTally, rebinned, without_negatives
from fairshift.models.rule import Rule
from fairshift.models.trained import NoisyProfile
from fairshift.postprocessing.asking import Ask, Asking
from fairshift.postprocessing.estimated import Attempt, Newton
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import RuleSearch
from fairshift.postprocessing.worth import Bins
from fairshift.queries.bounded import SUMS, DecisionCounts, Response, ScoreCounts, TurningPoints

COARSE, FIT, CHECK = 0.25, 0.45, 0.3
"""Shares of the rule's cost: for a histogram, for closer looks, and to check the result."""
FOR_DECISIONS, FOR_RESPONSE = 0.6, 0.15
"""Shares of `FIT`. The rest is for the search along a line."""

STEERS = 20
"""A group steers if the rows behind its rates are this many times their noise. With fewer, its cut
would follow the noise, and serve it worse than the common threshold."""

LINE, LINE_STEPS = 4.0, 6
"""Estimated groups are tried up to so many times as far as known ones would have to go."""

CLOSE = 0.06
"""A closer look has a bin for this share of a group on each side of its cut."""


@dataclass(frozen=True)
class Allowance:
    """The share of a run's cost that its rule may spend."""

    share: float
    noise_of: Callable[[float], float]
    """The standard deviation of a total's noise, for a share of the run's cost."""

    def noise_std(self, part: float) -> float:
        return self.noise_of(self.share * part)

    def check(self, rule: Rule, goal: Goal, groups: int) -> Ask:
        """What a rule decides on its own rows, counted afresh."""
        query = DecisionCounts(cells=_cells(goal, groups), rule=rule)
        return Ask(query, "check", self.share * CHECK)


@dataclass(frozen=True, kw_only=True)
class NoisyRuleSearch(RuleSearch):
    """For estimated groups it searches one line, and then takes whole Newton steps. Picking the
    best of many noisy candidates would pick the luckiest."""

    allowance: Allowance

    @classmethod
    def start(
        cls, goal: Goal, profile: NoisyProfile, counts: np.ndarray, allowance: Allowance
    ) -> Asking[Self]:
        """From a coarse histogram. `counts` are of the rule's rows, by (group, label)."""
        goal, groups = replace(goal, calibrate=False), len(counts)
        bins, cells = Bins.fixed(goal.threshold), _cells(goal, groups)
        edges = profile.edges(counts.sum() / groups / allowance.noise_std(COARSE))
        if profile.listed is not None:
            bins = Bins.of(special.expit(profile.listed), goal.threshold)
            edges = _logits(bins)
        query = ScoreCounts(cells=cells, edges=np.tile(edges[1:-1], (groups, 1)))
        (coarse,) = yield [Ask(query, "survey", allowance.share * COARSE)]
        logits = _logits(bins)
        fine = [[rebinned(own, edges, logits) for own in one] for one in _possible(coarse[SUMS])]
        noise_std = allowance.noise_std(FIT * FOR_DECISIONS)
        behind = by_rate(counts, goal.criterion)
        clear = behind.min(0) >= STEERS * noise_std
        sums = {
            # So that a closer look finds a place for rows wherever it meets them.
            "histogram": np.array(fine) + 1e-6 * (np.arange(2) < cells[1])[:, None],
            "rows": counts.sum(1) * clear,
            "people": counts * clear[:, None],
            "squares": behind,
        }
        if goal.budget:
            goal = replace(goal, min_group=max(goal.min_group, round(STEERS * noise_std)))
        return cls(goal, bins, sums, noise_std=noise_std, allowance=allowance)

    def _closer(self, cuts: np.ndarray) -> Asking[Self]:
        """The histogram is scaled to new counts on each side of the cuts."""
        histogram, ends = self.sums["histogram"].copy(), []
        below = histogram.sum(1).cumsum(1) / histogram.sum((1, 2))[:, None]
        for own, cut in zip(below, cuts.clip(1, below.shape[1] - 1), strict=True):
            reach = min(CLOSE, own[cut - 1] / 2, (1 - own[cut - 1]) / 2)
            low, high = own.searchsorted([own[cut - 1] - reach, own[cut - 1] + reach])
            ends.append([min(low, cut), cut, max(high + 1, cut)])
        query = ScoreCounts(cells=self._cells, edges=_logits(self.bins)[ends])
        (sums,) = yield [Ask(query, "closer", self.allowance.share * FIT)]
        for group, counts in enumerate(_possible(sums[SUMS])):
            for at, piece in enumerate(np.split(histogram[group], ends[group], axis=1)):
                piece *= (counts[:, at] / piece.sum(1).clip(1e-12))[:, None]
        return replace(self, sums=self.sums | {"histogram": histogram})

    def _estimating(
        self, newton: Newton, known_cuts: np.ndarray
    ) -> Asking[tuple[Rule, np.ndarray]]:
        line, cells = LINE * newton.imitating(known_cuts), self._cells
        start, end = newton.rule(0 * line), newton.rule(line)
        query = TurningPoints(cells=cells, start=start, end=end, steps=LINE_STEPS)
        (turns,) = yield [Ask(query, "line", self.allowance.share * FIT / 4)]
        change = line * _first_within(newton, _possible(turns[SUMS]))

        steps = 1 if len(newton.directions) <= 2 else 2
        width = max(min(newton.threshold, 1 - newton.threshold) / 4, 1e-4)
        share, unit = self.allowance.share * FIT / steps, 1 / (np.pi * width)
        for at in range(steps):
            rule = newton.rule(change)
            near = Response(cells=cells, rule=rule, width=width, directions=newton.directions)
            decided, response = yield [
                Ask(DecisionCounts(cells=cells, rule=rule), f"step {at}", share * FOR_DECISIONS),
                Ask(near, f"step {at}", share * FOR_RESPONSE),
            ]
            counts, noise = _possible(decided[SUMS]), self.allowance.noise_of(share * FOR_RESPONSE)
            change = _stepped(
                newton, change, counts, _both_labels(response[SUMS]) * unit, noise * unit
            )
        return newton.rule(change), counts[..., 1]

    def _checked(self, rule: Rule, selected: np.ndarray) -> Asking[np.ndarray]:
        (sums,) = yield [self.allowance.check(rule, self.goal, self._cells[0])]
        tally = NoisyTally.of_release(sums[SUMS], self.allowance.noise_std(CHECK))
        return self._limit.rates(tally.selected, tally.rows)

    @property
    def _cells(self) -> tuple[int, int]:
        return _cells(self.goal, len(self.sums["histogram"]))


def _first_within(newton: Newton, turns: np.ndarray) -> float:
    """The share of the line at which the aim is reached, or else come nearest to."""
    refused, selected = np.split(turns, 2, axis=-1)
    moves = np.concatenate([selected.sum(-1, keepdims=True), (refused - selected)[..., :-1]], -1)
    along = np.moveaxis(moves.cumsum(-1), -1, 0)
    shares, points = np.linspace(0, 1, 201), np.linspace(0, 1, len(along))
    between = np.array([np.interp(shares, points, one) for one in np.eye(len(points))]).T
    excess = newton.aim.excess(newton.limit.rates(np.tensordot(between, along, 1)))
    return float(shares[excess.clip(0).argmin()])


def _stepped(
    newton: Newton, change: np.ndarray, decided: np.ndarray, response: np.ndarray, noise_std: float
) -> np.ndarray:
    """From the rule's counts by (group, label, decision), and its response with that noise."""
    cells, selected = decided.sum(-1), decided[..., 1]
    # A parameter adds a cell's estimated chance to the margin, so the cell's own response stands
    # in for the curvature.
    own = by_rate(np.moveaxis(response, -1, 0), newton.limit.budget.criterion)
    rows = own[:, newton.moved[:, 0], newton.moved[:, 1]].T
    rows = np.vstack([rows, response.sum((0, 1))])[: len(change)]
    sizes, axes = np.linalg.eigh((rows + rows.T) / 2)
    curvature = (axes * sizes.clip(2 * noise_std)) @ axes.T
    rates, share = newton.limit.rates(selected, cells), selected.sum() / cells.sum()
    sums = {"cells": cells, "curvature": curvature, "response": response}
    step, _ = newton.step(Attempt(change, selected, rates, share, 0), sums)
    longest = max(abs(change).max(), newton.threshold / 2) / 2
    return change + step / max(abs(step).max() / longest, 1)


def _cells(goal: Goal, groups: int) -> tuple[int, int]:
    """Counts that need not be told apart are merged, and so get noise once."""
    return groups, 1 if goal.criterion == "dp" else 2


def _possible(counts: np.ndarray) -> np.ndarray:
    """No count is negative, and each cell keeps its total."""
    nearest = [[without_negatives(own, max(own.sum(), 1)) for own in group] for group in counts]
    return _both_labels(np.array(nearest))


def _both_labels(sums: np.ndarray) -> np.ndarray:
    return np.pad(sums, [(0, 0), (0, 2 - sums.shape[1]), (0, 0)])


def _logits(bins: Bins) -> np.ndarray:
    return np.asarray(special.logit(bins.edges.clip(0, 1)).clip(-1e3, 1e3))
