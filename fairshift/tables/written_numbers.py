"""Numbers as spreadsheets write them (1.234,5 or $1,234.50 or 12%), rewritten as plain ones."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from fairshift.errors import InputError
from fairshift.settings import Roles
from fairshift.tables.columns import NUMBER, PLACEHOLDERS, holds_numbers, marked_missing, matches

LOCALISED = "localised"
"""In a frame's `attrs`: it was saved in a form in which 1.234 may well mean 1234."""
_SPACES = "[ \u00a0\u202f'\u2019]"
_CURRENCY = "[$€£¥]"
_GROUPED = "[+-]?[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+"
_VALID = {
    ".": rf"{NUMBER}|{_GROUPED.format(',')}(?:\.[0-9]*)?",
    ",": NUMBER.replace(r"\.", ",") + "|" + _GROUPED.format(r"\.") + "(?:,[0-9]*)?",
}
_NOT_PLAIN = (
    rf"[,%(−]|{_CURRENCY}|[0-9]{_SPACES}[0-9]|[0-9]- *$|[1-9][0-9]{{0,2}}\.[0-9]{{3}}(?:[^0-9]|$)"
)


def plain_numbers(frame: pd.DataFrame, roles: Roles, source: str) -> pd.DataFrame:
    """Rewrites the columns that hold mostly numbers.

    A value such as 1,234 fits either decimal mark. It follows its column, then --decimal, then
    the other columns; where none of them settles it, the file is refused.
    """
    texts = {name: cells for name, cells in frame.items() if not holds_numbers(cells)}
    if not any(matches(cells, f".*(?:{_NOT_PLAIN}).*").any() for cells in texts.values()):
        return frame
    columns = {
        name: column
        for name, cells in texts.items()
        if (column := _Spelled.of(cells, marked_missing(roles.missing, str(name))))
    }
    evident = {mark for column in columns.values() for mark in column.marks}
    rewritten = {}
    for name, column in columns.items():
        if bare := column.beside_percentages():
            raise InputError(
                f"Column '{name}' of {source} has a % sign on some values only, so their scale "
                "is unclear. Write it on all, or on none.",
                found=f"Found: {bare}",
            )
        marks, unclear = column.marks, column.unclear()
        if len(marks) != 1 and roles.decimal:
            marks = {roles.decimal}
        elif not marks:
            usual = not frame.attrs.get(LOCALISED) and not unclear.str.contains(",").any()
            marks = evident | ({"."} if usual else set())
        if len(marks) != 1 and len(unclear):
            raise InputError(
                f"In column '{name}' of {source}, the mark could set off decimals or thousands. "
                "Say which mark is the decimal one, with --decimal , or --decimal .",
                found=f"Found: {unclear.iloc[0]}",
            )
        rewritten[name] = column.rewrite(max(marks, default="."))
    return pd.DataFrame({name: rewritten.get(name, cells) for name, cells in frame.items()})


@dataclass(frozen=True)
class _Spelled:
    """A column of mostly numbers, by its distinct values."""

    cells: pd.Series
    codes: np.ndarray
    values: pd.Series
    fits: dict[str, np.ndarray]
    """For each decimal mark, the values that are numbers under it."""

    @classmethod
    def of(cls, cells: pd.Series, missing: list[str]) -> Self | None:
        codes, distinct = pd.factorize(cells)
        raw = pd.Series(distinct).str.strip()
        if missing:
            raw[raw.str.lower().isin([value.strip().lower() for value in missing])] = ""
        bare = _bare(raw)
        fits = {mark: matches(bare, f"(?:{valid})%?") for mark, valid in _VALID.items()}
        numbers, rows = fits["."] | fits[","], np.bincount(codes)
        words = ~numbers & ~bare.str.lower().isin(PLACEHOLDERS).to_numpy(bool)
        if rows[numbers].sum() <= rows[words].sum():
            return None
        return cls(cells, codes, bare.where(numbers, raw), fits)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some value leaves no doubt about."""
        both = self.fits["."] & self.fits[","]
        return {mark for mark, fits in self.fits.items() if (fits & ~both).any()}

    def unclear(self) -> pd.Series:
        return self.values[self.fits["."] & self.fits[","] & matches(self.values, ".*[.,].*")]

    def beside_percentages(self) -> str | None:
        """A number of 1 or more, without the sign that others have: 12 beside 15% may be 12%."""
        numbers = self.fits["."] | self.fits[","]
        if not (numbers & matches(self.values, ".*%")).any():
            return None
        return next(iter(self.values[numbers & matches(self.values, "[+-]?[1-9][^%]*")]), None)

    def rewrite(self, decimal: str) -> pd.Series:
        commas = self.fits[","] & ~(self.fits["."] & (decimal == "."))
        plain = self.values.str.replace(",", "")
        if commas.any():
            plain = plain.mask(commas, self.values.str.replace(".", "").str.replace(",", "."))
        plain = plain.str.replace("%", "e-2").where(self.fits["."] | commas, self.values)
        return plain.take(self.codes).set_axis(self.cells.index)


def _bare(cells: pd.Series) -> pd.Series:
    """Without currency signs or spaces between thousands, and with any minus sign in front."""
    if not matches(cells, f".*(?:{_SPACES}|{_CURRENCY}|[(\u2212]).*|.*-").any():
        return cells
    cells = cells.str.replace(f"^'|{_SPACES}?{_CURRENCY}{_SPACES}?", "", regex=True)
    cells = cells.str.replace(rf"(\d){_SPACES}(\d\d\d|%)", r"\1\2", regex=True)
    cells = cells.str.replace(rf"(\d){_SPACES}(\d\d\d)", r"\1\2", regex=True)
    cells = cells.str.replace(r"^\((\d.*)\)$", r"-\1", regex=True).str.replace("\u2212", "-")
    return cells.str.replace(r"^(\d.*)-$", r"-\1", regex=True)
