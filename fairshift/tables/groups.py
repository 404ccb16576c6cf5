"""Groups from one or more columns, each under a name of its own."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from fairshift import limits
from fairshift.tables.columns import Column, key, respelled, value_keys
from fairshift.tables.shares import WHOLE, Share

AND = " & "
UNNAMED_GROUP = "(rare groups)"
"""Rows of groups that are too small for any deployed site to name."""
VALUE = re.compile(rf'("(?:[^"]|"")*"|.+?)(?:{AND}|$)')
"""One column's part of an intersection's name."""
_READS_AS_SEVERAL = re.compile('^"|(^| )&( |$)')


def intersect(
    columns: Sequence[Column], *, always_quote: bool = True, share: Share = WHOLE
) -> Column:
    """One group for each combination of values that occurs.

    A value that holds an & is quoted, so that a name means the same at every site. Without
    `always_quote`, that is done only if two names would be equal.
    """
    combined = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        combined = pd.factorize(combined * len(column.keys) + column.codes)[0]
    first = np.unique(combined, return_index=True)[1]
    name = AND.join(column.name for column in columns)
    everyones = share.gather(np.column_stack([column.codes[first] for column in columns]))
    limits.enforce(
        len(np.unique(np.concatenate(everyones), axis=0)),
        limits.GROUPS,
        f"groups in '{name}'",
        "Give a numeric column cut points, as in --sensitive age:25,60, or merge groups.",
    )
    parts = [[column.spellings[column.codes[row]] for column in columns] for row in first]
    names = [AND.join(values) for values in parts]
    if len(columns) > 1 and (always_quote or len(set(map(key, names))) < len(names)):
        names = [AND.join(map(_quoted, values)) for values in parts]
    names = [f'"{one}"' if key(one) == UNNAMED_GROUP else one for one in names]
    return Column.of_names(name, combined, names)


def positions(group: Column, known: Sequence[str]) -> np.ndarray:
    """For each row, the position of its group among the `known` names, or -1.

    Another program may have turned 01 into 1, so equal numbers match where spellings do not.
    """
    exact = {key(name): at for at, name in enumerate(known)}
    by_value = {_by_value(name): at for at, name in enumerate(known)}
    found = [exact.get(name, by_value.get(_by_value(name), -1)) for name in group.keys]
    return np.take(found, group.codes)


def values_of(group: str) -> list[str]:
    """Those that an intersection's name was made of."""
    return list(map(unquoted, VALUE.findall(group)))


def unquoted(value: str) -> str:
    return value[1:-1].replace('""', '"') if value.startswith('"') else value


def _quoted(value: str) -> str:
    if not _READS_AS_SEVERAL.search(key(value)):
        return value
    return '"' + value.replace('"', '""') + '"'


def _by_value(name: str) -> tuple[str, ...]:
    return tuple(map(respelled, value_keys(name.split(AND))))
