"""The multipliers of `constrained` in a private run. They follow noisy counts of decisions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from fairshift.criteria import Budget, by_rate, ratio
from fairshift.models.rule import Rule
from fairshift.packing import Record
from fairshift.postprocessing.noisy import STEERS
from fairshift.queries.bounded import ClippedGradient, DecisionCounts
from fairshift.strategies.constrained import Constrained

GAIN = 5.0
"""Times the usual step. It stays fixed, since noise would pass for overshooting."""
CAPACITY_GAIN = 1.0
"""The threshold's move in logits, for each logit by which the share selected is off."""


class Prices(Record):
    multipliers: np.ndarray
    change: np.ndarray
    threshold: float
    """As a logit, as is its `mean` over the rounds, which goes with the mean of their models."""
    mean: float


@dataclass(frozen=True)
class NoisyPricing:
    method: Constrained
    budget: Budget
    counts: np.ndarray
    """Training rows by (group, label)."""
    min_group: int
    noise_std: float
    """That one count would get for the cost of all the rounds."""

    def start(self, threshold: float) -> Prices:
        zeros = np.zeros((len(self.budget.signs), len(self.counts), len(self.counts)))
        if select := self.method.select:
            # The first model gives everyone the base rate, and later ones spread around it.
            threshold = float(np.diff(np.log(self.counts.sum(0)))[0] - special.logit(select))
        return Prices(multipliers=zeros, change=zeros, threshold=threshold, mean=threshold)

    def priced(self, gradient: ClippedGradient, state: Prices) -> ClippedGradient:
        multipliers = (state.multipliers + self.method.damping * state.change).clip(0)
        prices = self.method.aimed(self.budget).prices(multipliers, self.counts).clip(-1e3, 1e3)
        return gradient.model_copy(update={"prices": prices, "turning_logit": state.threshold})

    def query(self, state: Prices) -> DecisionCounts:
        """Labels that need not be told apart are merged, and so get noise once."""
        cells = len(self.counts), 1 if self.budget.criterion == "dp" else 2
        return DecisionCounts(cells=cells, rule=Rule(threshold=special.expit(state.threshold)))

    def stepped(self, state: Prices, decided: np.ndarray, round_number: int) -> Prices:
        """From the counts by (group, label, decision) of the model that went out."""
        mean = state.mean + (state.threshold - state.mean) * 2 / (round_number + 1)
        if round_number == 1:  # That model decides the same for everyone.
            return state.model_copy(update={"mean": mean})
        labels = [(0, 0), (0, 2 - decided.shape[1])]
        refused, selected = (np.pad(decided[..., at], labels) for at in (0, 1))
        behind = by_rate(self.counts, self.budget.criterion)
        # The sizes are known better than from one round, and so the estimate has no bias.
        rates = 0.5 + ratio(by_rate(selected - refused, self.budget.criterion), 2 * behind)
        rates = np.where(self._steering, rates, np.nan)
        change = GAIN * self.method.step(self.budget, rates, self._steering, self.counts)
        threshold = state.threshold
        if select := self.method.select:
            share = 0.5 + (selected - refused).sum() / (2 * self.counts.sum())
            off = (share - select) / (select * (1 - select))
            threshold += CAPACITY_GAIN * float(np.clip(off, -0.5, 0.5))
        multipliers = (state.multipliers + change).clip(0)
        return Prices(multipliers=multipliers, change=change, threshold=threshold, mean=mean)

    @cached_property
    def _steering(self) -> np.ndarray:
        behind = by_rate(self.counts, self.budget.criterion).min(0)
        return (behind >= STEERS * self.noise_std) & (self.counts.sum(1) >= self.min_group)
