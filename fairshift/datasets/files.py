"""Table files in and out. Every cell is read as text; meaning is given later."""

import csv
import gzip
import io
import itertools
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Final

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from python_calamine import CalamineError

from fairshift import limits
from fairshift.datasets.columns import key
from fairshift.errors import InputError, listing, suggest
from fairshift.settings import FileFormat
from fairshift.storage import replacing

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 100
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TEXT: Final = "string[pyarrow]"
_FORMULA = r"(?:[=@\t\r]|[+-](?:[^\d.,]|.*[^\d.,eE%+-]))"


def read_table(path: Path, needed: Sequence[str], form: FileFormat) -> pd.DataFrame:
    """The rows under the header, which is the first line that names the `needed` columns."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. `fairshift data list` shows the presets.")
    try:
        if path.suffix.lower() in PARQUET:
            shape = pyarrow.parquet.read_metadata(path)
            _check_size(shape.num_rows, shape.num_columns)
            frame = pd.read_parquet(path, dtype_backend="pyarrow")
        elif path.suffix.lower() in WORKBOOKS:
            frame = _read_workbook(path, needed, form)
        else:
            frame = _read_delimited(path, needed, form)
    except (UnicodeError, LookupError):
        raise _not_text(path, form) from None
    except (OSError, EOFError, zlib.error, csv.Error, pa.ArrowException, CalamineError) as error:
        raise InputError(
            f"{path.name} is damaged, or is not what its ending says. Save it again as CSV, "
            "Parquet or Excel.",
            found=f"({error})",
        ) from None
    frame = as_text(frame, needed, path.name)
    filled = pd.Series(False, frame.index)
    for _, cells in frame.items():
        if filled.all():
            break
        filled |= cells.str.strip() != ""
    if not filled.any():
        raise InputError(f"{path.name} has a header and no rows.")
    return frame if filled.all() else frame[filled].reset_index(drop=True)


def as_text(frame: pd.DataFrame, needed: Sequence[str], source: str) -> pd.DataFrame:
    """A frame of text with distinct, trimmed column names, among them the `needed` ones."""
    _check_size(*frame.shape)
    columns: dict[str, pd.Series] = {}
    for position, (header, values) in enumerate(frame.items(), 1):
        name, cells = str(header).strip(), values.astype(TEXT).fillna("").reset_index(drop=True)
        if not name and (cells.str.strip() == "").all():
            continue
        name = name or f"Unnamed: {position}"
        if not columns.setdefault(key(name), cells.rename(name)).equals(cells):
            raise InputError(f"{source} has two different columns called '{name}'. Rename one.")
    names = [str(cells.name) for cells in columns.values()]
    _find_header([names], needed, source)
    return pd.DataFrame(dict(zip(names, columns.values(), strict=True)))


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Writes text that a spreadsheet would run as a formula behind an apostrophe."""

    def guarded(cells: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(cells):
            return cells
        text = cells.astype(TEXT)
        return text.mask(text.str.match(_FORMULA, na=False), "'" + text)

    safe = pd.DataFrame({name: guarded(cells) for name, cells in frame.items()})
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, header=guarded(frame.columns.to_series()).tolist())


def file_stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def _read_delimited(path: Path, needed: Sequence[str], form: FileFormat) -> pd.DataFrame:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=form.encoding) as file:
        lines = [line.lstrip("\ufeff") for line in itertools.islice(file, HEADER_SEARCH_LINES)]
    if "\0" in "".join(lines[:1]):
        raise _not_text(path, form)
    readings = [
        (number, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
        for number, line in enumerate(lines)
        for separator in SEPARATORS
    ]
    found = _find_header([cells for _, _, cells in readings], needed, path.name)
    number, separator, header = readings[found]
    _check_size(0, len(header))

    with opener(path, "rb") as raw, io.TextIOWrapper(raw, form.encoding, newline="") as file:
        for _ in range(number + 1):
            file.readline()
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
        even = _even_rows(rows, len(header), path.name, first_line=number + 2)
        blocks = []
        while block := list(itertools.islice(even, 1 + 200_000 // len(header))):
            blocks.append(pd.DataFrame(block, dtype=object).astype(TEXT))
            _check_size(len(blocks[0]) * (len(blocks) - 1) + len(block), len(header))
    if not blocks:
        return pd.DataFrame(columns=header)
    return pd.concat(blocks, ignore_index=True).set_axis(header, axis="columns")


def _even_rows(
    rows: Iterable[list[str]], width: int, source: str, first_line: int
) -> Iterable[list[str]]:
    """Rows of the header's width. Any other would put values under the wrong names."""
    expected = 0
    for line, row in enumerate(rows, first_line):
        # Some programs end every row, but not the header, with a separator.
        if not expected and "".join(row).strip():
            expected = width + (len(row) == width + 1 and not row[-1].strip())
        if len(row) == expected == width:
            yield row
        elif len(row) == expected > width and not row[-1].strip():
            yield row[:width]
        elif "".join(row).strip():
            raise InputError(
                f"Row {line:,} of {source} has {len(row)} values, and the header has {width}. "
                "Quote values that hold the separator, and remove notes below the table."
            )


def _read_workbook(path: Path, needed: Sequence[str], form: FileFormat) -> pd.DataFrame:
    with pd.ExcelFile(path, engine="calamine") as book:
        names = [str(name) for name in book.sheet_names]
        if form.sheet and form.sheet not in names:
            raise InputError(
                f"{path.name} has no sheet '{form.sheet}'.", found=suggest(form.sheet, names)
            )
        tables, refusals = {}, []
        for name in [form.sheet] if form.sheet else names:
            cells = book.parse(name, header=None, dtype=object, na_filter=False).astype(TEXT)
            top = cells.head(HEADER_SEARCH_LINES).fillna("").to_numpy().tolist()
            try:
                header = _find_header(top, needed, path.name)
                tables[name] = cells.iloc[header + 1 :].set_axis(top[header], axis="columns")
            except InputError as refusal:
                refusals.append(refusal)
    if len(tables) > 1:
        raise InputError(
            f"Several sheets of {path.name} hold such a table. Choose one with --sheet.",
            found=f"Found: {listing(tables)}.",
        )
    if not tables:
        raise refusals[0]
    return next(iter(tables.values()))


def _find_header(candidates: Sequence[Sequence[str]], needed: Sequence[str], source: str) -> int:
    wanted = {key(name): name for name in needed}
    absent = [wanted.keys() - {key(cell) for cell in cells} for cells in candidates]
    widths = [sum(bool(cell.strip()) for cell in cells) for cells in candidates]
    if not any(widths):
        raise InputError(f"{source} is empty.")
    best = min(range(len(candidates)), key=lambda at: (len(absent[at]), -widths[at]))
    if absent[best]:
        name = wanted[min(absent[best])]
        raise InputError(
            f"{source} has no column '{name}'. It needs a header row that names it.",
            found=suggest(name, [cell.strip() for cell in candidates[best]]),
        )
    return absent.index(set()) if wanted else best


def _not_text(path: Path, form: FileFormat) -> InputError:
    return InputError(
        f"{path.name} is not {form.encoding} text. Name its encoding with --encoding: cp1252 for "
        "a CSV from Excel on Windows, utf-16 for Excel's Unicode text."
    )


def _check_size(rows: int, columns: int) -> None:
    limits.enforce(rows, limits.ROWS, "rows", "Use a sample, or split the file.")
    limits.enforce(columns, limits.COLUMNS, "columns", "Remove some from the file.")
    limits.enforce(rows * columns, limits.CELLS, "cells", "Use fewer rows or columns.")
