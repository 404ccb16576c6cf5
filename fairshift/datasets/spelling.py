"""Numbers as spreadsheets write them (1.234,5 or $1,234.50 or 12%), rewritten as plain ones."""

import pandas as pd

from fairshift.datasets.columns import NUMBER, PLACEHOLDERS
from fairshift.errors import InputError

_SPACES = "[ \u00a0\u202f'\u2019]"
_CURRENCY = "[$€£¥]"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+"
_VALID = {
    ".": rf"{NUMBER}|{_GROUPED.format(',')}(?:\.\d*)?",
    ",": NUMBER.replace(r"\.", ",") + "|" + _GROUPED.format(r"\.") + r"(?:,\d*)?",
}


def plain_numbers(frame: pd.DataFrame, decimal: str | None, source: str) -> pd.DataFrame:
    """Rewrites the columns of numbers. A column that fits either decimal mark follows the rest."""
    fits = {}
    for name, cells in frame.items():
        values = _bare(cells.drop_duplicates())
        values = values[~values.str.lower().isin(PLACEHOLDERS)].str.removesuffix("%")
        marks = {mark for mark in _VALID if values.str.fullmatch(_VALID[mark]).all()}
        if marks and len(values):
            fits[name] = marks, values
    evident = {mark for marks, _ in fits.values() if len(marks) == 1 for mark in marks}
    usual = decimal or (next(iter(evident)) if len(evident) == 1 else None)

    rewritten = {}
    for name, (marks, values) in fits.items():
        unclear = values[values.str.contains("[.,]" if evident else ",")]
        if len(marks) == 2 and not usual and len(unclear):
            raise InputError(
                f"In column '{name}' of {source}, the mark could set off decimals or thousands. "
                "Say which mark is the decimal one, with --decimal , or --decimal .",
                found=f"Found: {unclear.iloc[0]}",
            )
        mark = next(iter(marks)) if len(marks) == 1 else usual or "."
        rewritten[name] = _rewrite(frame[name], mark)
    return pd.DataFrame({name: rewritten.get(name, cells) for name, cells in frame.items()})


def _bare(cells: pd.Series) -> pd.Series:
    """Without currency signs, spaces between thousands, or an accountant's brackets."""
    cells = cells.str.strip()
    if not cells.str.contains(f"{_SPACES}|{_CURRENCY}|[(\u2212]").any():
        return cells
    cells = cells.str.replace(f"{_SPACES}?{_CURRENCY}{_SPACES}?", "", regex=True)
    cells = cells.str.replace(rf"(\d){_SPACES}(\d\d\d|%)", r"\1\2", regex=True)
    cells = cells.str.replace(rf"(\d){_SPACES}(\d\d\d)", r"\1\2", regex=True)
    return cells.str.replace(r"^\((\d.*)\)$", r"-\1", regex=True).str.replace("\u2212", "-")


def _rewrite(cells: pd.Series, decimal: str) -> pd.Series:
    thousands = "," if decimal == "." else "."
    text = _bare(cells).str.replace(thousands, "").str.replace(decimal, ".").str.replace("%", "e-2")
    return text.where(text.str.contains(r"\d"), cells)
