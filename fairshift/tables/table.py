"""A frame whose columns are parsed as they are needed."""

from collections.abc import Sequence

import pandas as pd

from fairshift.tables.columns import Column, key, marked_missing, split_cuts


class Table:
    """Columns by name, whatever the letter case, each parsed when it is first asked for."""

    def __init__(self, frame: pd.DataFrame, missing: Sequence[str] = ()) -> None:
        self._cells = {key(str(name)): cells for name, cells in frame.items()}
        self._missing = missing
        self._parsed: dict[str, Column] = {}
        self.rows = len(frame)

    def __getitem__(self, name: str) -> Column:
        wanted = key(name)
        if wanted not in self._parsed:
            cells = self._cells[wanted]
            blanks = marked_missing(self._missing, name)
            self._parsed[wanted] = Column.parse(str(cells.name), cells, blanks)
        return self._parsed[wanted]

    def text(self, name: str) -> pd.Series:
        return self._cells[key(name)]

    def banded(self, spec: str) -> Column:
        name, cuts = split_cuts(spec)
        return self[name].banded(cuts) if cuts else self[name]
