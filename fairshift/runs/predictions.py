"""A user's rows as a saved model reads them, and the columns that `predict` adds."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fairshift.encoding.unlabelled import Unlabelled
from fairshift.errors import InputError
from fairshift.tables.codes import as_written
from fairshift.tables.columns import TEXT, Column, Kind, key
from fairshift.tables.files import tidy
from fairshift.tables.frames import as_pandas, of_records, plain_cells, type_name, with_named_index
from fairshift.tables.shares import Cells

SCORE, PREDICTION = ADDED = ["score", "prediction"]
PREFIX = "input_"
_REASON = re.compile("reason_([0-9]+(_effect|_value)?|rule)")


def read_rows(reader: Unlabelled, data: object) -> tuple[pd.DataFrame, pd.DataFrame, Path]:
    """The rows as they were given, the same under tidy names, and their source."""
    if isinstance(data, str | Path):
        source = Path(data).expanduser()
        rows = reader.read(source)
        return rows, rows, source
    if (frame := as_pandas(data)) is None and (frame := of_records(data)) is None:
        raise InputError(
            f"Cannot score data of type {type_name(data)}. Give a path, a pandas or polars "
            "DataFrame, an Arrow table, a Hugging Face dataset, a dict or a list of dicts, or give "
            "an AIF360 dataset to predict_aif360."
        )
    return frame, tidy(frame, reader.needed, "the DataFrame", reader.roles), Path("the DataFrame")


def with_added(
    rows: pd.DataFrame,
    scores: np.ndarray,
    predictions: pd.Series,
    more: Mapping[str, object],
    *,
    own_score: bool = False,
    inputs: Sequence[str] = (),
) -> pd.DataFrame:
    """A column that has one of the added names already gets the prefix, unless it is the model's
    `own_score`. So do the reasons of an earlier prediction. A row with no score gets none."""
    if np.isnan(scores).any():
        predictions = predictions.convert_dtypes().mask(np.isnan(scores))
    added = {SCORE: scores, PREDICTION: predictions.array, **more}
    if own_score:
        del added[SCORE]
    taken = {key(str(name)) for name in rows.columns}
    replaced, renamed = set(added), {}
    if more or taken.issuperset(ADDED):
        replaced |= set(filter(_REASON.fullmatch, taken)) - set(map(key, inputs))
    for name in rows.columns:
        if key(str(name)) in replaced:
            renamed[name] = f"{PREFIX}{name}"
            while key(renamed[name]) in taken:
                renamed[name] = f"{PREFIX}{renamed[name]}"
    return (rows.rename(columns=renamed) if renamed else rows).assign(**added)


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
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names):
        return pd.Series(list(map(int, names)))
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,6})(\.[0-9]{0,7}[1-9])?", name) for name in names):
        return pd.Series(list(map(float, names)))
    return pd.Series(names) == "True" if set(names) == {"False", "True"} else pd.Series(names)


def as_in_frame(names: list[str], frame: pd.DataFrame, label: str) -> pd.Series | None:
    """The frame's own cells for these values of the label, if it has them and they are no words."""
    places = {key(str(name)): at for at, name in enumerate(frame.columns)}
    if key(label) in places:
        cells = frame.iloc[:, places[key(label)]]
    elif key(label) and key(label) in (key(str(name or "")) for name in frame.index.names):
        return as_in_frame(names, with_named_index(frame), label)
    else:
        return None
    plain = plain_cells(cells)
    column = as_written(Column.parse(label, plain), Cells(plain, np.zeros(len(plain))), whole=True)
    if len(column.keys) < len(names):
        return None
    wanted = column.keys.get_indexer(pd.Index(column.keys_of(names), dtype=TEXT))
    if wanted.min() < 0:
        return None
    found = [cells.iloc[int(np.argmax(column.codes == value))] for value in wanted]
    words = all(isinstance(cell, str) for cell in found) and Kind.NUMBER not in column.kinds
    return None if words else pd.Series(found)
