"""The encoding of a private run: from the schema, and one noisy histogram of each input."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fairshift.encoding.inputs import CategoryInput, Encoding, NumberInput
from fairshift.encoding.profiles import Cut, InputProfile, Portion, commonest
from fairshift.metrics.noisy import without_negatives
from fairshift.models.effects import Effects
from fairshift.queries.bounded import InputHistograms
from fairshift.sites.outline import Outline

EVEN_STEPS, HALVINGS = 12, 5
CLEAR = 2.0
"""A count stands clear of the noise from this many of its standard deviations."""
TAIL = 0.01
STDS_PER_BIN = 60
"""A curve has a bin for every so many people, counted in units of the training's noise."""
ROWS_PER_BIN = 200
AT_THE_ENDS = 0.85
CLEAR_TOTAL = 5.0
"""Shares of a total that is fewer of its standard deviations are too noisy to keep."""


@dataclass(frozen=True)
class NoisyInputs:
    encoding: Encoding
    means: np.ndarray
    variances: np.ndarray
    """Of each effect's column of the design."""
    outside_range: list[str]
    """The numbers that seem to lie outside their range."""
    profiles: list[InputProfile]

    def variance_of(self, effects: np.ndarray) -> float:
        """Of the logits, if inputs were independent."""
        places = Effects(self.encoding)
        slopes = effects[places.slopes]
        ends = places.slots.start + np.cumsum([0, *map(len, self.encoding.slot_shares)])
        columns = [(effects[a:b], self.means[a:b]) for a, b in pairwise(ends)]
        variance = 0.0
        for slope, knots, own in zip(slopes, places.knots, places.heights, strict=True):
            columns.append((effects[own] + slope * knots, self.means[own]))
            variance += 0 if len(knots) else slope**2
        return variance + sum(float(shares @ (own - shares @ own) ** 2) for own, shares in columns)


def on_a_grid(outline: Outline) -> Encoding:
    """It knows nothing of the rows. The sums of its design are a histogram of each input."""
    numeric = [
        NumberInput(name=name, mean=low, spread=high - low, blank_share=0, knots=_grid(low, high))
        for name, (low, high) in outline.numbers.items()
    ]
    categorical = [
        CategoryInput(name=name, categories=keys, shares=[1 / (len(keys) + 1)] * (len(keys) + 1))
        for name, keys in outline.categories.items()
    ]
    return Encoding(numeric=numeric, categorical=categorical)


def histograms_query(grid: Encoding) -> InputHistograms:
    effects = Effects(grid)
    scale = np.full(len(effects), len(grid.names) ** -0.5)
    # The knots, of which the lowest takes the blanks too, tell all that these columns would.
    scale[: effects.slopes.stop] = 0
    scale[effects.slots][: 2 * len(grid.numeric) : 2] = 0
    return InputHistograms(scale=scale)


def read_histograms(
    grid: Encoding, sums: np.ndarray, noise: float, rows: float, bins: int
) -> NoisyInputs:
    """`sums` answer the `histograms_query`, and `noise` is their standard deviation."""
    effects, unit = Effects(grid), len(grid.names) ** 0.5
    counts, noise = sums * unit, noise * unit
    ends = np.cumsum([len(shares) for shares in grid.slot_shares])
    slots = np.split(counts[effects.slots], ends[:-1])
    numeric, masses, outside_range, profiles = [], [], [], []
    for number, heights, (_, blanks) in zip(grid.numeric, effects.heights, slots, strict=False):
        blank_share = min(blanks / rows, 0.99) if blanks > CLEAR * noise else None
        profiles.append(_profile(number, counts[heights], blanks, noise, rows))
        histogram = counts[heights].copy()
        histogram[0] -= rows * (blank_share or 0)
        masses.append(_shares(histogram, noise, rows * (1 - (blank_share or 0))))
        # A column of amounts is often mostly 0, so that end says nothing.
        outermost = histogram[[0, -1]][np.array(number.knots)[[0, -1]] != 0]
        if outermost.sum() > max(AT_THE_ENDS * rows * (1 - (blank_share or 0)), 5 * noise):
            outside_range.append(number.name)
        numeric.append(_number(number, masses[-1], blank_share, bins))
    categorical = [
        category.model_copy(update={"shares": _shares(own, noise, rows).tolist()})
        for category, own in zip(grid.categorical, slots[len(numeric) :], strict=True)
    ]
    encoding = Encoding(numeric=numeric, categorical=categorical)
    for category, own in zip(grid.categorical, slots[len(numeric) :], strict=True):
        portions = _portions(own[:-1], np.ones(len(own) - 1), own, noise)
        listed = commonest(category.categories, portions) if portions else {}
        profiles.append(InputProfile(name=category.name, rows=rows, categories=listed))
    return NoisyInputs(encoding, *_moments(encoding, grid, masses), outside_range, profiles)


