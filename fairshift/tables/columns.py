"""A column of text, with spellings that differ only in case, spaces or zeros made one value."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, Final, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fairshift.errors import InputError, listing, marking

TEXT: Final = "string[pyarrow]"
WHITE = "[ \t\n\r\f\v\0\u00a0\u2000-\u200b\u202f\u3000\ufeff]"
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
PLACEHOLDERS = ("", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "none", "null", "<na>")
"""Missing among numbers. Among words, each but the empty one is a category."""
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
_DAY = r"[0-9]{1,2}(?:st|nd|rd|th|\.)?"
_DATE_FORMS = (
    f"[0-9]{{4}}[-/.年](?:[0-9]{{1,2}}|{_MONTH})[-/.月]{_DAY}日?",
    "[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}",
    f"{_DAY}[- /]?{_MONTH}[- /]?[0-9]{{2,4}}",
    f"{_DAY} (?:de )?[a-zà-ü]{{3,10}}\\.? (?:de )?(?:19|20)[0-9]{{2}}",
    f"{_MONTH} {_DAY},? [0-9]{{4}}",
)
_DATE = f"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{'|'.join(_DATE_FORMS)})(?:[t ,:].*)?"
_SHORTEST = r"0|-?[1-9][0-9]*(?:\.[0-9]*[1-9])?|-?0\.0{0,3}[1-9](?:[0-9]*[1-9])?"
"""Numbers that are written as Python would write them, and so need no rewriting."""
_FULL_WIDTH = str.maketrans("０１２３４５６７８９．－＋", "0123456789.-+")  # noqa: RUF001
_GUARDED = "^'([=+@-])"
"""The apostrophe with which `write_csv` keeps a cell from being a formula."""
_TIME_SPELLINGS = {
    r"(:[0-9]{2}\.[0-9]*[1-9])0+\b": r"\1",
    r"(:[0-9]{2})\.0+\b": r"\1",
    r"([0-9]) 00:00:00$": r"\1",
    r"^([0-9]+ days)$": r"\1 00:00:00",
    r"^(-[0-9]+ days)$": r"\1 +00:00:00",
}
"""pandas writes a date or a duration as precisely as the others in its column need."""
_CLEAN = re.compile("(?:(?!')[!-~]+(?: [!-~]+)*)?")
"""Text that `trimmed` leaves as it is."""
FEW_CELLS = 100
"""Up to so many, Python's loops take less time than pandas and Arrow need to start."""
_EXACT_DIGITS = 15
_MOST_MARKED = 3
LARGEST = 1e100
"""A larger value stands for something else, and its square would overflow the sums."""


class Kind(IntEnum):
    BLANK = 0
    NUMBER = 1
    DATE = 2
    TEXT = 3


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """The form in which the names of columns, groups and sites are compared."""
    words = re.sub(WHITE, " ", unicodedata.normalize("NFKC", name)).split()
    return re.sub(_GUARDED, r"\1", " ".join(words)).casefold()


def respelled(text: str) -> str:
    """The one spelling that a stored date, time or duration gets, whatever its neighbours are."""
    for form, spelling in _TIME_SPELLINGS.items():
        text = re.sub(form, spelling, text)
    return text


def respelled_times(texts: pd.Series) -> pd.Series:
    """`respelled`, for a whole column at once."""
    for form, spelling in _TIME_SPELLINGS.items():
        texts = texts.str.replace(form, spelling, regex=True)
    return texts


def holds_numbers(cells: pd.Series) -> bool:
    """Stored as numbers, so that their spelling is not in doubt."""
    return pd.api.types.is_any_real_numeric_dtype(cells.dtype)


def matches(text: pd.Series | pd.Index, pattern: str) -> np.ndarray:
    """The cells that fit a pattern as a whole. pandas may match them one by one, in Python."""
    return np.asarray(
        pc.match_substring_regex(pa.array(text, pa.large_string()), f"(?s)^(?:{pattern})$")
    )


class MissingRule(str):
    """COLUMN=VALUE, from --missing. Among a table's needed columns, it stands for its column."""

    @property
    def readings(self) -> list[tuple[str, str]]:
        """Each column and value that it could mean, since either may hold an = of its own."""
        return [(self[:at], self[at + 1 :]) for at, letter in enumerate(self) if letter == "="]


