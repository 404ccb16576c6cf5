"""Numbers as spreadsheets write them (1.234,5 or $1,234.50 or 12%), rewritten as plain ones."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fairshift.errors import InputError, listing, try_each
from fairshift.settings import Roles
from fairshift.tables import currencies
from fairshift.tables.columns import (
    FEW_CELLS,
    NUMBER,
    PLACEHOLDERS,
    TEXT,
    as_list,
    key,
    marked_missing,
    matches,
    trimmed,
)
from fairshift.tables.currencies import COMMON_SIGNS, IN_AN_AMOUNT, SPACE

LOCALISED = "localised"
"""In a frame's `attrs`: it was saved in a form in which 1.234 may well mean 1234."""
DECIMALS = "decimals"
"""In a frame's `attrs`: by a column's key, the decimal mark with which it was rewritten."""
CURRENCIES = "currencies"
"""In a frame's `attrs`: by a column's name, the currency that was taken off its amounts."""
_TEXT = pd.api.types.pandas_dtype(TEXT)
_GROUPED = "[+-]?[1-9][0-9]{{0,2}}(?:{0}[0-9]{{3}})+"
_LAKHS = "[+-]?[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_VALID = {
    ".": rf"{NUMBER}|(?:{_GROUPED.format(',')}|{_LAKHS})(?:\.[0-9]*)?",
    ",": NUMBER.replace(r"\.", ",") + "|" + _GROUPED.format(r"\.") + "(?:,[0-9]*)?",
}
_DURATION = r"-?[0-9]{1,5} days(?: \+?[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?)?"
_NOT_PLAIN = (
    rf"[,%(−]|{IN_AN_AMOUNT}|{_DURATION}|[0-9]{SPACE}[0-9]|[0-9]- *$"
    r"|[1-9][0-9]{0,2}\.[0-9]{3}(?:[^0-9]|$)"
)
_SURELY_PLAIN = re.compile(r"[A-Za-z _?-]*|-?[0-9]*(?:\.[0-9]{1,2})?")
"""Common cells that do not fit `_NOT_PLAIN`, which is slow to compile."""


