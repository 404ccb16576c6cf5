"""From a column's summed histogram to its centre, scale and knots."""

import math

import numpy as np

from fairshift.encoding.histogram import FEWEST_BUCKETS, Histogram
from fairshift.encoding.inputs import NumberInput

ROWS_PER_BIN = 20
USUAL_VALUES = 9
ROWS_PER_KNOT_OF_A_TABLE = 10
"""All columns share the rows, so a wide, short table gets few knots or none."""
TAIL = 0.005
"""The share at each end of a column that lies beyond its outer knots."""


def affordable_bins(bins: int, rows: int, columns: int) -> int:
    return min(bins, rows // (ROWS_PER_KNOT_OF_A_TABLE * columns))


def robust_number(
    name: str, histogram: Histogram, bins: int, rows: int, blank_share: float
) -> NumberInput:
    """Far values have no say in it, and those that repeat become stand-ins."""
    far = histogram.far()
    near, stand_ins = histogram.take(~far), histogram.take(far & histogram.repeated)
    mean, spread = _centre_and_scale(near)
    return NumberInput(
        name=name,
        mean=mean,
        spread=spread or 1.0,
        blank_share=blank_share,
        log_tails=True,
        knots=_knots(near, bins),
        usual=_usual(near),
        stand_ins=list(zip(stand_ins.means, stand_ins.rows / rows, strict=True)),
    )


def _centre_and_scale(histogram: Histogram) -> tuple[float, float]:
    """The mean and standard deviation, with both tails drawn in to their quantile."""
    low, high = _quantiles(
        histogram, _capped(histogram.rows, FEWEST_BUCKETS), np.array([TAIL, 1 - TAIL])
    )
    buckets = histogram.buckets.copy()
    if low < high:
        buckets[(histogram.means < low) | (histogram.means > high), 2] = 0
        buckets[:, 1] = histogram.means.clip(low, high)
    mean, deviations = Histogram(level=histogram.level, buckets=buckets).moments()
    return mean, math.sqrt(deviations / histogram.rows.sum())


def _knots(histogram: Histogram, bins: int) -> list[float]:
    """The ends of at most `bins` bins of equal weight. None, where one bin is all there is."""
    if bins < 2:
        return []
    weights = _capped(histogram.rows, bins)
    bins = min(bins, int(weights.sum() / ROWS_PER_BIN))
    shares = np.linspace(0, 1, bins + 1).clip(TAIL, 1 - TAIL)
    found = np.unique(_quantiles(histogram, weights, shares))
    return found.tolist() if len(found) > 2 else []


def _usual(histogram: Histogram) -> list[tuple[float, float]]:
    """The medians of bins like the knots', so a rare 1 among the 0s keeps a place."""
    weights = _capped(histogram.rows, USUAL_VALUES)
    places = (USUAL_VALUES * (weights.cumsum() - weights / 2) / weights.sum()).astype(int)
    shares = np.bincount(places, histogram.rows) / histogram.rows.sum()
    shares = shares[shares > 0]
    medians = _quantiles(histogram, histogram.rows, shares.cumsum() - shares / 2)
    return list(zip(medians.tolist(), shares.tolist(), strict=True))


def _capped(rows: np.ndarray, bins: int) -> np.ndarray:
    """No bucket weighs more than one bin, so a mostly zero column has knots among its amounts."""
    heaviest_first = np.sort(rows)[::-1][:bins]
    capped = np.arange(len(heaviest_first))
    rest = rows.sum() - heaviest_first.cumsum() + heaviest_first
    per_bin = rest / (bins - capped)
    fitting = per_bin[heaviest_first <= per_bin]
    return np.minimum(rows, max(fitting[0] if len(fitting) else 0, ROWS_PER_BIN))


def _quantiles(histogram: Histogram, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    through = weights.cumsum()
    # A share that falls on a bucket's end, as after a capped first bucket, belongs to the next.
    return np.take(histogram.means, through.searchsorted((shares + 1e-9) * through[-1]))
