"""An input's part in a score is what changes when it is swapped for its usual values.

For a model that is additive in the log-odds, this is the input's Shapley value.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fairshift.encoding.inputs import CategoryInput, Encoding, NumberInput, TableFeatures
from fairshift.packing import Record

Scorer = Callable[[TableFeatures, np.ndarray], np.ndarray]
"""The scores of these rows of the features."""

SHOWN_CATEGORIES, DRAWN_CATEGORIES, COUNTED_CATEGORIES = 8, 6, 100
SPREADS = -4, -3, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4
BLANK, RARE = "(blank)", "(rare)"
_LEAST = 1e-15


class Level(Record):
    """One value that an input is given, as the model reads it."""

    shown: float | str | None
    """None for a category that stands in for many rare ones."""
    share: float
    value: float = 0.0
    slot: int = 0


class Swap(Record):
    name: str
    value_at: int | None
    code_at: int | None
    """The columns that it fills, in the features' values and codes."""
    levels: list[Level]
    """A number's come first, in ascending order."""
    counted_slots: list[int]
    """Those that have a band of their own."""

    @property
    def numbers(self) -> list[Level]:
        return [level for level in self.levels if isinstance(level.shown, float)]

    @property
    def band_count(self) -> int:
        return max(len(self.numbers), 1) + len(self.counted_slots)

    def bands(self, features: TableFeatures, rows: np.ndarray) -> np.ndarray:
        """A number is in that of its nearest level. Uncounted categories share the first."""
        found = np.zeros(len(rows), np.int64)
        if self.value_at is not None:
            values = np.array([level.value for level in self.numbers])
            middles = (values[1:] + values[:-1]) / 2
            found = middles.searchsorted(features.values[rows, self.value_at])
        if self.code_at is None:
            return found
        codes = features.codes[rows, self.code_at]
        by_slot = np.full(max(codes.max(initial=0), *self.counted_slots, 0) + 1, -1)
        by_slot[self.counted_slots] = range(max(len(self.numbers), 1), self.band_count)
        return np.where(by_slot[codes] < 0, found, by_slot[codes])

    def scores(self, score: Scorer, features: TableFeatures) -> np.ndarray:
        """As (level, row), with every row given each level in turn."""
        count, size = len(self.levels), len(features)
        values, codes = features.take(np.tile(np.arange(size), count))
        if self.value_at is not None:
            values[:, self.value_at] = np.repeat([level.value for level in self.levels], size)
        if self.code_at is not None:
            codes[:, self.code_at] = np.repeat([level.slot for level in self.levels], size)
        return score(TableFeatures(values, codes), np.arange(count * size)).reshape(count, size)

    def usual_score(self, scores: np.ndarray) -> np.ndarray:
        """The levels' mean in log-odds, from their `scores`."""
        shares, kept = np.array([one.share for one in self.levels]), scores.clip(_LEAST, 1 - _LEAST)
        log_odds = shares @ np.log(kept / (1 - kept)) / shares.sum()
        return np.asarray(1 / (1 + np.exp(-log_odds)))

    def without_idle_levels(self) -> "Swap":
        return self.model_copy(update={"levels": [one for one in self.levels if one.share]})


class _Codes(NamedTuple):
    at: int
    first_slot: int


def swaps(encoding: Encoding) -> list[Swap]:
    """One for each input column, in the order of `encoding.names`."""
    starts = np.cumsum([0, *map(len, encoding.slot_shares)]).tolist()
    codes: Iterator[_Codes] = map(_Codes, range(len(starts)), starts)
    numbers = [
        _of_number(number, at, next(codes) if number.flag_shares else None)
        for at, number in enumerate(encoding.numeric)
    ]
    return numbers + [_of_category(category, next(codes)) for category in encoding.categorical]


def _of_number(number: NumberInput, at: int, codes: _Codes | None) -> Swap:
    """Where sites sent no histogram, the usual value is the mean."""
    usual = number.usual or [(number.mean + z * number.spread, float(z == 0)) for z in SPREADS]
    ordinary, *flagged = number.flag_shares or [1]
    values = number.standardised(np.array([raw for raw, _ in usual]))
    first = codes.first_slot if codes else 0
    levels = [
        Level(shown=float(raw), share=share * ordinary, value=value, slot=first)
        for (raw, share), value in zip(usual, values, strict=True)
    ]
    names = [BLANK, *(f"{value:g}" for value, _ in number.stand_ins)]
    flags = [
        Level(shown=name, share=share, slot=slot)
        for slot, (name, share) in enumerate(zip(names, flagged, strict=False), first + 1)
        if share
    ]
    return Swap(
        name=number.name,
        value_at=at,
        code_at=codes.at if codes else None,
        levels=levels + flags,
        counted_slots=[flag.slot for flag in flags],
    )


def _of_category(category: CategoryInput, codes: _Codes) -> Swap:
    """The commonest categories, and a few at even steps through the others, which stand for all."""
    names, shares = [*category.categories, RARE], np.array(category.shares)
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares > 1e-12)]
    few = len(order) <= SHOWN_CATEGORIES + DRAWN_CATEGORIES
    common, others = np.split(order, [len(order) if few else SHOWN_CATEGORIES])
    levels = [Level(shown=names[k], share=shares[k], slot=codes.first_slot + k) for k in common]
    if len(others):
        through = shares[others].cumsum()
        step = through[-1] / DRAWN_CATEGORIES
        drawn = others[through.searchsorted(step * (np.arange(DRAWN_CATEGORIES) + 0.5))]
        levels += [Level(shown=None, share=step, slot=codes.first_slot + k) for k in drawn]
    counted = (codes.first_slot + order[:COUNTED_CATEGORIES]).tolist()
    return Swap(
        name=category.name, value_at=None, code_at=codes.at, levels=levels, counted_slots=counted
    )
