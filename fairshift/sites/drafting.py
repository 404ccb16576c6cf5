"""A schema's first draft, read from a table, for a person to check."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from fairshift import limits
from fairshift.errors import InputError, listing
from fairshift.settings import Settings
from fairshift.tables.columns import Column, Kind, key, marked_missing
from fairshift.tables.files import CATEGORIES
from fairshift.tables.frames import cell_texts
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import plain_numbers

FEWEST_ROWS = 10
"""A value is listed, and a range reaches a number, only if this many rows go with it."""
MOST_CODES = 3
"""A column with so few numbers holds categories, as a label of 0 and 1 does."""
MOST_VALUES, TAIL = 200, 0.005
HEADING = """\
# A fairshift schema. Everyone who sees a run, its model or its report sees all of this.
# It was drafted from rows, without noise: read it, remove what should not be public, and add
# what other sites may hold. A number may lie outside its range. A value that is not listed counts
# as "other" in an input, and leaves its row out in the label, the groups or the sites.
"""


def draft(frames: Mapping[str, pd.DataFrame], settings: Settings) -> tuple[str, list[str]]:
    """The text of the schema that these files share, and notes on what it leaves out."""
    by_type = [name for frame in frames.values() for name in frame.attrs.get(CATEGORIES, ())]
    codes, subject = [*settings.categorical, *by_type], settings.subject
    source = listing(Path(origin).name for origin in frames)
    people = None
    if subject:
        texts = [cell_texts(Table(frame, settings).text(subject)) for frame in frames.values()]
        everyone = pd.concat(texts, ignore_index=True).to_frame(subject)
        people = Table(everyone, settings).identifiers(subject).codes
    joined, notes = _joined(frames, settings, codes)
    numbers, categories = {}, {}
    for header, cells in joined.items():
        name = str(header)
        column = Column.parse(name, cells, marked_missing(settings.missing, name))
        kinds = np.bincount(column.kinds[column.codes], minlength=len(Kind))
        numeric = kinds[Kind.NUMBER] > kinds[Kind.DATE :].sum() and key(name) not in map(key, codes)
        if numeric and (column.kinds == Kind.NUMBER).sum() > MOST_CODES:
            values = column.numbers[column.codes][column.kinds[column.codes] == Kind.NUMBER]
            if _is_serial(values):
                notes.append(f"'{name}' is left out: it numbers the rows.")
            elif ends := _rough_range(values):
                numbers[name] = ends
            else:
                notes.append(f"'{name}' is left out: too few of its numbers differ.")
        elif kinds[Kind.DATE] > kinds[Kind.TEXT] + kinds[Kind.NUMBER]:
            notes.append(f"'{name}' is left out: it holds dates. Derive a number, such as an age.")
        elif listed := _common_values(column, people):
            categories[name] = listed
            if len(column.keys) > len(listed):
                notes.append(f"'{name}' has rarer values that are not listed.")
        else:
            notes.append(f"'{name}' is left out: its values are rare, like names or free text.")
    if not (numbers or categories):
        raise InputError(f"No column of {source} can go in a schema. {' '.join(notes)}")
    limits.enforce(
        sum(map(len, categories.values())), limits.CATEGORIES, "categories", "Use --drop."
    )
    content = {"numbers": numbers, "categories": categories}
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
    return HEADING + text, notes


def _joined(
    frames: Mapping[str, pd.DataFrame], settings: Settings, codes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The wanted columns that every file has, and a note on each of the others."""
    unwanted = set(map(key, [*settings.drop, *filter(None, [settings.subject])]))
    plain, names = [], dict[str, str]()
    for origin, frame in frames.items():
        wanted = frame[[name for name in frame.columns if key(name) not in unwanted]]
        plain.append(plain_numbers(wanted, settings, Path(origin).name, codes))
        plain[-1].columns = [names.setdefault(key(name), name) for name in plain[-1].columns]
    joined = pd.concat(plain, ignore_index=True, join="inner")
    lacking = [name for name in names.values() if name not in joined]
    return joined, [f"'{name}' is left out: not every file has it." for name in lacking]


def _is_serial(values: np.ndarray) -> bool:
    distinct = len(np.unique(values))
    return bool(
        distinct == len(values) and not (values % 1).any() and np.ptp(values) < 2 * distinct
    )


def _rough_range(values: np.ndarray) -> Sequence[float] | None:
    """Rounded outwards from well inside, so that no end is one person's number."""
    ordered = np.sort(values)
    for inwards in max(FEWEST_ROWS - 1, int(TAIL * len(values))), FEWEST_ROWS - 1:
        if len(values) > 2 * inwards and (low := ordered[inwards]) < (
            high := ordered[-1 - inwards]
        ):
            step = 10.0 ** math.floor(math.log10((high - low) / 2))
            ends = math.floor(low / step) * step, math.ceil(high / step) * step
            return [int(end) if step >= 1 else float(f"{end:.15g}") for end in ends]
    return None


def _common_values(column: Column, people: np.ndarray | None) -> list[str]:
    """In the alphabet's order, since that of their counts would tell of the rows."""
    codes = column.codes if people is None else np.unique([column.codes, people], axis=1)[0]
    counts = np.bincount(codes, minlength=len(column.keys))
    common = np.argsort(-counts, kind="stable")[:MOST_VALUES]
    common = common[counts[common] >= FEWEST_ROWS]
    covered = np.isin(column.codes, common).mean()
    return sorted(column.spellings[common], key=key) if covered >= 0.25 else []
