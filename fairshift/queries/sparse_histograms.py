"""A histogram's buckets as words that add up over sites, and give back the sites' joint histogram.

Where a site's buckets lie says much of its rows, so they cannot go out as a list. First a sketch
tells the server on which level the joint histogram has few enough buckets. Then each site adds its
buckets into a table of that size, from whose total the server peels them one by one: an invertible
Bloom lookup table (Goodrich and Mitzenmacher, 2011).
"""

import math
from fractions import Fraction
from typing import Self

import numpy as np
from pydantic import Field

from fairshift import seeds
from fairshift.encoding.histogram import COARSEST_LEVEL, MOST_BUCKETS, Histogram
from fairshift.errors import Refusal, RunError
from fairshift.packing import Record
from fairshift.queries.fixed_point import OUT_OF_RANGE, from_limbs, to_limbs

UNIT = 2**128
"""Sums count in its inverse. They are exact, so that a repeated value comes back as itself."""
SUM_LIMBS = 6
_LIMBS = 1, SUM_LIMBS, 10
BUCKET_WORDS = sum(_LIMBS)
"""For a bucket's rows, its sum, and its sum of squares."""

_LEVELS = np.arange(COARSEST_LEVEL + 1, dtype=np.uint64)
SKETCH = len(_LEVELS), 1 + MOST_BUCKETS // 8
"""For each level: whether it is the site's own, and a byte for each hash of a bucket's place."""
_FULLEST = 1 - math.exp(-1.5)
"""The share of its bytes that 1.5 × MOST_BUCKETS places mark: ten errors above MOST_BUCKETS'."""

_COPIES = 5
_TAG_WORDS = 4
"""A count of buckets, both halves of their place, and a checksum of it."""
_HALF = np.uint64(1 << 32)


def to_wide(number: float) -> np.ndarray:
    """A sum of any scale, as words."""
    return to_limbs([int(Fraction(number) * UNIT)], SUM_LIMBS)[0]


def from_wide(words: np.ndarray) -> float:
    return from_limbs(words[None])[0] / UNIT


def to_bucket_words(buckets: np.ndarray) -> np.ndarray:
    """As (bucket, word). A bucket is its rows, their mean, and their squared deviations from it."""
    if not np.isfinite(buckets).all():
        raise Refusal(OUT_OF_RANGE)
    sums = []
    for rows, mean, deviations in buckets.tolist():
        count, value = int(rows), int(Fraction(mean) * UNIT)
        sums.append((count, count * value, count * value**2 + int(Fraction(deviations) * UNIT**2)))
    return np.hstack([to_limbs([own[at] for own in sums], size) for at, size in enumerate(_LIMBS)])


def from_bucket_words(words: np.ndarray) -> np.ndarray:
    """The buckets that have rows."""
    parts = np.split(words, np.cumsum(_LIMBS)[:-1], axis=1)
    buckets = [
        (rows, total / (rows * UNIT), (rows * squares - total**2) / (rows * UNIT**2))
        for rows, total, squares in zip(*map(from_limbs, parts), strict=True)
        if rows > 0
    ]
    return np.array(buckets, float).reshape(-1, 3)


def sketch(histogram: Histogram | None) -> np.ndarray:
    """A byte counts up to 255 sites, so the words add up without carries."""
    marks = np.zeros((len(_LEVELS), 8 + MOST_BUCKETS), np.uint8)
    if histogram:
        places = _bits(histogram) >> _LEVELS[:, None]
        hashes = _hashes(places.ravel(), 1, MOST_BUCKETS).reshape(places.shape)
        marks[histogram.level, 0] = marks[_LEVELS[:, None], 8 + hashes] = 1
    return marks.view("<u8")


class LookupTable(Record):
    """Each bucket is added to one slot of each copy. A slot of only one place gives it back."""

    level: int = Field(ge=0, le=COARSEST_LEVEL)
    slots: int = Field(ge=1, le=2 * MOST_BUCKETS)

    @classmethod
    def for_sketch(cls, total: np.ndarray) -> Self | None:
        """None if no site has a histogram. The level is never coarser than the joint one's."""
        if not total[:, 0].any():
            return None
        marked = (np.ascontiguousarray(total[:, 1:], "<u8").view(np.uint8) > 0).mean(1)
        level = int(np.flatnonzero(total[:, 0])[-1])
        while marked[level] > _FULLEST and level < COARSEST_LEVEL:
            level += 1
        places = -MOST_BUCKETS * math.log(1 - min(marked[level], _FULLEST))
        # Peeling needs 1.43 slots for each place. The rest is for chance.
        return cls(level=level, slots=32 + math.ceil(2.25 * places / _COPIES))

    @property
    def shape(self) -> tuple[int, ...]:
        return _COPIES * self.slots, _TAG_WORDS + BUCKET_WORDS

    def filled(self, histogram: Histogram | None) -> np.ndarray:
        words = np.zeros(self.shape, np.uint64)
        if histogram:
            places = _bits(histogram) >> np.uint64(self.level)
            entries = np.hstack([_tags(places), to_bucket_words(histogram.buckets)])
            np.add.at(words, self._slots_of(places), entries[:, None])
        return words

    def read(self, total: np.ndarray) -> Histogram:
        words, peeled = total.copy(), []
        for _ in range(len(words)):
            counts = words[:, :1]
            halves = words[:, 1:3] // np.maximum(counts, 1)
            places = halves[:, 0] * _HALF + halves[:, 1]
            alone = (counts[:, 0] > 0) & (words[:, :_TAG_WORDS] == counts * _tags(places)).all(1)
            if not alone.any():
                break
            found, first = np.unique(places[alone], return_index=True)
            peeled.append(words[alone][first])
            np.subtract.at(words, self._slots_of(found), peeled[-1][:, None])
        if words.any() or not peeled:
            raise RunError(
                "A column's histogram cannot be read from the sites' total. By chance that is "
                "very rare, and another --seed mends it. Otherwise a site's reply is unsound."
            )
        buckets = from_bucket_words(np.concatenate(peeled)[:, _TAG_WORDS:])
        return Histogram.total([Histogram(level=self.level, buckets=buckets)], MOST_BUCKETS)

    def _slots_of(self, places: np.ndarray) -> np.ndarray:
        """As (place, copy)."""
        return _hashes(places, _COPIES, self.slots) + self.slots * np.arange(_COPIES)


def _bits(histogram: Histogram) -> np.ndarray:
    return histogram.means.view(np.uint64)


def _hashes(places: np.ndarray, count: int, below: int) -> np.ndarray:
    return (seeds.uniform(places.tolist(), count) * below).astype(np.int64)


def _tags(places: np.ndarray) -> np.ndarray:
    checksums = _hashes(places, _COPIES + 1, 2**53)[:, -1].astype(np.uint64)
    return np.stack([np.ones_like(places), *np.divmod(places, _HALF), checksums], axis=1)
