"""A column's numbers on a logarithmic grid. The sum of sites' histograms is the pooled rows'."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from fairshift.packing import Record

FEWEST_BARS, MOST_BARS = 64, 512
BARS_OF_A_TABLE = 1 << 17
COARSEST_LEVEL = 63

REPEATED = 10
"""A value that this many rows have is no typo."""
GAP_TO_REPEATED, GAP_TO_LONE = 3, 10
"""A value is far if the gap before it is this many times as wide as the numbers before that."""
FAR_BARS, FAR_SHARE = 3, 0.01
"""What lies beyond a gap is part of the column if it has more bars and a larger share than this."""


def most_bars(columns: int) -> int:
    """A wide table gets a coarser grid, which bounds the size of a survey."""
    return max(FEWEST_BARS, min(MOST_BARS, BARS_OF_A_TABLE // columns))


class Histogram(Record):
    """Two numbers share a bar if their 64-bit forms differ only in the last `level` bits.

    Each level's bars join those of the level below in pairs, so histograms add up whatever
    their levels. The finest level that needs few enough bars serves years as well as incomes.
    """

    level: int
    bars: np.ndarray
    """In ascending order: a bar's rows, their mean, and their squared deviations from it."""

    @classmethod
    def of(cls, numbers: np.ndarray, most: int) -> Self:
        bars = np.zeros((len(numbers), 3))
        # Adding 0 turns -0.0 into 0.0, whose bits differ.
        bars[:, 0], bars[:, 1] = 1, np.sort(numbers) + 0.0
        return cls._on_grid(bars, 0, most)

    @classmethod
    def total(cls, histograms: Sequence[Self], most: int) -> Self:
        bars = np.concatenate([one.bars for one in histograms])
        level = max(one.level for one in histograms)
        return cls._on_grid(bars[bars[:, 1].argsort(kind="stable")], level, most)

    @classmethod
    def _on_grid(cls, bars: np.ndarray, level: int, most: int) -> Self:
        bits = bars[:, 1].view(np.uint64)
        differences = bits[1:] ^ bits[:-1]
        if len(differences) >= most:
            largest_to_ignore = int(np.partition(differences, -most)[-most])
            level = max(level, largest_to_ignore.bit_length())
        begins = np.ones(len(bars), bool)
        begins[1:] = differences >> np.uint64(level)
        return cls(level=level, bars=_joined(bars, begins))

    @property
    def rows(self) -> np.ndarray:
        return self.bars[:, 0]

    @property
    def means(self) -> np.ndarray:
        return self.bars[:, 1]

    @property
    def repeated(self) -> np.ndarray:
        """Which bars hold one value, many times."""
        return np.asarray((self.rows >= REPEATED) & (self.bars[:, 2] == 0))

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(level=self.level, bars=self.bars[chosen])

    def moments(self) -> tuple[float, float]:
        """The mean, and the sum of squared deviations from it."""
        _, mean, deviations = _joined(self.bars, np.arange(len(self.bars)) == 0)[0]
        return float(mean), float(deviations)

    def is_sound(self) -> bool:
        return bool(
            0 <= self.level <= COARSEST_LEVEL
            and self.bars.dtype == np.float64
            and self.bars.shape[1:] == (3,)
            and 0 < len(self.bars) <= MOST_BARS
            and np.isfinite(self.bars[:, :2]).all()
            and (self.bars[:, ::2] >= (1, 0)).all()
        )

    def shared_by(self, floor: int, people: np.ndarray | None, *, keep_far: bool = False) -> Self:
        """With `floor` people in every bar, and none if they are too few. `people` has each row's
        person, in the order of their numbers; without it, every row is one.

        Neighbouring bars are joined. A far bar would spoil its neighbour, and is left out instead.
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
        return type(self)(level=self.level, bars=_joined(self.bars[kept], begins[kept]))

    def far(self) -> np.ndarray:
        """Which bars a wide gap cuts off from the bulk: typos, and stand-ins such as -999."""
        low, high = self._bulk()
        places, rows = np.arange(len(self.bars)), self.rows.sum()
        above = self.take(places[low:])._beyond_a_gap(high - low, rows)
        below = self.take(places[high::-1])._beyond_a_gap(high - low, rows)
        return (places < below) | (places >= len(places) - above)

    def _bulk(self) -> tuple[int, int]:
        """The ends of the shortest span of two or more bars that holds over half of the rows.

        A heavy value counts for little, or the zeros of a sparse column would be its bulk.
        """
        weights = np.minimum(self.rows, max(self.rows.sum() / FEWEST_BARS, REPEATED))
        through = weights.cumsum()
        lows = np.arange(len(weights))
        highs = through.searchsorted(through - weights + through[-1] / 2, "right").clip(lows + 1)
        lows, highs = lows[highs < len(weights)], highs[highs < len(weights)]
        if not len(lows):
            return 0, 0
        shortest = (self.means[highs] - self.means[lows]).argmin()
        return int(lows[shortest]), int(highs[shortest])

    def _beyond_a_gap(self, bulk: int, rows: float) -> int:
        """How many of these bars are far. They lead away from the bulk, which ends at `bulk`."""
        gaps, widths = abs(np.diff(self.means)), abs(self.means[:-1] - self.means[0])
        # A joined bar's mean hides its ends: 0s with a few 1s would look far from other sites' 1s.
        widths = np.maximum(widths, np.maximum.accumulate(np.sqrt(self.bars[:-1, 2])))
        bars_beyond = np.arange(len(gaps), 0, -1)
        rows_beyond = self.rows.sum() - self.rows.cumsum()[:-1]
        wide = gaps > widths * np.where(self.repeated[1:], GAP_TO_REPEATED, GAP_TO_LONE)
        little = (bars_beyond <= FAR_BARS) | (rows_beyond <= FAR_SHARE * rows)
        return int(bars_beyond[bulk:][(wide & little)[bulk:]].max(initial=0))


def _joined(bars: np.ndarray, begins: np.ndarray) -> np.ndarray:
    """One bar for each run. A run of equal values keeps that value exactly."""
    if begins.all():
        return bars
    firsts, run = np.flatnonzero(begins), begins.cumsum() - 1
    rows, means, deviations = bars.T
    joined_rows = np.add.reduceat(rows, firsts)
    offsets = means - means[firsts][run]
    mean_offsets = np.add.reduceat(rows * offsets, firsts) / joined_rows
    spread = np.add.reduceat(deviations + rows * (offsets - mean_offsets[run]) ** 2, firsts)
    return np.stack([joined_rows, means[firsts] + mean_offsets, spread], axis=1)
