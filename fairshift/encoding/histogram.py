"""A column's numbers on a logarithmic grid. The sum of sites' histograms is the pooled rows'."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from fairshift.packing import Record

FEWEST_BUCKETS, MOST_BUCKETS = 64, 512
BUCKETS_OF_A_TABLE = 1 << 17
COARSEST_LEVEL = 63

REPEATED = 10
"""A value that this many rows have is no typo."""
GAP_TO_REPEATED, GAP_TO_LONE = 3, 10
"""A value is far if the gap before it is this many times as wide as the numbers before that."""
FAR_BUCKETS, FAR_SHARE = 3, 0.01
"""What lies beyond a gap is part of the column if it has more buckets and a larger share."""


def most_buckets(columns: int) -> int:
    """A wide table gets a coarser grid, which bounds the size of its column statistics."""
    return max(FEWEST_BUCKETS, min(MOST_BUCKETS, BUCKETS_OF_A_TABLE // columns))


class Histogram(Record):
    """Two numbers share a bucket if their 64-bit forms differ only in the last `level` bits.

    Each level's buckets join those of the level below in pairs, so histograms add up whatever
    their levels. The finest level that needs few enough buckets serves years as well as incomes.
    """

    level: int
    buckets: np.ndarray
    """In ascending order: a bucket's rows, their mean, and their squared deviations from it."""

    @classmethod
    def of(cls, numbers: np.ndarray, most: int) -> Self:
        buckets = np.zeros((len(numbers), 3))
        # Adding 0 turns -0.0 into 0.0, whose bits differ.
        buckets[:, 0], buckets[:, 1] = 1, np.sort(numbers) + 0.0
        return cls._on_grid(buckets, 0, most)

    @classmethod
    def total(cls, histograms: Sequence[Self], most: int) -> Self:
        buckets = np.concatenate([one.buckets for one in histograms])
        level = max(one.level for one in histograms)
        return cls._on_grid(buckets[buckets[:, 1].argsort(kind="stable")], level, most)

    @classmethod
    def _on_grid(cls, buckets: np.ndarray, level: int, most: int) -> Self:
        bits = buckets[:, 1].view(np.uint64)
        differences = bits[1:] ^ bits[:-1]
        if len(differences) >= most:
            largest_to_ignore = int(np.partition(differences, -most)[-most])
            level = max(level, largest_to_ignore.bit_length())
        begins = np.ones(len(buckets), bool)
        begins[1:] = differences >> np.uint64(level)
        return cls(level=level, buckets=_joined(buckets, begins))

    @property
    def rows(self) -> np.ndarray:
        return self.buckets[:, 0]

    @property
    def means(self) -> np.ndarray:
        return self.buckets[:, 1]

    @property
    def repeated(self) -> np.ndarray:
        """Which buckets hold one value, many times."""
        return np.asarray((self.rows >= REPEATED) & (self.buckets[:, 2] == 0))

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(level=self.level, buckets=self.buckets[chosen])

    def moments(self) -> tuple[float, float]:
        """The mean, and the sum of squared deviations from it."""
        _, mean, deviations = _joined(self.buckets, np.arange(len(self.buckets)) == 0)[0]
        return float(mean), float(deviations)

    def is_sound(self) -> bool:
        return bool(
            0 <= self.level <= COARSEST_LEVEL
            and self.buckets.dtype == np.float64
            and self.buckets.shape[1:] == (3,)
            and 0 < len(self.buckets) <= MOST_BUCKETS
            and np.isfinite(self.buckets[:, :2]).all()
            and (self.buckets[:, ::2] >= (1, 0)).all()
        )

    def shared_by(self, floor: int, people: np.ndarray | None, *, keep_far: bool = False) -> Self:
        """With `floor` people in every bucket, and none if they are too few. `people` has each
        row's person, in the order of their numbers; without it, every row is one.

        Neighbouring buckets are joined. A far bucket would spoil its neighbour, so it is left out.
        """
        ends = self.rows.cumsum().astype(int).tolist()
        persons = [
            range(start, end)[:floor] if people is None else np.unique(people[start:end])[:floor]
            for start, end in pairwise([0, *ends])
        ]
        far = self.far()
        begins, kept = np.ones(len(far), bool), ~far
        kept[far] = [keep_far or len(persons[at]) >= floor for at in np.flatnonzero(far)]
        near, run, first = np.flatnonzero(~far).tolist(), set[int](), 0
        for at in near:
            begins[at] = not run
            first = first if run else at
            run.update(persons[at])
            if len(run) >= floor:
                run.clear()
        if run and first == near[0]:
            kept[near] = False
        elif run:
            begins[first] = False
        return type(self)(level=self.level, buckets=_joined(self.buckets[kept], begins[kept]))

    def far(self) -> np.ndarray:
        """Which buckets a wide gap cuts off from the bulk: typos, and stand-ins such as -999."""
        low, high = self._bulk()
        places, rows = np.arange(len(self.buckets)), self.rows.sum()
        above = self.take(places[low:])._beyond_a_gap(high - low, rows)
        below = self.take(places[high::-1])._beyond_a_gap(high - low, rows)
        return (places < below) | (places >= len(places) - above)

    def _bulk(self) -> tuple[int, int]:
        """The ends of the shortest span of two or more buckets that holds over half of the rows.

        A heavy value counts for little, or the zeros of a sparse column would be its bulk.
        """
        weights = np.minimum(self.rows, max(self.rows.sum() / FEWEST_BUCKETS, REPEATED))
        through = weights.cumsum()
        lows = np.arange(len(weights))
        highs = through.searchsorted(through - weights + through[-1] / 2, "right").clip(lows + 1)
        lows, highs = lows[highs < len(weights)], highs[highs < len(weights)]
        if not len(lows):
            return 0, 0
        shortest = (self.means[highs] - self.means[lows]).argmin()
        return int(lows[shortest]), int(highs[shortest])

    def _beyond_a_gap(self, bulk: int, rows: float) -> int:
        """How many of these buckets are far. They lead away from the bulk, which ends at `bulk`."""
        gaps, widths = abs(np.diff(self.means)), abs(self.means[:-1] - self.means[0])
        # A joined bucket's mean hides its ends: 0s with a few 1s would look far from others' 1s.
        widths = np.maximum(widths, np.maximum.accumulate(np.sqrt(self.buckets[:-1, 2])))
        buckets_beyond = np.arange(len(gaps), 0, -1)
        rows_beyond = self.rows.sum() - self.rows.cumsum()[:-1]
        wide = gaps > widths * np.where(self.repeated[1:], GAP_TO_REPEATED, GAP_TO_LONE)
        little = (buckets_beyond <= FAR_BUCKETS) | (rows_beyond <= FAR_SHARE * rows)
        return int(buckets_beyond[bulk:][(wide & little)[bulk:]].max(initial=0))


def _joined(buckets: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """One bucket for each run. A run of equal values keeps that value exactly."""
    if begins.all():
        return buckets
    firsts, run = np.flatnonzero(begins), begins.cumsum() - 1
    rows, means, deviations = buckets.T
    joined_rows = np.add.reduceat(rows, firsts)
    offsets = means - means[firsts][run]
    mean_offsets = np.add.reduceat(rows * offsets, firsts) / joined_rows
    spread = np.add.reduceat(deviations + rows * (offsets - mean_offsets[run]) ** 2, firsts)
    return np.stack([joined_rows, means[firsts] + mean_offsets, spread], axis=1)
