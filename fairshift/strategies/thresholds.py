"""FedAvg, then a threshold for each group (after Hardt, Price and Srebro, 2016)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from fairshift.criteria import Budget, by_rate, ratio
from fairshift.errors import InputError
from fairshift.metrics.tally import EDGES
from fairshift.settings import BudgetText, Settings
from fairshift.strategies.fedavg import FedAvg

if TYPE_CHECKING:
    from fairshift.strategies.federation import Federation, Feedback

CUTS = np.r_[0, EDGES, np.nextafter(1, 2)]
"""The thresholds that a histogram can judge exactly, from "everyone" to "no one"."""


class Thresholds(FedAvg):
    """The most accurate thresholds within the budget, on the training and validation rows."""

    needs = {"histograms"}

    budget: BudgetText = Field(description="--budget KIND=GAP, as in --budget dp=0.02")

    def limit(self) -> Budget:
        return Budget.parse(self.budget)

    def check(
        self, settings: Settings, *, sites: Sequence[str], groups: Sequence[str], numbers: int
    ) -> list[str]:
        if settings.selection != "last":
            raise InputError("thresholds are fitted to the last model. Use selection=last.")
        return [f"This model needs {' and '.join(settings.sensitive)} at prediction time."]

    def thresholds(self, federation: Federation, feedback: Feedback) -> np.ndarray:
        histogram = (feedback.train + feedback.validation).histogram
        assert histogram is not None
        return best_thresholds(histogram, federation.class_weights[0], self.limit())


def best_thresholds(histogram: np.ndarray, class_weights: np.ndarray, budget: Budget) -> np.ndarray:
    """Slides windows as wide as the budget over the rates; in each, groups choose on their own."""
    from_top = np.pad(histogram, [(0, 0), (0, 0), (0, 1)])[..., ::-1].cumsum(-1)[..., ::-1]
    selected = from_top.transpose(2, 0, 1)
    gains = selected @ (class_weights * [-1, 1])
    rates = ratio(by_rate(selected, budget.criterion), by_rate(selected[0], budget.criterion))
    lows, widths = _windows(budget)

    def allowed(group: int, window: int | slice) -> tuple[np.ndarray, np.ndarray]:
        """Rates fall as the cut rises, so a window allows one range of cuts."""
        first, end = (
            np.zeros_like(lows[0, window], int),
            np.full_like(lows[0, window], len(CUTS), int),
        )
        for rising, low, width in zip(-rates[..., group].T, lows, widths, strict=True):
            if not np.isnan(rising[0]):
                first = np.maximum(first, rising.searchsorted(-(low + width)[window]))
                end = np.minimum(end, rising.searchsorted(-low[window], "right"))
        return first, end

    groups, starts = range(len(histogram)), np.arange(len(CUTS) + 1)[:, None]
    totals = np.zeros(lows.shape[1])
    for group in groups:
        reachable = np.where(starts < starts.T, np.r_[0, gains[:, group]], -np.inf)
        totals += np.maximum.accumulate(reachable, axis=1)[allowed(group, slice(None))]
    spans = [allowed(group, int(totals.argmax())) for group in groups]
    return CUTS[[first + gains[first:end, g].argmax() for g, (first, end) in enumerate(spans)]]


def _windows(budget: Budget) -> tuple[np.ndarray, np.ndarray]:
    """Lower ends and widths, as (rate, window). Equalized odds shares its budget between two."""
    if budget.criterion != "eo":
        lows = np.linspace(0, 1, 20_001)[None]
        return lows, np.full_like(lows, budget.gap)
    steps = np.linspace(0, 1, 401)
    *corners, part = (axis.ravel() for axis in np.meshgrid(steps, steps, np.linspace(0, 1, 9)))
    return np.array(corners), budget.gap * np.array([part, 1 - part])
