"""The one table of an Excel or OpenDocument workbook."""

from datetime import date, datetime, time
from pathlib import Path

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from fairshift.errors import InputError, listing, one_of, suggest
from fairshift.tables.header import HEADER_SEARCH_LINES, Header


def read_workbook(path: Path, wanted: Header, sheet: str | None) -> pd.DataFrame:
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [one.name for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    if sheet and sheet not in names:
        raise InputError(f"{path.name} has no sheet '{sheet}'.", found=suggest(sheet, names))
    tables, refusals = {}, []
    for name in [sheet] if sheet else names:
        cells = _cells(book.get_sheet_by_name(name))
        top = cells.head(HEADER_SEARCH_LINES).astype(str).to_numpy().tolist()
        try:
            header = wanted.find(top)
            tables[name] = cells.iloc[header + 1 :].set_axis(top[header], axis="columns")
        except InputError as refusal:
            refusals.append((cells.size, refusal))
    if len(tables) > 1:
        raise InputError(
            f"Several sheets of {path.name} hold such a table. Choose one with --sheet.",
            found=f"Found: {listing(tables)}. {one_of('--sheet', list(tables))}",
        )
    if not tables:
        raise max(refusals, key=lambda refused: refused[0])[1]
    (cells,) = tables.values()
    blank = cells.map(lambda cell: not str(cell).strip()).astype(bool)
    return cells.mask(blank)[~blank.all(axis="columns").to_numpy()].convert_dtypes()


def _cells(sheet: CalamineSheet) -> pd.DataFrame:
    """Not through `read_excel`: in pandas 3.0, one TRUE in a column turns its later 1s into
    TRUE, so that one row could change others and break the privacy bound."""
    rows = sheet.to_python(skip_empty_area=False)
    return pd.DataFrame([[_plain(cell) for cell in row] for row in rows], dtype=object).fillna("")


def _plain(cell: object) -> object:
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    if isinstance(cell, date) and not isinstance(cell, datetime):
        return datetime.combine(cell, time())
    return cell
