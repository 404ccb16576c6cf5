"""A threshold for each group, from one histogram of the scores.

A rule is within a limit if all groups' rates lie in one window. Within a given window each group
takes the allowed cut that is nearest its own best, so only the windows have to be searched.
Unlike multipliers, this also serves tied scores, and equalized odds, whose choices are not convex.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fairshift.criteria import Window
from fairshift.postprocessing.goal import Limit, Targets

MOST_ANCHORS = {1: 8192, 2: 768}
"""By the number of rates."""
CORNERS, SPLITS, PRICES, STEPS_TO_BOUND = 24, 5, 4096, 4
SLACK = 1e-12
CAPACITY_TOLERANCE = 0.01
"""The share of a capacity by which a rule may miss it at no cost."""
WORTH_AIMING, USEFUL = 0.9, 0.25
"""The shares of the advantage of a rule that may randomise, which one that may not must keep."""


class Choice(NamedTuple):
    cuts: np.ndarray
    """For each group, the first bin that is selected."""
    advantage: float
    """The gain over deciding without the scores."""


@dataclass(frozen=True)
class CutCurves:
    """What each cut does in each group."""

    histogram: np.ndarray
    worth: np.ndarray
    """By (group, bin)."""
    select: float | None

    @cached_property
    def selected(self) -> np.ndarray:
        """By (cut, group, label)."""
        return _from_the_top(self.histogram).transpose(2, 0, 1)

    def selected_at(self, cuts: np.ndarray) -> np.ndarray:
        return self.selected[cuts, np.arange(len(self.histogram))]

    @cached_property
    def free(self) -> np.ndarray:
        """The best cuts with no limit."""
        return self._cuts_by_price[self._free_price]

    def best(self, first: np.ndarray, last: np.ndarray) -> Choice:
        """Among windows that allow the cuts from `first` to `last`, each as (window, group)."""
        if not len(first):
            return Choice(self.free, -np.inf)
        cuts = self._cuts_by_price[self._filling_prices(first, last)].clip(first, last)
        gains, everyone = _total(self._gains, cuts), self._gains[0].sum()
        if self.select is None:
            advantages = gains - max(everyone, 0)
        else:
            surplus = _total(self._rows, cuts) - self._capacity
            unavoidable = abs(_total(self._rows, self.free) - self._capacity)
            missed = (abs(surplus) - unavoidable - CAPACITY_TOLERANCE * self._capacity).clip(0)
            fines = self._prices[self._free_price] * surplus + np.ptp(self._prices) * missed
            advantages = gains - self.select * everyone - fines
        return Choice(cuts[advantages.argmax()], float(advantages.max()))

    def split(self, pieces: int) -> "CutCurves":
        """As if it were randomised among the rows of a bin."""
        histogram, worth = (np.repeat(one, pieces, -1) for one in (self.histogram, self.worth))
        order = np.linspace(0, 1e-9, worth.shape[-1]) * np.ptp(worth)
        return replace(self, histogram=histogram / pieces, worth=worth + order)

    @cached_property
    def _rows(self) -> np.ndarray:
        return self.selected.sum(-1)

    @cached_property
    def _gains(self) -> np.ndarray:
        return _from_the_top(self.histogram.sum(1) * self.worth).T

    @cached_property
    def _capacity(self) -> float:
        return (self.select or 0) * self.histogram.sum()

    @cached_property
    def _prices(self) -> np.ndarray:
        """What a place costs: the least worth that gets one."""
        if self.select is None:
            return np.zeros(1)
        worths = _thinned(np.unique(self.worth[self.histogram.any(1)]), PRICES)
        return np.r_[worths, np.nextafter(worths[-1], np.inf)]

    @cached_property
    def _cuts_by_price(self) -> np.ndarray:
        return np.column_stack([own.searchsorted(self._prices) for own in self.worth])

    @cached_property
    def _free_price(self) -> int:
        return int(abs(_total(self._rows, self._cuts_by_price) - self._capacity).argmin())

    def _filling_prices(self, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """For each window, the price that comes nearest to filling the capacity, by bisection."""

        def surplus(prices: np.ndarray) -> np.ndarray:
            return (
                _total(self._rows, self._cuts_by_price[prices].clip(first, last)) - self._capacity
            )

        low, high = np.zeros(len(first), int), np.full(len(first), len(self._prices) - 1)
        if self.select is None:
            return low
        while (high - low).max() > 1:
            middle = (low + high) // 2
            too_many = surplus(middle) > 0
            low, high = np.where(too_many, middle, low), np.where(too_many, high, middle)
        return np.where(abs(surplus(low)) < abs(surplus(high)), low, high)


def set_targets(curves: CutCurves, limit: Limit) -> Targets:
    """A sampling error depends on the rates, so it is that of a rule well within the limit."""
    cuts = curves.free
    if limit.goal.confidence:
        window = limit.budget._replace(gap=limit.budget.gap / 2).window
        within = _within(curves, limit, window)
        # Ties may leave only a rule that selects hardly anyone, and its rates say nothing.
        with_lots = _advantage_with_lots(curves, limit, window)
        if with_lots is None or within.advantage >= USEFUL * with_lots:
            cuts = within.cuts
    return limit.targets(limit.rates(curves.selected_at(cuts)))


def choose_cuts(curves: CutCurves, limit: Limit, targets: Targets) -> np.ndarray:
    """The best cuts within the aim, or else the bound, or else the nearest that are of use."""
    aim, bound, _ = targets
    with_lots = _advantage_with_lots(curves, limit, aim)
    if with_lots is None:
        return _within(curves, limit, aim).cuts
    for window in np.linspace(aim, bound, STEPS_TO_BOUND if aim != bound else 1):
        bounded = _within(curves, limit, Window(*window))
        if bounded.advantage >= WORTH_AIMING * with_lots:
            return bounded.cuts
    if bounded.advantage >= USEFUL * with_lots:
        return bounded.cuts
    too_tight, enough, cuts = 0.0, 1.0 * len(limit.compared), curves.free
    for _ in range(10):
        widening = (too_tight + enough) / 2
        widened = _within(curves, limit, bound._replace(room=bound.room + widening))
        if widened.advantage >= USEFUL * with_lots:
            enough, cuts = widening, widened.cuts
        else:
            too_tight = widening
    return cuts


def coarseness(curves: CutCurves, limit: Limit, window: Window) -> float:
    """The most that one bin moves a rate, in halves of the window."""
    rates = limit.rates(curves.selected)
    width = max(-float(window.excess(np.full((len(limit.compared), 1), 0.5))), 1e-3)
    return float(2 * np.nanmax(rates[:-1] - rates[1:]) / width)


def _advantage_with_lots(curves: CutCurves, limit: Limit, window: Window) -> float | None:
    """None unless one bin moves a rate by much of the window."""
    if (coarse := coarseness(curves, limit, window)) < 1:
        return None
    occupied = curves.histogram.any((0, 1))
    packed = replace(
        curves, histogram=curves.histogram[..., occupied], worth=curves.worth[:, occupied]
    )
    pieces = min(coarse + 1, PRICES / occupied.sum() + 1)
    return _within(packed.split(int(pieces)), limit, window).advantage


def _within(curves: CutCurves, limit: Limit, window: Window) -> Choice:
    rates = limit.rates(curves.selected)[:, limit.compared.any(1)]
    lows = _lower_corners(rates, window)
    last = _last_cuts_above(rates, lows)
    lowest_reachable = rates[last, :, np.arange(last.shape[1])]
    highs = np.fmax.reduce(lowest_reachable, axis=1)
    spare = (window.room - (window.top * highs - window.bottom * lows).sum(1)) / window.top
    highs, last, spare = (one[spare >= -SLACK] for one in (highs, last, spare))
    # What a corner leaves of the limit can widen either rate's window.
    shares = np.linspace(0, 1, SPLITS)
    splits = np.column_stack([shares, 1 - shares]) if rates.shape[1] == 2 else np.ones((1, 1))
    widened = (highs + spare.clip(0)[:, None] * split for split in splits)
    choices = (curves.best(_first_cuts_below(rates, high), last) for high in widened)
    return max(choices, key=lambda choice: choice.advantage)


def _lower_corners(rates: np.ndarray, window: Window) -> np.ndarray:
    """As (window, rate). Some group lies on a best window's lower edge in the last rate."""
    points = rates.swapaxes(1, 2).reshape(-1, rates.shape[1])
    complete = points[np.isfinite(points).all(1)]
    if not len(complete):
        complete = np.nan_to_num(points)
    anchors = _thinned(np.unique(complete, axis=0), MOST_ANCHORS[rates.shape[1]])
    if rates.shape[1] == 1:
        return anchors
    # The first rate's edge is a value that some group takes, within the limit below the anchor's.
    values = np.unique(np.nan_to_num(points[:, 0]))
    farthest = values.searchsorted(anchors[:, 0] - max(window.room, 0) - SLACK)
    nearest = values.searchsorted(anchors[:, 0])
    picks = np.linspace(farthest, nearest, CORNERS).round().astype(int)
    pairs = np.unique(picks * len(anchors) + np.arange(len(anchors)))
    pick, anchor = np.divmod(pairs, len(anchors))
    return np.column_stack([values[pick], anchors[anchor, 1]])


