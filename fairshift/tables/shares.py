"""One process's share of a table whose files several processes read.

Each process runs the same reader. Where that decides over all the rows, it asks its `Share`, and
every process must ask the same things in the same order. What travels is counts, distinct values
and samples of one column. A process that reads all the files asks nobody.
"""

from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd

from fairshift.errors import InputError, Item, Result
from fairshift.tables.columns import Column

Key = TypeVar("Key", int, str)
Count = TypeVar("Count", int, np.ndarray)
KEYS_AT_ONCE = 1_000_000
"""So that no process holds all the people's identifiers."""


class Cells(NamedTuple):
    """Some of a column, with each cell's file and, if it stands for several, their number."""

    cells: pd.Series
    files: np.ndarray
    counts: np.ndarray | None = None


@dataclass(frozen=True)
class Share:
    own_files: Container[int] | None = None
    """By their position in `data`."""
    exchange: Callable[[object], list[Any]] | None = None
    """Tells the other processes something, and returns what each has told."""
    files: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    """The file of each row that is held here, in the order of the whole table."""

    def reads(self, file: int) -> bool:
        return self.own_files is None or file in self.own_files

    def over(self, files: np.ndarray) -> Self:
        return replace(self, files=files)

    def gather(self, own: Item) -> list[Item]:
        return self.exchange(own) if self.exchange else [own]

    def everyones(self, own: Iterable[Item]) -> list[Item]:
        return [item for items in self.gather(list(own)) for item in items]

    def total(self, own: Count) -> Count:
        return reduce(add, self.gather(own))

    def any(self, own: object) -> bool:
        return any(self.gather(bool(own)))

    def in_turn(self, action: Callable[[Key], Result], own: Iterable[Key]) -> list[Result]:
        """Every process's results in the order of their keys, or else the first refusal."""
        done: list[tuple[Key, Result | InputError]] = []
        for key in sorted(own):
            try:
                done.append((key, action(key)))
            except InputError as refusal:
                done.append((key, refusal))
                break
        results = []
        for _, result in sorted(self.everyones(done), key=lambda pair: pair[0]):
            if isinstance(result, InputError):
                raise result
            results.append(result)
        return results

    @cached_property
    def positions(self) -> np.ndarray:
        """Of the rows, among all the processes' rows."""
        if not self.exchange:
            return np.arange(len(self.files))
        own = np.bincount(self.files)
        others = sum(np.pad(one, (0, len(own)))[: len(own)] for one in self.gather(own)) - own
        return np.arange(len(self.files)) + np.cumsum(others)[self.files]

    def read(self, own: Cells, reader: Callable[[Cells], Column]) -> Column:
        """A column with every process's values, spelled and ordered as one process has them."""
        if not self.exchange:
            return reader(own)
        pooled, places = self._pooled(own)
        column = reader(pooled)
        totals = np.bincount(column.codes, pooled.counts, len(column.keys)).astype(int)
        return replace(column, codes=column.codes[places], totals=totals)

    def take(self, column: Column, rows: np.ndarray) -> Column:
        """As `Column.take`, for a column that has every process's values."""
        if not self.exchange:
            return column.take(rows)
        totals = self.total(np.bincount(column.codes[rows], minlength=len(column.keys)))
        used = np.flatnonzero(totals)
        codes = np.searchsorted(used, column.codes[rows]).astype(np.int32)
        return replace(column.of_values(used, codes), totals=totals[used])

    def sample(self, column: Column, rows: np.ndarray, places: np.ndarray | None = None) -> Column:
        """The rows that any process has chosen, in the table's order or that of `places`."""
        if not self.exchange:
            return column.take(rows)
        told = self.gather((column.take(rows), self.positions[rows] if places is None else places))
        parts = [part for part, _ in told]
        starts = np.cumsum([0, *(len(part.keys) for part in parts[:-1])])
        codes = np.concatenate([one.codes + at for one, at in zip(parts, starts, strict=True)])
        codes, used = pd.factorize(codes[np.concatenate([own for _, own in told]).argsort()])
        keys = pd.concat([part.keys.to_series() for part in parts]).iloc[used]
        spellings = pd.concat([part.spellings.to_series() for part in parts]).iloc[used]
        numbers = np.concatenate([part.numbers for part in parts])[used]
        return Column.merged(column.name, codes, keys, spellings, numbers)

    def least(self, column: Column, numbers: np.ndarray) -> np.ndarray:
        """For each of a column's values, the least of these integers in any row that has it."""
        least = np.full(len(column.keys), np.iinfo(np.int64).max)
        np.minimum.at(least, column.codes, numbers.astype(np.int64))
        if not self.exchange:
            return least
        turns = 1 + self.total(len(least)) // KEYS_AT_ONCE
        turn_of = pd.util.hash_array(column.keys.to_numpy(object), categorize=False) % turns
        for turn in range(turns):
            own = pd.Series(least, column.keys)[turn_of == turn]
            everywhere = pd.concat(self.gather(own)).groupby(level=0, sort=False).min()
            least[turn_of == turn] = everywhere.reindex(own.index)
        return least

    def first_rows(self, column: Column) -> np.ndarray:
        """Those with which a value first appears in the whole table."""
        return np.flatnonzero(self.least(column, self.positions)[column.codes] == self.positions)

    def ordered(self, column: Column) -> Column:
        """With its values as they first appear in the whole table. Sums follow that order."""
        if not self.exchange:
            return column
        order = self.least(column, self.positions).argsort()
        return column.of_values(order, order.argsort().astype(np.int32)[column.codes])

    def with_one_spelling(self, columns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
        """Where files differ in a column's type, pandas takes True for 1 or 1 for True.

        Whichever comes first in the whole table stands for both, and so for False and 0.
        """
        settled = dict(columns)
        for name, cells in columns.items():
            if self.exchange and cells.dtype == object:
                rows = np.flatnonzero(cells.isin([0, 1]))
                pooled, places = self._pooled(Cells(cells.iloc[rows], self.files[rows]))
                codes, first = pd.factorize(pooled.cells.to_numpy())
                settled[name] = cells.copy()
                settled[name].iloc[rows] = first[codes[places]]
        return settled

    def _pooled(self, own: Cells) -> tuple[Cells, np.ndarray]:
        """Each file's distinct cells, in the table's order, and where each of `own` is in them."""
        codes, distinct = pd.factorize(own.cells, use_na_sentinel=False)
        entries = pd.factorize(own.files.astype(np.int64) * len(distinct) + codes)[0]
        # Entries are numbered as they appear, so each begins where the highest so far rises.
        first = np.flatnonzero(np.diff(np.maximum.accumulate(entries), prepend=-1))
        told = self.gather((own.cells.iloc[first], own.files[first], np.bincount(entries)))
        cells, files, counts = zip(*told, strict=True)
        order = np.concatenate(files).argsort(kind="stable")
        pooled = Cells(
            pd.concat(cells).iloc[order].reset_index(drop=True),
            np.concatenate(files)[order],
            np.concatenate(counts)[order],
        )
        return pooled, np.flatnonzero(np.isin(pooled.files, own.files[first]))[entries]


WHOLE = Share()
