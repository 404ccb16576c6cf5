"""CSV and its kin. A row that does not fit the header is refused, never padded or skipped."""

import csv
import gzip
import itertools
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa

from fairshift import limits
from fairshift.errors import InputError
from fairshift.tables.header import HEADER_SEARCH_LINES, Header

log = logging.getLogger("fairshift")
SEPARATORS = ",;\t|"
BLOCK_CELLS = 100_000
JOINED_LINES = "joined lines"
"""In a frame's `attrs`: where two quotes have made one row of what look like several."""


def read_delimited(path: Path, wanted: Header, encoding: str) -> tuple[pd.DataFrame, str]:
    """The cells as text, and the separator: the one that finds the `wanted` header."""
    with _open(path, encoding) as file:
        top = [line.lstrip("\ufeff") for line in itertools.islice(file, HEADER_SEARCH_LINES)]
        if "\0" in "".join(top[:1]):
            raise UnicodeError
        readings = _readings(top)
        found = wanted.find([cells for *_, cells in readings], [line for line, *_ in readings])
        above, separator, header = readings[found]
        # Counting lines is far quicker than parsing them, so a file past a limit is met at once.
        lines = len(top) - above
        while lines <= limits.ROWS and lines * len(header) <= limits.CELLS:
            if not (text := file.read(1 << 22)):
                break
            lines += text.count("\n")
        limits.enforce_table(lines, len(header))

    with _open(path, encoding) as file:
        below, notes = itertools.islice(file, above, None), dict[str, str]()
        rows = _rows(below, separator, header, above, path.name, notes)
        blocks: list[list[pa.Array]] = [[] for _ in header]
        at_once = 1 + BLOCK_CELLS // len(header)
        while cells := list(itertools.chain.from_iterable(itertools.islice(rows, at_once))):
            flat = pa.array(cells, pa.large_string())
            for position, column in enumerate(blocks):
                column.append(flat.take(np.arange(position, len(flat), len(header))))
    columns = [pa.chunked_array(column, pa.large_string()) for column in blocks]
    frame = pd.DataFrame(dict(enumerate(map(pd.arrays.ArrowStringArray, columns))))
    frame.attrs.update(notes.items())
    return frame.set_axis(header, axis="columns"), separator


def _open(path: Path, encoding: str) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _readings(lines: list[str]) -> list[tuple[int, str, list[str]]]:
    """Each row that some separator gives, with the line on which it ends."""
    readings = []
    for separator in SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for cells in reader:
                readings.append((reader.line_num, separator, cells))
    return sorted(readings, key=lambda reading: reading[0])


def _rows(
    lines: Iterator[str],
    separator: str,
    header: list[str],
    above: int,
    source: str,
    notes: dict[str, str],
) -> Iterator[list[str]]:
    # Without `strict`, a quote that is never closed would swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    width, expected, line = len(header), 0, above + 1
    try:
        for row in reader:
            last = above + reader.line_num
            if last > line and not notes and _holds_rows(row, separator, last - line):
                notes[JOINED_LINES] = f"the quotes on lines {line:,} and {last:,} of {source}"
                log.warning(
                    f"Lines {line:,} to {last:,} of {source} were read as one row, because a quote "
                    "opens on the first and closes on the last. If they are several, remove both."
                )
            # Files that were joined end to end repeat their header.
            if row and (row[0].strip() or "".join(row).strip()) and row != header:
                # Some programs end the header alone, or every row alone, with a separator.
                expected = expected or len(row)
                if len(row) == expected == width:
                    yield row
                elif len(row) == expected == width + 1 and not row[-1].strip():
                    yield row[:-1]
                elif len(row) == expected == width - 1 and not header[-1].strip():
                    yield [*row, ""]
                else:
                    raise InputError(
                        f"Line {line:,} of {source} does not fit the header: its count of values "
                        f"is {len(row)}, not {expected if len(row) == width else width}. Quote "
                        "values that hold the separator, and remove notes below the table."
                    )
            line = last + 1
    except csv.Error as error:
        # A quote that never closes makes a long value too, but one of many lines.
        if "field limit" in str(error):
            runs_on = above + reader.line_num > line
            raise InputError(
                f"Line {line:,} of {source} has a value of over {csv.field_size_limit():,} "
                f"characters. {'If its quote should end sooner, close it. ' if runs_on else ''}"
                "Shorten the value, remove its column, or save the table as Parquet."
            ) from None
        raise InputError(
            f"Line {line:,} of {source} has a quote that does not end with its value ({error}). "
            'Close it, or write a quote inside a quoted value as "".'
        ) from None


def _holds_rows(row: list[str], separator: str, breaks: int) -> bool:
    """Two stray quotes in one column, such as ditto marks, make valid CSV of the rows between."""
    return any(cell.count(separator) == breaks * (len(row) - 1) for cell in row if "\n" in cell)
