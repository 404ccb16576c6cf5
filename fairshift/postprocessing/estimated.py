"""A rule over estimated groups that meets a limit on the true groups, by Newton's method.

Leaving the plain threshold by a change θ costs about ½ θ·H·θ, and moves the true rates by J·θ.
H and J are sums over the rows near the boundary. Each exchange tries many lengths of the step
that this model asks for, and measures H and J again.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fairshift.criteria import RATE_LABELS, Window, by_rate
from fairshift.metrics.compute import NEAR_CONSTANT_SHARE
from fairshift.models.rule import Rule
from fairshift.packing import Arrays
from fairshift.postprocessing.asking import Ask, Asking
from fairshift.postprocessing.goal import Limit, Targets
from fairshift.postprocessing.quadratic import minimise
from fairshift.queries.scores import Boundary, Candidates

FIRST_LENGTHS = np.array([0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5, 3, 4, 6])
LENGTHS = np.array([0.03, 0.08, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 0.95, 1, 1.05, 1.15, 1.4, 2, 3])
NEAR_SHARE, NEAR_ROWS = 0.25, 30
"""The rows that count as near: this share of the rarer decision's, and this many a parameter."""
DAMPING = 0.02
HIGHEST_PRICE = 2.0
CAPACITY_TOLERANCE = 0.01
PLAY = 0.02
"""The share of the limit within which a rule is on its aim."""
SETTLED = 3e-5
"""A step that promises less gain for each row than this is not worth an exchange."""


class Attempt(NamedTuple):
    """A rule that was tried. Gains are for each row."""

    change: np.ndarray
    selected: np.ndarray
    rates: np.ndarray
    share: float
    gain: float


class ShadowPrices(NamedTuple):
    """The gain that a unit of excess, or of share, would buy."""

    excess: float
    share: float