def _last_cuts_above(rates: np.ndarray, lows: np.ndarray) -> np.ndarray:
    """Rates fall as the cut rises."""
    last = np.full((rates.shape[2], len(lows)), len(rates) - 1)
    for rate, group in np.argwhere(np.isfinite(rates[0])):
        above = (-rates[:, rate, group]).searchsorted(SLACK - lows[:, rate], "right")
        last[group] = np.minimum(last[group], above - 1)
    return last.T


def _first_cuts_below(rates: np.ndarray, highs: np.ndarray) -> np.ndarray:
    first = np.zeros((rates.shape[2], len(highs)), int)
    for rate, group in np.argwhere(np.isfinite(rates[0])):
        too_high = (-rates[:, rate, group]).searchsorted(-highs[:, rate])
        first[group] = np.maximum(first[group], too_high)
    return first.T


def _from_the_top(per_bin: np.ndarray) -> np.ndarray:
    """For each cut, the sum over the bins that it selects."""
    beyond = np.zeros((*per_bin.shape[:-1], 1))
    return np.concatenate([per_bin[..., ::-1].cumsum(-1)[..., ::-1], beyond], -1)


def _total(by_cut: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """The sum over groups of a (cut, group) table, for cuts as (..., group)."""
    return by_cut[cuts, np.arange(by_cut.shape[1])].sum(-1)


def _thinned(ordered: np.ndarray, most: int) -> np.ndarray:
    return ordered[np.linspace(0, len(ordered) - 1, min(most, len(ordered))).round().astype(int)]
