"""How each input was distributed over some rows, for later rows to be compared with."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from fairshift.encoding.histogram import Histogram, most_buckets
from fairshift.encoding.inputs import CategoryInput, Encoding, NumberInput
from fairshift.encoding.numbers import robust_number
from fairshift.packing import Record
from fairshift.tables.table import Table

QUANTILES = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
MOST_CATEGORIES = 100


class Portion(Record):
    """A share of the rows."""

    share: float
    noise: float = 0.0
    """The standard deviation of any error beyond that of sampling."""


class Cut(Portion):
    """The share of the numbers below a cut. Those from `low` to `high` count in part, since no
    histogram tells where they lie between its bins."""

    low: float
    high: float

    def share_of(self, values: np.ndarray) -> float:
        return float(((self.high - values) / (self.high - self.low)).clip(0, 1).mean())


class InputProfile(Record):
    """One input's distribution. A number has `blank`, and a category has `categories`."""

    name: str
    rows: float
    blank: Portion | None = None
    """With the stand-ins for a blank. The other fields of a number are of the remaining rows."""
    mean: float | None = None
    spread: float | None = None
    """Both are None under privacy noise, which biases them."""
    cuts: list[Cut] = []
    categories: dict[str, Portion] = {}
    """The commonest."""
    rare: float | None = None
    """The share of those that the model has no slot for. None under privacy noise."""

    @classmethod
    def of_number(cls, number: NumberInput, rows: float, histogram: Histogram | None) -> Self:
        """Without a histogram, as in a folder of format 2, its usual values give rougher cuts."""
        if histogram:
            stand_ins = [value for value, _ in number.stand_ins]
            cuts = _cuts(histogram.take(~np.isin(histogram.means, stand_ins)))
        else:
            cuts = _cuts_between(number.usual)
        blank = Portion(share=sum(number.flag_shares[1:]))
        moments = {"mean": number.mean, "spread": number.spread}
        return cls(name=number.name, rows=rows, blank=blank, cuts=cuts, **moments)

    @classmethod
    def of_category(cls, category: CategoryInput, rows: float) -> Self:
        *shares, rare = category.shares
        portions = [Portion(share=share) for share in shares]
        listed = commonest(category.categories, portions)
        return cls(name=category.name, rows=rows, categories=listed, rare=rare)


def profiles_of_encoding(encoding: Encoding, rows: float) -> list[InputProfile]:
    """What an encoding by itself says of its training rows."""
    numbers = [InputProfile.of_number(number, rows, None) for number in encoding.numeric]
    return numbers + [InputProfile.of_category(one, rows) for one in encoding.categorical]


def profiles_of_table(encoding: Encoding, table: Table, rows: np.ndarray) -> list[InputProfile]:
    found, buckets = [], most_buckets(max(len(encoding.names), 1))
    for number in encoding.numeric:
        values = known_numbers(number, table, rows)
        blank = Portion(share=1 - len(values) / len(rows))
        found.append(InputProfile(name=number.name, rows=len(rows), blank=blank))
        if len(values):
            histogram = Histogram.of(values, buckets)
            found[-1].mean, found[-1].spread = moments_of(number, values, histogram)
            found[-1].cuts = _cuts(histogram)
    for category in encoding.categorical:
        own = category.model_copy(update={"shares": slot_shares(category, table, rows).tolist()})
        found.append(InputProfile.of_category(own, len(rows)))
    return found


def known_numbers(number: NumberInput, table: Table, rows: np.ndarray) -> np.ndarray:
    """Without the blanks and their stand-ins."""
    column = table[number.name]
    values = column.numbers[column.codes[rows]]
    stand_ins = [value for value, _ in number.stand_ins]
    known: np.ndarray = values[np.isfinite(values) & ~np.isin(values, stand_ins)]
    return known


def moments_of(
    number: NumberInput, values: np.ndarray, histogram: Histogram
) -> tuple[float, float]:
    """Where training's mean and standard deviation gave far values no say, neither do these."""
    if not number.log_tails:
        return float(values.mean()), float(values.std())
    robust = robust_number(number.name, histogram, bins=0, rows=len(values), blank_share=0)
    return robust.mean, min(robust.spread, float(values.std()))


def slot_shares(category: CategoryInput, table: Table, rows: np.ndarray) -> np.ndarray:
    column, slots = table.input(category.name, categorical=True), len(category.shares)
    places = column.positions_in(category.categories)[column.codes[rows]] % slots
    return np.bincount(places, minlength=slots) / len(rows)


def commonest(names: Sequence[str], portions: Sequence[Portion]) -> dict[str, Portion]:
    ranked = sorted(zip(names, portions, strict=True), key=lambda one: -one[1].share)
    return dict(ranked[:MOST_CATEGORIES])


def _cuts(histogram: Histogram) -> list[Cut]:
    """Between the buckets that lie nearest to each quantile."""
    if len(means := histogram.means) < 2:
        return []
    below = histogram.rows.cumsum()[:-1] / histogram.rows.sum()
    nearest = np.unique(abs(below[:, None] - QUANTILES).argmin(0))
    return [
        Cut(low=means[at], high=means[at + 1], share=below[at])
        for at in nearest
        if means[at] < means[at + 1]
    ]


def _cuts_between(usual: Sequence[tuple[float, float]]) -> list[Cut]:
    """A bin ends somewhere between two medians, so up to half of either bin is miscounted."""
    cuts, below = [], 0.0
    for (low, lower), (high, upper) in pairwise(usual):
        below += lower
        if low < high:
            cuts.append(Cut(low=low, high=high, share=below, noise=max(lower, upper) / 4))
    return cuts