@dataclass(frozen=True)
class Newton:
    limit: Limit
    targets: Targets
    threshold: float
    """The best one with no limit."""
    heads: int
    """How many of the groups are estimated."""

    def run(
        self, known_cuts: np.ndarray, width: float, exchanges: int
    ) -> Asking[tuple[Rule, np.ndarray]]:
        """Starts from the cuts that known groups would get. Returns what it selects, too."""
        guess = self.imitating(known_cuts)
        changes, centre = FIRST_LENGTHS[:, None] * guess, guess
        tried: list[Attempt] = []
        stalls = 0
        for exchange in range(exchanges):
            boundary = Boundary(rule=self.rule(centre), width=width, directions=self.directions)
            (sums,) = yield [
                Ask(Candidates(rules=list(map(self.rule, changes)), boundary=boundary))
            ]
            tried += self._points(changes, sums)
            if not exchange:
                point = tried[int(FIRST_LENGTHS.searchsorted(1))]
                prices = self.step(point, sums)[1]
            tried = [one for one in tried if _is_of_use(one, tried[0])]
            before, point = point, max(tried, key=partial(self._merit, prices=prices))
            stalls = stalls + 1 if exchange and point is before else 0
            step, prices = self.step(point, sums)
            saving = -step @ sums["curvature"] @ (point.change + step / 2) / sums["cells"].sum()
            if self._shortfall(point):
                prices = prices._replace(excess=prices.excess * 2**stalls)
            elif stalls > 1 or (saving < SETTLED and self._is_on_aim(point)):
                break
            # After an exchange that found nothing better, look closer.
            step *= 0.6**stalls
            changes, centre = point.change + LENGTHS[:, None] * step, point.change + 0.7 * step
            width *= self._rescaling(point, sums)
        chosen = max(tried, key=lambda one: (-self._shortfall(one), self._merit(one, prices)))
        return self.rule(chosen.change), chosen.selected

    @cached_property
    def aim(self) -> Window:
        """It lies inside the bound, since steps land on either side of it."""
        aim, bound, _ = self.targets
        return aim._replace(room=aim.room - PLAY * self.limit.budget.gap * (aim == bound))

    @cached_property
    def moved(self) -> np.ndarray:
        """The (rate, group) that have a parameter."""
        return np.argwhere(self.limit.compared[:, : self.heads])

    @cached_property
    def directions(self) -> np.ndarray:
        """Parameter (k, g) adds P(g) · P(a label that counts in rate k) to a row's margin.

        A group that does not steer moves by the mean of the others.
        """
        negative, positive = RATE_LABELS[self.limit.budget.criterion][self.moved[:, 0]].T
        own = np.eye(self.heads)[self.moved[:, 1]]
        own += np.outer(
            self.limit.following()[self.moved[:, 1]], ~self.limit.steering[: self.heads]
        )
        by_group = np.hstack([own * (positive - negative)[:, None], -own * negative[:, None]])
        for_all = np.repeat([[0.0, -1.0]], self.heads, axis=1)
        return np.vstack([by_group, for_all]) if self.limit.goal.select else by_group

    def rule(self, change: np.ndarray) -> Rule:
        plain = np.array([[1], [self.threshold]])
        slopes, cuts = plain + (change @ self.directions).reshape(2, -1)
        return Rule(threshold=self.threshold, cuts=cuts.tolist(), slopes=slopes.tolist())

    def imitating(self, cuts: np.ndarray) -> np.ndarray:
        """The change that gives these cuts to people whose group is certain."""
        own = cuts[self.moved[:, 1]].clip(self.threshold / 10, 1)
        counted = RATE_LABELS[self.limit.budget.criterion].sum(0) @ np.array([1 - own, own])
        # No negative row lies at a cut of 1, so a false positive rate would need an endless change.
        least = max(min(self.threshold, 1 - self.threshold) / 10, 1e-9)
        change = np.zeros(len(self.directions))
        change[: len(own)] = (self.threshold - own) / counted.clip(least)
        return change

    def _points(self, changes: np.ndarray, sums: Arrays) -> list[Attempt]:
        rows, selected = sums["cells"].sum(), sums["selected"]
        shares = selected.sum((1, 2)) / rows
        gains = sums["scores"] / rows - self.threshold * shares
        rates = self.limit.rates(selected, sums["cells"])
        return [Attempt(*one) for one in zip(changes, selected, rates, shares, gains, strict=True)]

    def _is_on_aim(self, point: Attempt) -> bool:
        near = self.aim.excess(point.rates) <= PLAY * self.limit.budget.gap
        return bool(near and not self._missed(point))

    def _shortfall(self, point: Attempt) -> float:
        """How far it is from acceptable: beyond the bound, or well off the capacity."""
        excess = float(self.targets.bound.excess(point.rates)) - 1e-12
        off = self._missed(point) - 2 * CAPACITY_TOLERANCE * (self.limit.goal.select or 0)
        return max(excess, 0) + 10 * max(off, 0)

    def _missed(self, point: Attempt) -> float:
        wanted = self.limit.goal.select
        return max(abs(point.share - wanted) - CAPACITY_TOLERANCE * wanted, 0) if wanted else 0

    def _merit(self, point: Attempt, prices: ShadowPrices) -> float:
        excess = max(float(self.aim.excess(point.rates)), 0)
        fine = (2 * abs(prices.share) + self.threshold / 2) * self._missed(point)
        return point.gain - 2 * prices.excess * excess - fine

    def step(self, point: Attempt, sums: Arrays) -> tuple[np.ndarray, ShadowPrices]:
        """The variables are the step, each rate's highest and lowest, and the excess that stays."""
        rows, criterion, aim = sums["cells"].sum(), self.limit.budget.criterion, self.aim
        curvature = sums["curvature"] / rows
        # In these units every parameter has a curvature of 1, however small its group.
        units = 1 / np.sqrt(curvature.diagonal() + 1e-9 * curvature.trace() + 1e-30)
        curvature = curvature * units * units[:, None]
        response = np.moveaxis(sums["response"] * units, -1, 0)
        rate, group = np.nonzero(np.isfinite(point.rates))
        slopes = (by_rate(response, criterion) / by_rate(sums["cells"], criterion).clip(1e-30)).T
        slopes, rates = slopes[group, rate], point.rates[rate, group]

        size, own = len(units), (rate[:, None] == np.unique(rate)).astype(float)
        others, column, ends = np.zeros_like(own), np.zeros((len(own), 1)), own.shape[1]
        left = [
            np.r_[np.zeros(size), [aim.top] * ends, [-aim.bottom] * ends, -1],
            np.r_[np.zeros(size + 2 * ends), -1],
            np.hstack([slopes, -own, others, column]),
            np.hstack([-slopes, others, own, column]),
        ]
        right = [aim.room, 0, *-rates, *rates]
        if wanted := self.limit.goal.select:
            more = np.r_[response.sum((1, 2)) / rows, np.zeros(2 * ends + 1)]
            lacking, play = wanted - point.share, CAPACITY_TOLERANCE * wanted / 4
            left, right = [*left, more, -more], [*right, lacking + play, play - lacking]
        quadratic = np.pad(curvature + DAMPING * np.eye(size), (0, 2 * ends + 1))
        linear = np.r_[curvature @ (point.change / units), np.zeros(2 * ends), HIGHEST_PRICE]
        found, multipliers = minimise(quadratic, linear, np.vstack(left), np.array(right))
        share_price = multipliers[-2] - multipliers[-1] if wanted else 0
        return found[:size] * units, ShadowPrices(multipliers[0], share_price)

    def _rescaling(self, point: Attempt, sums: Arrays) -> float:
        """By how much to widen the kernel, for it to hold the rows that it should."""
        for_parameters = NEAR_ROWS * len(self.directions) / self.limit.sums["rows"].sum()
        wanted = max(NEAR_SHARE * min(point.share, 1 - point.share), min(for_parameters, 0.3))
        return float(np.clip(wanted * sums["cells"].sum() / max(sums["near"], 1e-30), 0.25, 4))


def _is_of_use(point: Attempt, unlimited: Attempt) -> bool:
    """A near-constant rule meets any limit, and is worth less than a near miss."""
    selects = point.share >= NEAR_CONSTANT_SHARE * unlimited.share
    return selects and 1 - point.share >= NEAR_CONSTANT_SHARE * (1 - unlimited.share)