def plain_numbers(
    frame: pd.DataFrame,
    roles: Roles,
    source: str,
    codes: Sequence[str] = (),
    remembered: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Rewrites the columns that hold mostly numbers, but for those that only look as if they did.

    A value such as 1,234 fits either decimal mark. It follows its column, then --decimal, then
    the mark `remembered` from training, then the other columns; if none settles it, the file is
    refused.
    """
    texts = {str(name): cells for name, cells in frame.items() if cells.dtype == _TEXT}
    if roles.reader_version > 2 and roles.subject:
        texts = {name: cells for name, cells in texts.items() if key(name) != key(roles.subject)}
    if not any(map(_may_need_rewriting, texts.values())):
        texts = {}
    remembered = remembered or {}
    columns = {name: one for name, cells in texts.items() if (one := _Spelled.of(cells, roles))}
    if roles.reader_version > 1:
        localised = bool(frame.attrs.get(LOCALISED))
        columns = _without_codes(columns, roles, codes, remembered, localised=localised)
    evident = {mark for column in columns.values() for mark in column.marks}
    if any(
        one.marks == {"."} and remembered.get(key(name)) == "," for name, one in columns.items()
    ):
        remembered = {}  # This file was saved in another way than training's.
    try_each(lambda name: columns[name].require_one_scale(f"Column '{name}' of {source}"), columns)
    rewritten, decimals, in_doubt = {}, {}, {}
    for name, column in columns.items():
        marks, unclear = column.marks, column.unclear()
        if len(marks) != 1 and (told := roles.decimal or remembered.get(key(name))):
            marks = {told}
        elif not marks:
            usual = not frame.attrs.get(LOCALISED) and not unclear.str.contains(",").any()
            marks = evident | ({"."} if usual else set())
        if len(marks) != 1 and len(unclear):
            in_doubt[f"'{name}'"] = unclear.iloc[0]
        rewritten[name] = column.rewrite(max(marks, default="."))
        if len(marks) == 1:
            decimals[key(name)] = max(marks)
    if in_doubt:
        raise InputError(
            f"In {'column' if len(in_doubt) == 1 else 'columns'} {listing(in_doubt)} of {source}, "
            "the mark could set off decimals or thousands. Say which mark is the decimal one, "
            "with --decimal , or --decimal .",
            found=f"Found: {next(iter(in_doubt.values()))}",
        )
    plain = frame.copy(deep=False)
    for name, cells in rewritten.items():
        plain[name] = cells
    plain.attrs = {DECIMALS: decimals}
    plain.attrs[CURRENCIES] = {
        name: one.currencies[0] for name, one in columns.items() if one.currencies
    }
    return plain


def _may_need_rewriting(cells: pd.Series) -> bool:
    if len(cells) <= FEW_CELLS and all(map(_SURELY_PLAIN.fullmatch, filter(None, as_list(cells)))):
        return False
    return bool(matches(cells, f".*(?:{_NOT_PLAIN}).*").any())


def each_by_itself(cells: pd.Series, decimal: str) -> np.ndarray:
    """Each cell's number under this mark, or NaN. No cell has a say in how another is read."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    bare = _bare(trimmed(distinct).str.replace(currencies.CURRENCY, "$", regex=True))
    own, other = (matches(bare, f"(?:{_VALID[mark]})%?") for mark in (decimal, "."))
    plain = bare.str.replace(",", "")
    if decimal == ",":
        plain = plain.mask(own, bare.str.replace(".", "").str.replace(",", "."))
    plain = plain.str.replace("%", "").where(own | other, "nan")
    found = np.asarray(pa.array(plain).cast(pa.float64())) / np.where(matches(bare, ".*%"), 100, 1)
    return np.where(abs(found) < 1e100, found, np.nan)[codes]


def common_marks(each: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """Of several files' decimal marks by column, those that no file contradicts."""
    found: dict[str, set[str]] = {}
    for marks in each:
        for name, mark in marks.items():
            found.setdefault(name, set()).add(mark)
    return {name: max(marks) for name, marks in sorted(found.items()) if len(marks) == 1}


def other_currencies(files: Mapping[str, Mapping[str, str]]) -> list[str]:
    """Warnings, from each file's currencies by column. $ and USD may be one, so none is refused."""
    found: dict[str, dict[str, str]] = {}
    for file, columns in files.items():
        for name, currency in columns.items():
            found.setdefault(key(name), {}).setdefault(currency, file)
    return [
        f"'{name}' is in {listing(f'{currency} in {file}' for currency, file in own.items())}. "
        "The amounts are used as they stand, so convert them if those currencies differ."
        for name, own in found.items()
        if len(own) > 1
    ]


@dataclass(frozen=True)
class _Spelled:
    """A column of mostly numbers, by its distinct values."""

    cells: pd.Series
    codes: np.ndarray
    values: pd.Series
    fits: dict[str, np.ndarray]
    """For each decimal mark, the values that are numbers under it."""
    decorated: bool
    """Whether some number came with more than digits, marks and a sign in front."""
    currencies: list[str]

    @classmethod
    def of(cls, cells: pd.Series, roles: Roles) -> Self | None:
        codes, distinct = pd.factorize(cells)
        raw = pd.Series(distinct).str.strip()
        if missing := marked_missing(roles.missing, str(cells.name)):
            raw[raw.str.lower().isin([value.strip().lower() for value in missing])] = ""
        amounts = roles.reader_version > 1 and matches(raw, f".*(?:{IN_AN_AMOUNT}).*").any()
        bare = _bare(currencies.in_dollars(raw) if amounts else raw)
        if roles.reader_version > 1 and matches(raw, f"(?:{_DURATION})?").all():
            bare = _in_days(raw)
        fits = {mark: matches(bare, f"(?:{valid})%?") for mark, valid in _VALID.items()}
        numbers, rows = fits["."] | fits[","], np.bincount(codes)
        words = ~numbers & ~bare.str.lower().isin(PLACEHOLDERS).to_numpy(bool)
        if rows[numbers].sum() <= rows[words].sum():
            return None
        decorated = not matches(raw[numbers], "[-+]?[0-9.,]*(?:[eE][-+]?[0-9]+)?").all()
        named = currencies.named_in(raw[numbers]) if amounts else []
        return cls(cells, codes, bare.where(numbers, raw), fits, decorated, named)

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some value leaves no doubt about."""
        both = self.fits["."] & self.fits[","]
        return {mark for mark, fits in self.fits.items() if (fits & ~both).any()}

    def unclear(self) -> pd.Series:
        return self.values[self.fits["."] & self.fits[","] & matches(self.values, ".*[.,].*")]

    def require_one_scale(self, column: str) -> None:
        if bare := self._beside_percentages():
            raise InputError(
                f"{column} has a % sign on some values only, so their scale is unclear. Write it "
                "on all, or on none.",
                found=f"Found: {bare}",
            )
        if len(self.currencies) > 1:
            raise InputError(
                f"{column} holds amounts in several currencies. Convert them to one.",
                found=f"Found: {listing(self.currencies)}.",
            )

    def _beside_percentages(self) -> str | None:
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


def _without_codes(
    columns: dict[str, _Spelled],
    roles: Roles,
    codes: Sequence[str],
    remembered: Mapping[str, str],
    *,
    localised: bool,
) -> dict[str, _Spelled]:
    """In a role or among `codes`, 5% and 2- are names. So is 1,2 if decimals follow a point."""
    specs = [roles.label, *roles.sensitive, roles.site, roles.subject, *codes]
    names = {key(spec) for spec in specs if spec}
    others = {mark for name, one in columns.items() if key(name) not in names for mark in one.marks}
    decimal_comma = "," in others or (localised and not others)

    def is_code(name: str, column: _Spelled) -> bool:
        told = roles.decimal or remembered.get(key(name))
        in_a_name = not (told == "," or decimal_comma) and matches(column.values, ".*,.*").any()
        return key(name) in names and bool(column.decorated or in_a_name)

    return {name: column for name, column in columns.items() if not is_code(name, column)}


def _in_days(durations: pd.Series) -> pd.Series:
    """From the way in which pandas writes a duration."""
    days = pd.to_timedelta(durations, errors="coerce") / pd.Timedelta(days=1)
    return days.map("{:.16e}".format).astype(TEXT).mask(days.isna(), "")


def _bare(cells: pd.Series) -> pd.Series:
    """Without currency signs or spaces between thousands, and with any minus sign in front."""
    if not matches(cells, f".*(?:{SPACE}|{COMMON_SIGNS}|[(\u2212]).*|.*-").any():
        return cells
    cells = cells.str.replace(f"^'|{SPACE}?{COMMON_SIGNS}{SPACE}?", "", regex=True)
    cells = cells.str.replace(rf"(\d){SPACE}(\d\d\d|%)", r"\1\2", regex=True)
    cells = cells.str.replace(rf"(\d){SPACE}(\d\d\d)", r"\1\2", regex=True)
    cells = cells.str.replace(r"^\((\d.*)\)$", r"-\1", regex=True).str.replace("\u2212", "-")
    return cells.str.replace(r"^(\d.*)-$", r"-\1", regex=True)
