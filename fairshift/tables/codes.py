"""Numbers that are names: 02134 keeps its zero, and 250.1 stays apart from 250.10."""

import numpy as np
import pandas as pd

from fairshift.tables.columns import Column, holds_numbers, trimmed
from fairshift.tables.shares import WHOLE, Cells, Share


def as_written(column: Column, read: Cells, *, whole: bool, share: Share = WHOLE) -> Column:
    """The column that was parsed from these cells, with its numbers spelled as they are there.

    Equal numbers stay one value unless one file spells them in two ways, so that sites may differ
    in their habits. With `whole`, 1.0 is 1 all the same.
    """
    cells, files, counts = read
    if holds_numbers(cells) or not share.any(column.is_number.any()):
        return column
    cell_of_row, distinct = pd.factorize(cells, use_na_sentinel=False)
    value = np.empty(len(distinct), np.int32)
    value[cell_of_row] = column.codes
    is_number = column.is_number[value]

    written = trimmed(distinct)
    if whole:
        written = written.str.replace(r"([0-9])\.0+$", r"\1", regex=True)
    spellings = written.where(is_number, pd.Series(column.spellings[value]))
    own_keys = spellings.str.lower()

    in_doubt = np.flatnonzero((np.bincount(value) > 1)[column.codes])
    seen = pd.DataFrame({"file": files[in_doubt], "value": column.codes[in_doubt]})
    seen["spelling"] = pd.factorize(own_keys)[0][cell_of_row[in_doubt]]
    seen = seen.drop_duplicates()
    twice = column.keys[seen["value"][seen.duplicated(["file", "value"])].unique()]
    spelled_twice = column.keys.isin(share.everyones(twice))[value]
    keys = own_keys.where(is_number & spelled_twice, pd.Series(column.keys[value]))
    return Column.merged(column.name, cell_of_row, keys, spellings, column.numbers[value], counts)
