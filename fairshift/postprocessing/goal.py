"""What a rule is asked to do, and the limits that follow for the rows at hand."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairshift.criteria import Budget, Criterion, Window, by_rate, can_steer, ratio
from fairshift.models.rule import Rule
from fairshift.packing import Arrays

DRAWS = 4000
LIKELY = 0.85
"""The aim leaves room for noise with this probability, as far as half of the aim allows."""
ROOM_TO_LEAVE = 0.2
"""Enough rows are those whose sampling error leaves this share of a limit to the rule."""


@dataclass(frozen=True)
class Goal:
    budget: Budget | None = None
    threshold: float = 0.5
    """On the scores' own scale: where decisions would change with no limit."""
    select: float | None = None
    """The share of people to select. It replaces the threshold."""
    confidence: float | None = None
    """The probability with which the limit is to hold for new people. It replaces the aim."""
    aim: float = 0.8
    """The share of the limit to use."""
    min_group: int = 30
    """The fewest people behind a rate, for its group to steer."""
    calibrate: bool = False
    """Whether the rows' labels say what a score is worth. Otherwise it is taken at its word."""
    cost: float | None = None
    """With `calibrate`: select those whose chance of a positive label is at least this. With
    None, it is the chance that a score at the threshold has."""
    fallback: Rule | None = None
    """For rows that have no two groups to compare."""
    today: Rule | None = None
    """What decides now, if that is not one threshold. A rule that misses is never less fair."""
    lottery: bool = False
    """Whether the rows' draws may split a tie."""

    @property
    def criterion(self) -> Criterion:
        return self.budget.criterion if self.budget else "dp"


class Targets(NamedTuple):
    aim: Window
    bound: Window
    """What must hold."""
    rows_needed: int | None = None
    """How many rows would do, if these are too few for the confidence."""


@dataclass(frozen=True)
class Limit:
    """A goal's budget, on the groups that are large enough to steer."""

    goal: Goal
    budget: Budget
    sums: Arrays
    """Those of a `ScoreHistogram`."""
    noise_std: float = 0
    """Of the count behind a rate, in the last sums that the rule is fitted to."""

    @cached_property
    def cells(self) -> np.ndarray:
        return self.sums["histogram"].sum(-1)

    @cached_property
    def compared(self) -> np.ndarray:
        """Which (rate, group) are defined, and have another to be compared with."""
        large = can_steer(self.sums["people"], self.budget.criterion, self.goal.min_group)
        defined = (by_rate(self.cells, self.budget.criterion) > 0) & large
        return defined & (defined.sum(1, keepdims=True) > 1)

    @cached_property
    def steering(self) -> np.ndarray:
        return np.asarray(self.compared.any(0))

    def gap(self, selected: np.ndarray) -> float:
        """From (group, label). Infinite where undefined."""
        gap = self.budget.gap_of(self.rates(selected)[self.compared.any(1)])
        return math.inf if math.isnan(gap) else gap

    def following(self) -> np.ndarray:
        """Each group's weight in the mean threshold, which the groups that do not steer get."""
        rows = self.sums["rows"] * self.steering
        return np.asarray(rows / rows.sum())

    def rates(self, selected: np.ndarray, cells: np.ndarray | None = None) -> np.ndarray:
        """From (..., group, label) to (..., rate, group), with NaN where it is not compared."""
        rows = by_rate(self.cells if cells is None else cells, self.budget.criterion)
        return ratio(by_rate(selected, self.budget.criterion), rows * self.compared)

    def targets(self, rates: np.ndarray) -> Targets:
        """For a rule with about these rates, on which their sampling error depends."""
        window = self.budget.window
        level = np.nansum(rates, 1, keepdims=True) / self.compared.sum(1, keepdims=True).clip(1)
        room = -float(window.excess(level))
        if not self.goal.confidence:
            # There is noise in the fit, and in the check that follows.
            left = 1 - np.sqrt(2) * self.noise_error(LIKELY) / max(room, 1e-9)
            aim = float(np.clip(left, self.goal.aim / 2, self.goal.aim))
            return Targets(self.budget._replace(gap=aim * self.budget.gap).window, window)
        error = float(np.hypot(self._sampling_error(rates), self.noise_error(self.goal.confidence)))
        if error < room:
            tightened = window._replace(room=window.room - error)
            return Targets(tightened, tightened)
        factor = (error / max((1 - ROOM_TO_LEAVE) * room, 1e-4)) ** 2
        needed = 100 * math.ceil(factor * self.sums["rows"].sum() / 100)
        # Too few rows for the promise are no reason to aim loosely.
        return Targets(
            window._replace(room=window.room - (1 - ROOM_TO_LEAVE) * room), window, needed
        )

    def _sampling_error(self, rates: np.ndarray) -> float:
        """The true excess is at most the measured one plus that of the rates' errors.

        This is the quantile of the latter, which is sharper than a bound for each pair.
        """
        assert self.goal.confidence
        sizes = ratio(by_rate(self.cells, self.budget.criterion) ** 2, self.sums["squares"])
        # Agresti and Coull's four imagined rows keep a rate of 0 or 1 from looking certain.
        padded = (rates * sizes + 2) / (sizes + 4)
        return self._quantile(np.sqrt(padded * (1 - padded) / sizes), self.goal.confidence)

    def noise_error(self, probability: float) -> float:
        """How far the noise can move the excess."""
        if not self.noise_std:
            return 0
        rows = by_rate(self.cells, self.budget.criterion) * self.compared
        return self._quantile(ratio(self.noise_std, rows), probability)

    def _quantile(self, stds: np.ndarray, probability: float) -> float:
        """Of the excess that normal errors of the rates would have by themselves."""
        errors = np.random.default_rng(0).standard_normal((DRAWS, *stds.shape)) * stds
        excesses = self.budget.window._replace(room=0).excess(errors)
        return max(float(np.quantile(excesses, probability)), 0)
