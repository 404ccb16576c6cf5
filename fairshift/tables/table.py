"""A frame whose columns are parsed as they are needed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairshift.errors import InputError
from fairshift.settings import Roles
from fairshift.tables.codes import as_written
from fairshift.tables.columns import (
    Column,
    Kind,
    column_of,
    key,
    marked_missing,
    split_cuts,
    trimmed,
)
from fairshift.tables.frames import cell_texts
from fairshift.tables.groups import intersect
from fairshift.tables.shares import WHOLE, Cells, Share


class Table:
    """Columns by name, whatever the letter case, each parsed when it is first asked for."""

    def __init__(
        self,
        frame: pd.DataFrame,
        roles: Roles,
        files: np.ndarray | None = None,
        share: Share = WHOLE,
    ) -> None:
        """`files` numbers each row's file, if the frame joins several."""
        self.rows = len(frame)
        self.share = share.over(np.zeros(self.rows, np.int8) if files is None else files)
        columns = {key(str(name)): cells for name, cells in frame.items()}
        self._cells = self.share.with_one_spelling(columns)
        self._missing = roles.missing
        self._keeps_codes, self._keeps_ids = roles.reader_version > 1, roles.reader_version > 2
        self._parsed: dict[str, Column] = {}

    def __contains__(self, name: object) -> bool:
        return key(str(name)) in self._cells

    def __getitem__(self, name: str) -> Column:
        """The column as quantities: numbers that are equal are one value."""
        wanted = key(name)
        if wanted not in self._parsed:
            self._parsed[wanted] = self._parse(self._cells_of(name))
        return self._parsed[wanted]

    def text(self, name: str) -> pd.Series:
        if key(name) not in self._cells:
            raise InputError(f"There is no column '{name}'.")
        return self._cells[key(name)]

    def input(self, name: str, *, categorical: bool) -> Column:
        """Numbers are codes in a categorical column, and among words."""
        if categorical or self.holds(name, Kind.TEXT):
            return self._as_codes(name, whole=False)
        return self[name]

    def holds(self, name: str, *kinds: Kind) -> bool:
        """Whether any process has a value of one of these kinds."""
        return self.share.any(np.isin(kinds, self[name].kinds).any())

    def jointly(self, name: str, rows: np.ndarray | None = None) -> Column:
        """Some rows of a column, with the values and counts of every process's."""
        return self.share.read(self._cells_of(name, rows), self._parse)

    def strays(self, name: str, among: np.ndarray | None = None) -> Column | None:
        """The cells that are neither numbers nor blanks, in all rows or `among` these."""
        if not self.holds(name, Kind.DATE, Kind.TEXT):
            return None
        rows = np.flatnonzero(self[name].kinds[self[name].codes] > Kind.NUMBER)
        found = self.jointly(name, rows)
        if among is not None:
            found = self.share.take(found, np.flatnonzero(np.isin(rows, among)))
        return found if len(found.keys) else None

    def cuts(self, spec: str) -> list[float]:
        """None if a column has this very name."""
        return [] if key(spec) in self._cells else split_cuts(spec)[1]

    def banded(self, spec: str) -> Column:
        """A column whose values are names, or the bands of one that is given with cut points."""
        name, cuts = column_of(spec, self._cells), self.cuts(spec)
        if not cuts:
            return self._as_codes(name, whole=True)
        if strays := self.strays(name):
            raise strays.not_numbers(strays.remedy_for_cuts)
        return self[name].banded(cuts)

    def identifiers(self, name: str) -> Column:
        """Compared as trimmed text, since 007 and 7 may well be two people."""
        if self.cuts(name) or not self._keeps_ids:
            return self.banded(name)
        codes, distinct = pd.factorize(cell_texts(self.text(name)).mask(self._lacks(name), ""))
        text = trimmed(distinct)
        name, numbers = str(self.text(name).name), np.full(len(text), np.nan)
        return self.share.ordered(Column.merged(name, codes, text, text, numbers))

    def groups(self, columns: Sequence[Column]) -> Column:
        return intersect(columns, always_quote=self._keeps_codes, share=self.share)

    def _cells_of(self, name: str, rows: np.ndarray | None = None) -> Cells:
        cells, files = self.text(name), self.share.files
        return Cells(cells, files) if rows is None else Cells(cells.iloc[rows], files[rows])

    def _parse(self, read: Cells) -> Column:
        name = str(read.cells.name)
        return Column.parse(name, read.cells, marked_missing(self._missing, name), read.counts)

    def _lacks(self, name: str) -> np.ndarray:
        column = self[name]
        numbers = set(self.share.everyones(column.keys[column.kinds == Kind.NUMBER][:2]))
        among_numbers = len(numbers) > 1 and not self.holds(name, Kind.DATE, Kind.TEXT)
        return column.lacking(among_numbers=among_numbers)

    def _as_codes(self, name: str, *, whole: bool) -> Column:
        """A column of `whole` numbers has a role, and so every process needs all its values."""
        if not self._keeps_codes:
            return self[name]
        if not whole:
            return as_written(self[name], self._cells_of(name), whole=False, share=self.share)
        return self.share.read(
            self._cells_of(name), lambda read: as_written(self._parse(read), read, whole=True)
        )
