"""The two columns that `predict` adds to a user's rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairshift.tables.codes import as_written
from fairshift.tables.columns import TEXT, Column, Kind, key
from fairshift.tables.frames import plain_cells, with_named_index

ADDED = ["score", "prediction"]
PREFIX = "input_"


def with_added(rows: pd.DataFrame, scores: np.ndarray, predictions: pd.Series) -> pd.DataFrame:
    """A column that has one of the two names already gets the prefix."""
    taken = {key(str(name)) for name in rows.columns}
    renamed = {}
    for name in rows.columns:
        if key(str(name)) in ADDED:
            renamed[name] = f"{PREFIX}{name}"
            while key(renamed[name]) in taken:
                renamed[name] = f"{PREFIX}{renamed[name]}"
    return rows.rename(columns=renamed).assign(score=scores, prediction=predictions.array)


def as_first_given(rows: pd.DataFrame, needed: Sequence[str]) -> pd.DataFrame:
    """In rows that `predict` wrote, the model's own input called score is input_score."""
    names = {key(name): name for name in rows.columns}
    if not set(ADDED) <= names.keys():
        return rows
    for added in ADDED:
        moved = PREFIX + added
        while moved in map(key, needed):
            moved = PREFIX + moved
        if moved in names:
            rows = rows.assign(**{names[added]: rows[names[moved]]})
    return rows


def typed(names: list[str]) -> pd.Series:
    """As numbers or booleans, if no spelling is lost by that."""
    values = pd.Series(names)
    if values.str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all():
        return values.astype(int)
    if values.str.fullmatch(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{0,7}[1-9])?").all():
        return values.astype(float)
    return values == "True" if set(names) == {"False", "True"} else values


def as_in_frame(names: list[str], frame: pd.DataFrame, label: str) -> pd.Series | None:
    """The frame's own cells for these values of the label, if it has them and they are no words."""
    columns = {key(str(name)): cells for name, cells in with_named_index(frame).items()}
    if (cells := columns.get(key(label))) is None:
        return None
    plain = plain_cells(cells)
    column = as_written(Column.parse(label, plain), plain, np.zeros(len(plain)), whole=True)
    wanted = column.keys.get_indexer(pd.Index(column.keys_of(names), dtype=TEXT))
    if wanted.min() < 0:
        return None
    found = [cells.iloc[int(np.argmax(column.codes == value))] for value in wanted]
    words = all(isinstance(cell, str) for cell in found) and Kind.NUMBER not in column.kinds
    return None if words else pd.Series(found)
