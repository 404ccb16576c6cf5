"""A table in which no cell has a say in how another is read, as differential privacy needs."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from fairshift.settings import Roles
from fairshift.tables.columns import PLACEHOLDERS, Column, key, marked_missing
from fairshift.tables.frames import cell_texts
from fairshift.tables.shares import WHOLE, Share
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import each_by_itself


class RowByRowTable(Table):
    """Whoever asks for a column says whether it holds numbers. Text among them is a blank."""

    def __init__(
        self,
        frame: pd.DataFrame,
        roles: Roles,
        decimals: Mapping[str, str] | None = None,
        files: np.ndarray | None = None,
        share: Share = WHOLE,
    ) -> None:
        """`decimals` has, by a column's key, the mark that applies unless the roles name one."""
        super().__init__(frame, roles.model_copy(update={"reader_version": 3}), files, share)
        self._decimal, self._decimals = roles.decimal, decimals or {}

    def __getitem__(self, name: str) -> Column:
        if key(name) not in self._parsed:
            words, decimal = self.words(name), self._decimal or self._decimals.get(key(name), ".")
            numbers = each_by_itself(cell_texts(self.text(name)), decimal)
            blank = words.keys.isin(PLACEHOLDERS)[words.codes]
            fate = "count as blank, for no number (see --decimal)"
            mention(np.isnan(numbers) & ~blank, words, fate, self.share)
            cells = pd.Series(np.where(blank, np.nan, numbers))
            self._parsed[key(name)] = Column.parse(name, cells, marked_missing(self._missing, name))
        return self._parsed[key(name)]

    def words(self, name: str) -> Column:
        return Column.parse(name, cell_texts(self.text(name)), marked_missing(self._missing, name))

    def input(self, name: str, *, categorical: bool) -> Column:
        if not categorical:
            return self[name]
        # The commonest spelling would otherwise stand for a value.
        column = self.words(name)
        return replace(column, spellings=column.keys)

    def strays(self, name: str, among: np.ndarray | None = None) -> None:
        return None

    def _lacks(self, name: str) -> np.ndarray:
        words = self.words(name)
        return np.asarray(words.keys == "")[words.codes]

    def _as_codes(self, name: str, *, whole: bool) -> Column:
        return self.words(name)


def mention(rows: np.ndarray, column: Column, fate: str, share: Share = WHOLE) -> None:
    """In the log, which only whoever holds the rows sees."""
    count, every = share.total(np.array([np.count_nonzero(rows), len(rows)]))
    if count:
        found = share.sample(column, np.flatnonzero(rows)).counted()
        logging.getLogger("fairshift").warning(
            f"{count:,} of {every:,} rows {fate} in '{column.name}': {found}."
        )
