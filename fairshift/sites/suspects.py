"""Inputs that should perhaps be none. Only rows can show that, so their holder looks."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from fairshift.packing import Record
from fairshift.sites.cohort import Cohort
from fairshift.tables.columns import Column, Kind, matches
from fairshift.tables.shares import Share

_FEWEST_ROWS = 50
_SAMPLE = 10_000
_UNIT_SAMPLE = 200
_LEADING_ROWS = 1_000_000
"""Those in which an identifier is sought."""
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
    share, (rows, places) = cohort.share, _one_row_a_person(cohort)
    sample = partial(share.sample, rows=rows, places=places)
    label = sample(cohort.label)
    if len(label.codes) < max(_FEWEST_ROWS, floor):
        return []
    labels = label.keys.isin(cohort.positive).astype(np.int8)[label.codes]
    secrets: Secrets = [("label", label.name, labels)]
    if withheld:
        secrets += [("attribute", one.name, sample(one).codes) for one in cohort.attributes]
    found = []
    for column in inputs:
        if _is_identifier(column, share):
            found.append(Suspect(column=column.name, sign="identifier"))
        found += _signs(sample(column), secrets, floor)
    return found


def numbers_the_rows(column: Column, share: Share) -> bool:
    """Whether it holds row numbers, in any order."""
    numbers = column.numbers
    if share.any(len(numbers) < len(column.codes) or not _are_whole(numbers)):
        return False
    ends, rows = share.everyones([numbers.min(), numbers.max()]), share.total(len(numbers))
    return (
        are_consecutive(np.array(ends), rows) and share.total(len(share.first_rows(column))) == rows
    )


def are_consecutive(numbers: np.ndarray, rows: int) -> bool:
    """With room for a few rows that were left out."""
    return bool(np.ptp(numbers) < 1.1 * rows)


def _are_whole(numbers: np.ndarray) -> bool:
    return bool(np.isfinite(numbers).all() and not (numbers % 1).any())


def _one_row_a_person(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """This process's rows of a sample, and their places in it.

    Its order is random, since files are often sorted by what is to be predicted.
    """
    rows = cohort.first_visits
    people = cohort.share.total(len(rows))
    drawn = np.random.default_rng(0).choice(people, min(people, _SAMPLE), replace=False)
    own = cohort.share.over(cohort.share.files[rows]).positions
    places = np.flatnonzero(np.isin(drawn, own))
    return rows[np.searchsorted(own, drawn[places])], places


def _signs(column: Column, secrets: Secrets, floor: int) -> Iterator[Suspect]:
    codes = column.codes
    if Kind.TEXT in column.kinds and _has_a_unit(column.keys[codes[:_UNIT_SAMPLE]]):
        yield Suspect(column=column.name, sign="unit")
    # Words are numbered as they first appear, which would bring the file's order back.
    shuffled = np.random.default_rng(0).permutation(len(column.keys))
    in_order = np.lexsort((shuffled[pd.factorize(codes)[0]], column.numbers[codes]))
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


def _is_identifier(column: Column, share: Share) -> bool:
    """Whole numbers that differ from row to row, and lie as amounts do not.

    Amounts repeat where they lie close together, thin out towards the top, and come in no order.
    """
    is_number = column.kinds[column.codes] == Kind.NUMBER
    rows = np.flatnonzero(is_number & (share.positions < _LEADING_ROWS))
    own = column.numbers[np.flatnonzero(np.bincount(column.codes[rows]))]
    filled = share.total(len(rows))
    # The repeats within each process rule out most columns, whose values then need not travel.
    if filled < _FEWEST_ROWS or filled - share.total(len(own)) > _REPEATED_SHARE * filled:
        return False
    if share.any(not _are_whole(own)):
        return False
    column = share.sample(column, rows)
    numbers = column.numbers[pd.unique(column.codes)]
    ordered, repeats = np.sort(numbers), filled - len(numbers)
    if repeats > _REPEATED_SHARE * filled or ordered[0] < 0 or ordered[0] == ordered[-1]:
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
