"""A deployed site's header is fixed by its file, never by the run's settings.

The table reader takes the first line that names the run's columns. Given a row's values as
column names, it would take that row for the header, and the survey would send the rest of it.
"""

import csv
import gzip
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow.parquet

from fairshift.errors import InputError
from fairshift.settings import FileFormat, Settings
from fairshift.sites.cohort import role_columns
from fairshift.tables.columns import key
from fairshift.tables.delimited import SEPARATORS
from fairshift.tables.files import PARQUET, WORKBOOKS
from fairshift.tables.header import HEADER_SEARCH_LINES


def require_in_header(path: Path, settings: Settings) -> None:
    needed = [*role_columns(settings), *settings.categorical, *filter(None, [settings.image])]
    try:
        headers = [set(map(key, cells)) for cells in _headers(path, settings)]
    except Exception as error:
        raise InputError(
            "Its file cannot be read. The site's owner can see why with "
            "`fairshift train FILE --check`, and set data, encoding or sheet in site.toml.",
            found=f"({error})",
        ) from None
    lacking = ([name for name in needed if key(name) not in header] for header in headers)
    if absent := min(lacking, key=len, default=needed):
        raise InputError(
            f"Its file has no column '{absent[0]}' in its header, which is the first line with "
            "two or more cells. Add the column there, or change the run's settings."
        )


def _headers(path: Path, form: FileFormat) -> list[list[str]]:
    """One for each sheet, or for each way to split the line."""
    if path.suffix.lower() in PARQUET:
        return [pyarrow.parquet.read_schema(path).names]
    if path.suffix.lower() in WORKBOOKS:
        tops = pd.read_excel(
            path,
            [form.sheet] if form.sheet else None,
            engine="calamine",
            header=None,
            nrows=HEADER_SEARCH_LINES,
            dtype=str,
            na_filter=False,
        )
        wide = (filter(_is_wide, top.to_numpy().tolist()) for top in tops.values())
        return [next(rows, []) for rows in wide]
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding=form.encoding) as file:
        lines = [line.lstrip("\ufeff") for line in islice(file, HEADER_SEARCH_LINES)]
    readers = [csv.reader(lines, delimiter=mark, skipinitialspace=True) for mark in SEPARATORS]
    rows = [next(filter(_is_wide, reader), []) for reader in readers]
    first = min(reader.line_num for reader in readers)
    return [row for row, reader in zip(rows, readers, strict=True) if reader.line_num == first]


def _is_wide(row: list[str]) -> bool:
    return sum(bool(cell.strip()) for cell in row) > 1