def marked_missing(rules: Sequence[str], name: str) -> list[str]:
    """The values that rules of the form COLUMN=VALUE make blanks in this column."""
    readings = [reading for rule in rules for reading in MissingRule(rule).readings]
    return [value for column, value in readings if key(column) == key(name)]


@dataclass(frozen=True)
class Column:
    """Rows point at distinct values, so that each value is parsed once."""

    name: str
    codes: np.ndarray
    keys: pd.Index
    """Each distinct value in its comparable form. A blank is the empty string."""
    spellings: pd.Index
    numbers: np.ndarray
    totals: np.ndarray | None = None
    """The rows of each value, if other processes hold some of them."""

    @classmethod
    def parse(
        cls,
        name: str,
        cells: pd.Series,
        missing: Sequence[str] = (),
        counts: np.ndarray | None = None,
    ) -> Self:
        """With `counts`, each cell stands for so many."""
        if len(cells) <= FEW_CELLS and not missing and (clean := cls._of_clean_cells(name, cells)):
            return clean
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        text, numbers = _shortened(trimmed(distinct))
        comparable = _folded(text)
        if missing:
            blank = comparable.isin(value_keys([*missing, *map(respelled, missing)])).to_numpy()
            text, comparable = text.mask(blank, ""), comparable.mask(blank, "")
            numbers[blank] = np.nan
        return cls.merged(name, codes, comparable, text, numbers, counts)

    @classmethod
    def _of_clean_cells(cls, name: str, cells: pd.Series) -> Self | None:
        """As `parse`, if there is nothing to trim, shorten or merge."""
        if cells.dtype.kind == "f" and str(cells.dtype).lower() != "float64":
            return None
        places: dict[str, int] = {}
        codes = []
        for cell in as_list(cells):
            if (text := _clean_text(cell)) is None:
                return None
            codes.append(places.setdefault(text, len(places)))
        keys = [text.lower() for text in places]
        if len(set(keys)) < len(keys):
            return None
        numbers = [float(text) if re.fullmatch(NUMBER, text) else np.nan for text in places]
        texts = _index_of(*keys), _index_of(*places)
        return cls(name, np.array(codes, np.int32), *texts, np.array(numbers))

    @classmethod
    def merged(
        cls,
        name: str,
        codes: np.ndarray,
        comparable: pd.Series,
        text: pd.Series,
        numbers: np.ndarray,
        counts: np.ndarray | None = None,
    ) -> Self:
        """`codes` point at cells, and cells with the same comparable form become one value."""
        merged, keys = pd.factorize(comparable)
        # The commonest spelling names a value.
        by_use = np.argsort(-np.bincount(codes, counts, len(text)), kind="stable")
        named = by_use[np.unique(merged[by_use], return_index=True)[1]]
        return cls(
            name, merged[codes].astype(np.int32), keys, pd.Index(text)[named], numbers[named]
        )

    @classmethod
    def of_names(cls, name: str, codes: np.ndarray, names: Sequence[str]) -> Self:
        keys = pd.Index([key(spelling) for spelling in names])
        return cls(name, codes, keys, pd.Index(names), np.full(len(names), np.nan))

    @property
    def is_number(self) -> np.ndarray:
        """For each distinct value."""
        return abs(self.numbers) < LARGEST

    @cached_property
    def kinds(self) -> np.ndarray:
        """The `Kind` of each distinct value."""
        if self.is_number.all():
            return np.full(len(self.numbers), Kind.NUMBER, np.int8)
        tests = [self.is_number, self.keys.isin(PLACEHOLDERS), matches(self.keys, _DATE)]
        return np.select(tests, [Kind.NUMBER, Kind.BLANK, Kind.DATE], Kind.TEXT).astype(np.int8)

    @property
    def blank(self) -> np.ndarray:
        """The rows without a value. Among numbers, a placeholder such as ? is none either."""
        numbers = (self.kinds == Kind.NUMBER).sum()
        return self.lacking(among_numbers=numbers > 1 and self.kinds.max() == Kind.NUMBER)

    def lacking(self, *, among_numbers: bool) -> np.ndarray:
        if among_numbers:
            return self.kinds[self.codes] == Kind.BLANK
        return np.asarray(self.keys == "", dtype=bool)[self.codes]

    def positions_in(self, keys: Sequence[str]) -> np.ndarray:
        """For each distinct value, its position among another table's keys, or -1.

        That table may have kept 250.10 apart from 250.1, so the spelling is tried first.
        """
        spelled = [_fold(text) for text in as_list(self.spellings)]
        by_spelling = _positions(spelled, keys)
        return np.where(by_spelling < 0, self.among(keys), by_spelling)

    def among(self, keys: Sequence[str] | pd.Index) -> np.ndarray:
        """As `positions_in`, by each value's key alone. `keys` may spell a time in another way."""
        own, known = as_list(self.keys), list(keys)
        found = _positions(own, known)
        if (found < 0).any():
            times = [respelled(one) if ":" in one or " days" in one else one for one in known]
            found = np.where(found < 0, _positions(own, times), found)
        return found

    def keys_of(self, values: Sequence[str]) -> list[str]:
        """The keys that values from the settings have, or would have, in this column."""
        keys = []
        for spelled, number in zip(map(key, values), value_keys(values), strict=True):
            held = (one for one in (spelled, respelled(spelled)) if one in self.keys)
            keys.append(next(held, number))
        return keys

    def take(self, rows: np.ndarray) -> Self:
        """The same column over some of its rows, without the values that no longer occur."""
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return self.of_values(used, codes.astype(np.int32))

    def of_values(self, kept: np.ndarray, codes: np.ndarray) -> Self:
        """`codes` point into `kept`."""
        values = self.keys[kept], self.spellings[kept], self.numbers[kept]
        return type(self)(self.name, codes, *values)

    @property
    def counts(self) -> np.ndarray:
        """The rows of each value."""
        own = np.bincount(self.codes, minlength=len(self.keys))
        return own if self.totals is None else self.totals

    def counted(self) -> str:
        """The values with their counts, commonest first, for a message."""
        counts = self.counts
        order = np.argsort(-counts, kind="stable")
        shown = [f"'{self.spellings[at]}' ({counts[at]:,})" for at in order[:12]]
        return listing(shown + [""] * (len(order) - len(shown)))

    def as_blanks(self) -> str:
        """For a message: the values with their counts, and the flags that blank them, if few do."""
        found = f"Found: {self.counted()}."
        if len(self.keys) > _MOST_MARKED:
            return found
        return f"{found} Here, {marking(self.name, *self.spellings)} marks them as blanks."

    def require_numbers(
        self, remedy: str = "", rows: np.ndarray | slice = slice(None), *, markable: bool = True
    ) -> None:
        """`markable` says that the command takes --missing, which is the remedy by default."""
        if (self.kinds[self.codes[rows]] > Kind.NUMBER).any():
            strays = self.take(np.flatnonzero(self.kinds[self.codes] > Kind.NUMBER))
            raise strays.not_numbers(remedy, markable=markable)

    def not_numbers(self, remedy: str = "", *, markable: bool = True) -> InputError:
        """The refusal of these rows, which stand among numbers."""
        remedy = remedy or f"Mend them, or add {marking(self.name)} to mark a blank."
        return InputError(
            f"Column '{self.name}' should hold numbers, and holds something else in "
            f"{self.counts.sum():,} of its rows. {remedy}",
            found=self.as_blanks() if markable else f"Found: {self.counted()}.",
        )

    @property
    def remedy_for_cuts(self) -> str:
        return f"Cut points need numbers; add {marking(self.name)} to mark a blank."

    def banded(self, cuts: Sequence[float]) -> Self:
        """A cut point opens the upper band."""
        self.require_numbers(self.remedy_for_cuts)
        names = [*band_names(cuts), ""]
        bands = np.searchsorted(cuts, self.numbers, side="right")
        bands[np.isnan(self.numbers)] = len(names) - 1
        return self.of_names(self.name, bands[self.codes], names)


