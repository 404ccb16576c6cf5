"""The parts of fitting a rule that change when its sums carry noise, and each costs privacy."""

from dataclasses import dataclass, replace

import numpy as np

from fairshift.criteria import by_rate, ratio
from fairshift.models.rule import Rule
from fairshift.postprocessing.estimated import Point, Search
from fairshift.postprocessing.goal import DRAWS, Limit, Targets

LIKELY = 0.85
"""The aim leaves room for the noise with this probability, as far as half of the aim allows."""


@dataclass(frozen=True)
class NoisyLimit(Limit):
    noise: float
    """The spread of the count behind a rate, in the last sums that the rule is fitted to."""

    def targets(self, rates: np.ndarray) -> Targets:
        """The usual aim moves inwards, by the noise of the fit and of the check that follows."""
        level = np.nansum(rates, 1, keepdims=True) / self.compared.sum(1, keepdims=True).clip(1)
        room = max(-float(self.budget.window.excess(level)), 1e-9)
        left = 1 - np.sqrt(2) * self.noise_error(LIKELY) / room
        goal = replace(self.goal, aim=float(np.clip(left, self.goal.aim / 2, self.goal.aim)))
        return Limit.targets(replace(self, goal=goal), rates)

    def noise_error(self, probability: float) -> float:
        """How far the noise can move the excess."""
        rows = by_rate(self.cells, self.budget.criterion) * self.compared
        errors = np.random.default_rng(0).standard_normal((DRAWS, *rows.shape))
        excesses = self.budget.window._replace(room=0).excess(errors * ratio(self.noise, rows))
        return max(float(np.quantile(excesses, probability)), 0)

    def _sampling_error(self, rates: np.ndarray) -> float:
        assert self.goal.confidence
        noise = self.noise_error(self.goal.confidence)
        return float(np.hypot(super()._sampling_error(rates), noise))


@dataclass(frozen=True)
class NoisySearch(Search):
    """One search along a line, and then whole Newton steps. Picking the best of many noisy trials
    would pick the luckiest."""

    @property
    def directions(self) -> np.ndarray:
        return self._directions

    def rule(self, change: np.ndarray) -> Rule:
        return self._rule(change)

    def line(self, known_cuts: np.ndarray) -> np.ndarray:
        return self._imitating(known_cuts)

    def first_within(self, selected: np.ndarray) -> float:
        """The share of a line at which the aim is reached, or else come nearest to.

        `selected` is by (point, group, label), at evenly spaced points.
        """
        shares, points = np.linspace(0, 1, 201), np.linspace(0, 1, len(selected))
        between = np.array([np.interp(shares, points, one) for one in np.eye(len(points))]).T
        excess = self._aim.excess(self.limit.rates(np.tensordot(between, selected, 1)))
        return float(shares[excess.clip(0).argmin()])

    def stepped(
        self, change: np.ndarray, decided: np.ndarray, response: np.ndarray, noise: float
    ) -> np.ndarray:
        """From the rule's counts by (group, label, decision), and its response with that noise."""
        cells, selected = decided.sum(-1), decided[..., 1]
        # A parameter adds a cell's estimated chance to the margin, so the cell's own response
        # stands in for the curvature.
        own = by_rate(np.moveaxis(response, -1, 0), self.limit.budget.criterion)
        rows = own[:, self._moved[:, 0], self._moved[:, 1]].T
        rows = np.vstack([rows, response.sum((0, 1))])[: len(change)]
        sizes, axes = np.linalg.eigh((rows + rows.T) / 2)
        curvature = (axes * sizes.clip(2 * noise)) @ axes.T
        rates, share = self.limit.rates(selected, cells), selected.sum() / cells.sum()
        sums = {"cells": cells, "curvature": curvature, "response": response}
        step, _ = self._step(Point(change, selected, rates, share, 0), sums)
        longest = max(abs(change).max(), self.threshold / 2) / 2
        return change + step / max(abs(step).max() / longest, 1)
