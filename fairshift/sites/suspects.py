"""Inputs that should perhaps be none. Only rows can show that, so their holder looks."""

from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import pandas as pd

from fairshift.packing import Record
from fairshift.sites.cohort import Cohort
from fairshift.tables.columns import Column, Kind, matches

_FEWEST_ROWS = 50
_SAMPLE = 10_000
_UNIT_SAMPLE = 200
_FEWEST_CHANGES = 20
_GIVEAWAY = 0.15
"""The share of chance's changes that a copy has if about 4% of its rows are wrong."""
_UNLIKELY_REPEATS = 8
_REPEATED_SHARE = 0.01
"""A file may hold a few of its records twice."""
_FEWEST_AMOUNTS = 15
_DIGITS = r"-?[0-9](?:[0-9 .,']*[0-9])?"
_UNIT = r"[^0-9 .,+<>=-][^0-9]{0,9}"
_WITH_UNIT = rf"(?:{_UNIT})?{_DIGITS} ?{_UNIT}|{_UNIT}[0-9][0-9 ']*[.,][0-9.,]*[0-9]"
"""Letters before a whole number are taken for a code."""

Secrets = list[tuple[Literal["label", "attribute"], str, np.ndarray]]


class Suspect(Record):
    column: str
    sign: Literal["identifier", "unit", "label", "attribute"]
    of: str = ""
    """The label or attribute that it gives away."""


def find_suspects(
    cohort: Cohort, inputs: Iterable[Column], *, withheld: bool, floor: int
) -> list[Suspect]:
    """`withheld` says that the model is not meant to know the groups."""
    rows = _one_row_a_person(cohort)
    if len(rows) < max(_FEWEST_ROWS, floor):
        return []
    secrets: Secrets = [("label", cohort.label.name, cohort.labels)]
    if withheld:
        secrets += [("attribute", one.name, one.codes) for one in cohort.attributes]
    return [one for column in inputs for one in _signs(column, secrets, rows, floor)]


def _one_row_a_person(cohort: Cohort) -> np.ndarray:
    """A sample in random order, since files are often sorted by what is to be predicted."""
    rows = np.arange(len(cohort.rows))
    if cohort.subject:
        rows = np.unique(cohort.subject.codes, return_index=True)[1]
    return np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE), replace=False)


def _signs(column: Column, secrets: Secrets, rows: np.ndarray, floor: int) -> Iterator[Suspect]:
    if _is_identifier(column):
        yield Suspect(column=column.name, sign="identifier")
    codes = column.codes[rows]
    if Kind.TEXT in column.kinds and _has_a_unit(column.keys[codes[:_UNIT_SAMPLE]]):
        yield Suspect(column=column.name, sign="unit")
    # Words are numbered as they first appear, which would bring the file's order back.
    shuffled = np.random.default_rng(0).permutation(len(column.keys))
    in_order = rows[np.lexsort((shuffled[codes], column.numbers[codes]))]
    for sign, name, secret in secrets:
        if _comes_in_runs(secret[in_order], floor):
            yield Suspect(column=column.name, sign=sign, of=name)


def _has_a_unit(values: pd.Index) -> bool:
    """Nearly all are numbers beside the same word, and too many to serve as categories."""
    filled = values[values != ""]
    units = filled[matches(filled, _WITH_UNIT)].str.replace("[-0-9 .,']", "", regex=True)
    return (
        filled.nunique() >= _FEWEST_AMOUNTS
        and len(units) > 0
        and units.value_counts().iloc[0] > 0.9 * len(filled)
    )


def _comes_in_runs(values: np.ndarray, floor: int) -> bool:
    """Whether the rows of some value stand together, far more than by chance."""
    counts = np.bincount(values)
    others = len(values) - counts
    differ = values[1:] != values[:-1]
    changes = np.bincount(np.append(values[1:][differ], values[:-1][differ]), minlength=len(counts))
    by_chance = 2 * counts * others / len(values)
    telling = (by_chance >= _FEWEST_CHANGES) & (np.minimum(counts, others) >= floor)
    return bool((telling & (changes <= _GIVEAWAY * by_chance)).any())


def _is_identifier(column: Column) -> bool:
    """Whole numbers that differ from row to row, and lie as amounts do not.

    Amounts repeat where they lie close together, thin out towards the top, and come in no order.
    """
    filled = column.codes[column.kinds[column.codes] == Kind.NUMBER]
    repeats = len(filled) - (column.kinds == Kind.NUMBER).sum()
    if len(filled) < _FEWEST_ROWS or repeats > _REPEATED_SHARE * len(filled):
        return False
    numbers = column.numbers[pd.unique(filled)]
    ordered = np.sort(numbers)
    if ordered[0] < 0 or (numbers % 1).any() or ordered[0] == ordered[-1]:
        return False
    count, low, high = len(ordered), ordered[0], ordered[-1]
    local_gaps = np.maximum((ordered[10:] - ordered[:-10]) / 10, 1)
    repeats_by_chance = (0.5 / local_gaps).sum()
    off_even = abs((ordered - low) / (high - low) - np.linspace(0, 1, count)).max()
    evenly_spread = off_even < 2 / np.sqrt(count)
    counted = (numbers == ordered).all() or (numbers == ordered[::-1]).all()
    digits = len(f"{high:.0f}")
    one_length = len(f"{low:.0f}") == digits
    # Evenly spread amounts are made-up ones, which stay clear of 0 or repeat now and then.
    drawn = not repeats and digits >= 5 and (one_length or low < 5 * high / count)
    return bool(
        repeats_by_chance > _UNLIKELY_REPEATS + 5 * repeats
        or (evenly_spread and (counted or digits >= 7 or drawn))
        or (one_length and digits >= 8)
    )
