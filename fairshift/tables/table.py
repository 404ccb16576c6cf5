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


class Table:
    """Columns by name, whatever the letter case, each parsed when it is first asked for."""

    def __init__(self, frame: pd.DataFrame, roles: Roles, files: np.ndarray | None = None) -> None:
        """`files` numbers each row's file, if the frame joins several."""
        self.rows = len(frame)
        self._cells = {key(str(name)): cells for name, cells in frame.items()}
        self._missing = roles.missing
        self._keeps_codes, self._keeps_ids = roles.reader_version > 1, roles.reader_version > 2
        self._files = np.zeros(self.rows, np.int8) if files is None else files
        self._parsed: dict[str, Column] = {}

    def __contains__(self, name: object) -> bool:
        return key(str(name)) in self._cells

    def __getitem__(self, name: str) -> Column:
        """The column as quantities: numbers that are equal are one value."""
        wanted = key(name)
        if wanted not in self._parsed:
            cells = self.text(name)
            blanks = marked_missing(self._missing, name)
            self._parsed[wanted] = Column.parse(str(cells.name), cells, blanks)
        return self._parsed[wanted]

    def text(self, name: str) -> pd.Series:
        if key(name) not in self._cells:
            raise InputError(f"There is no column '{name}'.")
        return self._cells[key(name)]

    def input(self, name: str, *, categorical: bool) -> Column:
        """Numbers are codes in a categorical column, and among words."""
        if categorical or Kind.TEXT in self[name].kinds:
            return self._as_codes(name, whole=False)
        return self[name]

    def cuts(self, spec: str) -> list[float]:
        """None if a column has this very name."""
        return [] if key(spec) in self._cells else split_cuts(spec)[1]

    def banded(self, spec: str) -> Column:
        """A column whose values are names, or the bands of one that is given with cut points."""
        name, cuts = column_of(spec, self._cells), self.cuts(spec)
        return self[name].banded(cuts) if cuts else self._as_codes(name, whole=True)

    def identifiers(self, name: str) -> Column:
        """Compared as trimmed text, since 007 and 7 may well be two people."""
        if self.cuts(name) or not self._keeps_ids:
            return self.banded(name)
        codes, distinct = pd.factorize(cell_texts(self.text(name)).mask(self._lacks(name), ""))
        text = trimmed(distinct)
        return Column.merged(
            str(self.text(name).name), codes, text, text, np.full(len(text), np.nan)
        )

    def groups(self, columns: Sequence[Column]) -> Column:
        return intersect(columns, always_quote=self._keeps_codes)

    def _lacks(self, name: str) -> np.ndarray:
        return self[name].blank

    def _as_codes(self, name: str, *, whole: bool) -> Column:
        if not self._keeps_codes:
            return self[name]
        return as_written(self[name], self.text(name), self._files, whole=whole)