def value_keys(values: Iterable[str]) -> list[str]:
    """Values from the settings, in the form in which a column holds them."""
    column = Column.parse("", pd.Series(list(values), dtype=TEXT))
    return list(column.keys[column.codes])


def row_hashes(columns: Sequence[Column]) -> np.ndarray:
    """For each row, a number that changes with any of its values."""
    hashes = np.zeros(len(columns[0].codes), np.uint64)
    for column in columns:
        values = pd.util.hash_array(column.keys.to_numpy(object), categorize=False)
        hashes = pd.util.hash_array(hashes ^ values[column.codes])
    return hashes


def split_cuts(spec: str) -> tuple[str, list[float]]:
    """'age:25,60' is a column and its cut points."""
    name, colon, tail = spec.rpartition(":")
    try:
        return (name, sorted({float(cut) for cut in tail.split(",")})) if colon else (spec, [])
    except ValueError:
        return spec, []


def column_of(spec: str, keys: Container[str]) -> str:
    """The column that 'age:25,60' refers to, unless one of these columns has that very name."""
    if isinstance(spec, MissingRule):
        names = [name for name, _ in spec.readings]
        return next((name for name in names if key(name) in keys), names[0])
    return spec if key(spec) in keys else split_cuts(spec)[0]


def named_by(specs: Iterable[str], columns: Iterable[str]) -> list[str]:
    """Those of the columns that some spec refers to."""
    names = {key(name): name for name in columns}
    wanted = {key(column_of(spec, names)) for spec in specs}
    return [name for each, name in names.items() if each in wanted]


