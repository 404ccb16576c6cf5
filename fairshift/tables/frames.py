"""Frames in memory: each column becomes numbers, booleans or text, with its meaning kept."""

import re
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fairshift.errors import InputError
from fairshift.tables import hugging_face
from fairshift.tables.columns import TEXT, holds_numbers, key, respelled, respelled_times

_FLOAT_DIGITS = 15
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def as_pandas(data: Any) -> pd.DataFrame | None:
    """A pandas or polars frame, an Arrow table or a Hugging Face dataset. Otherwise None."""
    if isinstance(data, pd.DataFrame):
        return data
    if hugging_face.is_dataset(data):
        return hugging_face.to_frame(data)
    if not hasattr(data, "__arrow_c_stream__"):
        return None
    try:
        table = pa.table(data)
    except pa.ArrowException as error:
        raise InputError(
            f"This {type_name(data)} is no table that Arrow can read ({error}). If a column has "
            "an unusual type, cast it to numbers or text."
        ) from None
    return table.to_pandas(integer_object_nulls=True)


def of_records(data: object) -> pd.DataFrame | None:
    """A dict of one row or of columns, or a list of rows, as a frame. None for anything else."""
    if isinstance(data, Mapping) and not any(map(pd.api.types.is_list_like, data.values())):
        data = [data]
    if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data):
        if not data:
            raise InputError("The list of rows is empty.")
        return pd.DataFrame(list(map(dict, data)))
    columns = list, tuple, np.ndarray, pd.Series
    if not (isinstance(data, Mapping) and any(isinstance(one, columns) for one in data.values())):
        return None
    try:
        return pd.DataFrame(dict(data))
    except ValueError as error:
        raise InputError(f"The dict's columns make no table: {error}.") from None


def type_name(data: object) -> str:
    """With its package, because many packages have a DataFrame."""
    package = type(data).__module__.partition(".")[0]
    return f"{package}.{type(data).__name__}".removeprefix("builtins.")


def with_named_index(frame: pd.DataFrame) -> pd.DataFrame:
    """A named index is a column, as it is in the frame's file."""
    taken = {key(str(name)) for name in frame.columns}
    levels = [
        frame.index.get_level_values(level).to_series().reset_index(drop=True)
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name).strip() and key(str(name)) not in taken
    ]
    rows = frame.reset_index(drop=True).set_axis(list(map(str, frame.columns)), axis="columns")
    return pd.concat([*levels, rows], axis="columns") if levels else rows


def is_category(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.ArrowDtype):
        return bool(pa.types.is_dictionary(cells.dtype.pyarrow_dtype))
    return isinstance(cells.dtype, pd.CategoricalDtype)


def plain_cells(cells: pd.Series, *, by_cell: bool = True) -> pd.Series:
    """A column of numbers or booleans stays one, and any other becomes text.

    Without `by_cell`, as before reader version 3, a cell's text can depend on its neighbours.
    """
    if isinstance(cells.dtype, pd.StringDtype):
        return as_text(cells)
    if cells.dtype in (np.int64, np.float64):
        return cells
    if isinstance(cells.dtype, pd.SparseDtype):
        cells = pd.Series(np.asarray(cells), name=cells.name)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        # Parquet has neither the other byte order nor long doubles.
        cells = cells.astype(np.dtype(f"{cells.dtype.kind}{min(cells.dtype.itemsize, 8)}"))
    if str(cells.dtype) == "string_view[pyarrow]":
        cells = pd.Series(pa.array(cells).to_pylist(), dtype=TEXT, name=cells.name)
    if is_category(cells):
        codes, values = pd.factorize(cells)
        distinct = pd.Series(list(values), dtype=object, name=cells.name)
        distinct = plain_cells(distinct, by_cell=by_cell)
        cells = pd.Series(distinct.array.take(codes, allow_fill=True), name=cells.name)
    if cells.dtype == object:
        cells = _inferred(cells, by_cell=by_cell)
    if pd.api.types.is_bool_dtype(cells):
        return cells.astype("boolean")
    if holds_numbers(cells):
        return cells
    return cell_texts(cells) if by_cell else as_text(cells)


def cell_texts(cells: pd.Series) -> pd.Series:
    """Each cell's text, which is the same whatever its column's type and its other cells."""
    if holds_numbers(cells):
        codes, distinct = pd.factorize(cells)
        texts = pd.array([*map(_text_of, distinct), ""], TEXT)
        return pd.Series(texts.take(codes), cells.index, name=cells.name)
    if cells.dtype == object:
        return as_text(pd.Series(map(_text_of, cells), cells.index, object, name=cells.name))
    text = as_text(cells)
    return respelled_times(text) if cells.dtype.kind in "Mm" else text


def as_text(cells: pd.Series) -> pd.Series:
    if isinstance(cells.array, pd.arrays.ArrowStringArray):
        texts = pa.array(cells.array)
        filled = pd.arrays.ArrowStringArray(texts.fill_null("") if texts.null_count else texts)
        return pd.Series(filled, cells.index, name=cells.name, copy=False)
    try:
        if isinstance(cells.dtype, pd.ArrowDtype) and cells.dtype.kind != "U":
            cells = pd.Series(pa.array(cells).to_pandas().array, cells.index, name=cells.name)
        return cells.astype(TEXT).fillna("")
    except UnicodeError:
        raise InputError(f"Column '{cells.name}' holds bytes, not text. Remove it.") from None


def _inferred(cells: pd.Series, *, by_cell: bool) -> pd.Series:
    kind = pd.api.types.infer_dtype(cells)
    if kind == "decimal" and all(len(str(cell)) <= _FLOAT_DIGITS for cell in cells):
        return cells.astype("Float64")
    if kind in ("integer", "floating", "boolean"):
        return cells.convert_dtypes()
    if by_cell:
        return as_text(cells) if kind == "string" else cells
    if kind == "timedelta":
        return pd.to_timedelta(cells)
    return pd.Series(map(_padded, cells), dtype=object, name=cells.name)


def _text_of(cell: object) -> object:
    """Equal numbers get one spelling, as do equal times. Any other cell is left for `as_text`."""
    if isinstance(cell, bool | str) or pd.isna(cell) is True:
        return cell
    if isinstance(cell, timedelta | np.timedelta64):
        return respelled(str(pd.Timedelta(cell)))
    if isinstance(cell, np.datetime64):
        return respelled(str(pd.Timestamp(cell)))
    if isinstance(cell, date | time):
        return respelled(str(cell))
    if isinstance(cell, int | np.integer):
        return str(cell)
    if isinstance(cell, Decimal) and cell.is_finite() and cell != Decimal(repr(float(cell))):
        return re.sub(r"(\.[0-9]*[1-9])0+$|\.0+$", r"\1", f"{cell:f}")
    if isinstance(cell, float | np.floating | Decimal):
        text = str(int(cell)) if float(cell).is_integer() else repr(float(cell))
        # A stored 1.234 must never pass for 1234.
        return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text) else text
    return cell


def _padded(cell: object) -> object:
    """How reader versions 1 and 2 kept a stored 1.234 among text from passing for 1234."""
    if isinstance(cell, float | Decimal) and str(cell)[-4:-3] == ".":
        return f"{cell}0"
    return cell