def affordable_bins(bins: int, rows: float, noise: float, columns: int) -> int:
    """`noise` is the standard deviation of what all the rounds' gradients together would get."""
    return min(bins, int(rows / max(STDS_PER_BIN * noise, ROWS_PER_BIN) * (13 / columns) ** 0.5))


def _grid(low: float, high: float) -> list[float]:
    """Even steps, and ever finer ones towards a 0 in or near the range, where amounts crowd."""
    step = (high - low) / EVEN_STEPS
    halved = step / 2 ** np.arange(1, HALVINGS + 1)
    points = np.r_[np.linspace(low, high, EVEN_STEPS + 1), 0, halved, -halved]
    inside = (points[(points >= low) & (points <= high)] - low) / (high - low)
    return (low + (high - low) * np.unique(inside.round(4))).tolist()


def _profile(
    gridded: NumberInput, counts: np.ndarray, blanks: float, noise: float, rows: float
) -> InputProfile:
    """From the counts as they were released, whose errors are known and have no bias."""
    known = np.r_[-blanks, counts]
    below = _portions(known.cumsum()[1:-1], np.arange(2, len(known)), known, noise)
    cuts = [
        Cut(low=low, high=high, **dict(portion))
        for (low, high), portion in zip(pairwise(gridded.knots), below, strict=False)
    ]
    # The number of rows is noisy too, by about as much as this histogram's total.
    share = min(max(blanks / rows, 0), 1)
    blank = Portion(share=share, noise=noise * (1 + len(known) * share**2) ** 0.5 / rows)
    return InputProfile(name=gridded.name, rows=rows, blank=blank, cuts=cuts)


def _portions(
    parts: np.ndarray, terms: np.ndarray, counts: np.ndarray, noise: float
) -> list[Portion]:
    """Each part is the sum of so many `terms` among the counts, each with that noise."""
    if (total := counts.sum()) < CLEAR_TOTAL * noise * len(counts) ** 0.5:
        return []
    shares = (parts / total).clip(0, 1)
    errors = noise * np.sqrt(terms * (1 - shares) ** 2 + (len(counts) - terms) * shares**2) / total
    return [Portion(share=share, noise=error) for share, error in zip(shares, errors, strict=True)]


def _shares(counts: np.ndarray, noise: float, rows: float) -> np.ndarray:
    """Where the counts are small beside the noise, they tend to be equal."""
    clear = without_negatives(counts, rows) + noise / len(counts) ** 0.5
    return clear / clear.sum()


def _number(
    gridded: NumberInput, shares: np.ndarray, blank_share: float | None, bins: int
) -> NumberInput:
    points = np.array(gridded.knots)
    mean = shares @ points
    # No point weighs more than a quarter, so a column of mostly 0 has knots among its amounts.
    capped = np.minimum(shares, np.sort(shares)[:-1].sum() / 3)
    through = (capped.cumsum() - capped / 2) / capped.sum()
    knots = np.interp(np.linspace(0, 1, bins + 1).clip(TAIL, 1 - TAIL), through, points)
    knots = np.unique(knots) if bins > 1 else knots[:0]
    return NumberInput(
        name=gridded.name,
        mean=mean,
        spread=np.sqrt(shares @ (points - mean) ** 2),
        blank_share=blank_share,
        log_tails=True,
        knots=knots.tolist(),
    )


def _moments(
    encoding: Encoding, grid: Encoding, masses: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    effects = Effects(encoding)
    means = np.zeros(len(effects))
    means[effects.slots] = [share for shares in encoding.slot_shares for share in shares]
    for at, (number, knots) in enumerate(zip(encoding.numeric, effects.knots, strict=True)):
        shares, points = masses[at], number.standardised(np.array(grid.numeric[at].knots))
        # Each point's share lies evenly between the midpoints to its neighbours.
        bounds = np.r_[points[0], (points[1:] + points[:-1]) / 2, points[-1]]
        typical = np.interp(np.linspace(0, 1, 1001), np.r_[0, shares.cumsum()], bounds)
        means[effects.heights[at]] = [
            np.interp(typical, knots, one).mean() for one in np.eye(len(knots))
        ]
    variances = means * (1 - means)
    variances[: effects.slopes.stop] = 1
    return means, variances