def band_names(cuts: Sequence[float]) -> list[str]:
    """Such as under-25, 25-60 and 60-up."""
    inner = [f"{low:.15g}-{high:.15g}" for low, high in pairwise(cuts)]
    return [f"under-{cuts[0]:.15g}", *inner, f"{cuts[-1]:.15g}-up"]


def trimmed(values: np.ndarray | pd.Index) -> pd.Series:
    """As text, without stray spaces."""
    text = pd.Series(values).astype(TEXT).fillna("")
    if not _is_ascii(text):
        text = text.str.normalize("NFC").str.translate(_FULL_WIDTH)
    cells = pc.utf8_trim_whitespace(pc.replace_substring_regex(pa.array(text), f"{WHITE}+", " "))
    return pd.Series(pd.arrays.ArrowStringArray(pc.replace_substring_regex(cells, _GUARDED, r"\1")))


def _shortened(text: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Without needless zeros, and the numbers among them. Long ids keep every digit."""
    cells, numeric = pa.array(text), matches(text, NUMBER)
    numbers = np.full(len(text), np.nan)
    numbers[numeric] = np.asarray(cells.filter(numeric).cast(pa.float64())) + 0.0
    short = np.asarray(pc.utf8_length(cells)) <= _EXACT_DIGITS
    if (padded := numeric & short & ~matches(text, _SHORTEST)).any():
        shortest = [repr(number).removesuffix(".0") for number in numbers[padded].tolist()]
        cells = pc.replace_with_mask(cells, pa.array(padded), pa.array(shortest, cells.type))
    return pd.Series(pd.arrays.ArrowStringArray(cells)), numbers


def _clean_text(cell: object) -> str | None:
    """A cell's text, or None if that might need trimming or shortening."""
    if cell is None or cell is pd.NA or (type(cell) is float and np.isnan(cell)):
        return ""
    if type(cell) is float:
        text = repr(cell).removesuffix(".0")
        return text if abs(cell) < 1e12 and re.fullmatch(_SHORTEST, text) else None
    if type(cell) is int:
        return str(cell)
    if type(cell) is not str or not _CLEAN.fullmatch(cell):
        return None
    return None if re.fullmatch(NUMBER, cell) and not re.fullmatch(_SHORTEST, cell) else cell


@lru_cache(maxsize=1024)
def _index_of(*texts: str) -> pd.Index:
    """Making one takes longer than parsing a cell, and rows that come singly repeat values."""
    return pd.Index(pd.arrays.ArrowStringArray(pa.array(texts, pa.large_string())), copy=False)


def as_list(cells: pd.Series | pd.Index) -> list[Any]:
    """As `tolist`, which takes a detour for Arrow's text."""
    if isinstance(cells.array, pd.arrays.ArrowStringArray):
        return pa.array(cells.array).to_pylist()
    return cells.tolist()


def _positions(wanted: Sequence[str], known: Iterable[str]) -> np.ndarray:
    """The first place of each among the known, or -1."""
    places = {text: at for at, text in reversed(list(enumerate(known)))}
    return np.array([places.get(text, -1) for text in wanted], np.intp)


def _fold(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


def _folded(text: pd.Series) -> pd.Series:
    return text.str.lower() if _is_ascii(text) else text.str.normalize("NFKC").str.casefold()


def _is_ascii(text: pd.Series) -> bool:
    return bool(np.all(pc.string_is_ascii(pa.array(text))))
