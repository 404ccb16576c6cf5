"""Stata, SPSS and SAS files. A code that the file declares missing is a blank."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import pandas as pd

from fairshift import limits
from fairshift.settings import Roles
from fairshift.tables.columns import Column, column_of, key, marked_missing, value_keys

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
Labels = Mapping[Any, str]
"""A column's value labels, by their codes."""


@dataclass(frozen=True)
class Expected:
    """What a schema or a model says of some columns. It settles whether their labels apply."""

    numbers: Collection[str] = ()
    categories: Mapping[str, Collection[str]] = field(default_factory=dict)
    """With any values that are known."""

    def with_roles(self, roles: Roles, columns: Collection[str]) -> Self:
        """By the columns' keys."""
        named = filter(None, [*self.numbers, roles.weight, roles.subject])
        numbers = set(map(key, named))
        categories = {key(name): values for name, values in self.categories.items()}
        for spec in filter(None, [roles.label, *roles.sensitive, roles.site]):
            if key(spec) in columns:
                values = [*roles.positive, *roles.negative] if spec == roles.label else []
                categories.setdefault(key(spec), values)
            else:
                numbers.add(key(column_of(spec, columns)))
        return type(self)(numbers, categories)


def read_statistical(path: Path, roles: Roles, expected: Expected) -> pd.DataFrame:
    """Raises OSError if the file is damaged."""
    import pyreadstat

    read = getattr(pyreadstat, READERS[path.suffix.lower()])
    # These files name their own encoding, though old ones may name it wrongly.
    encoding = None if roles.encoding == "utf-8" else roles.encoding
    try:
        about = read(path, metadataonly=True, encoding=encoding)[1]
        limits.enforce_table(about.number_rows or 0, about.number_columns)
        # A transport file does not say how many rows it has.
        most = min(limits.ROWS, limits.CELLS // max(about.number_columns, 1))
        frame, about = read(path, encoding=encoding, row_limit=about.number_rows or most + 1)
        labels = about.variable_value_labels
        if catalog := _catalog_of(path):
            formats = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
            # A column's format may end in a width, as SEX6. does.
            used = about.variable_to_label.items()
            labels = {name: formats.get(own.rstrip(".0123456789")) for name, own in used}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise OSError(str(error)) from None

    expected = expected.with_roles(roles, set(map(key, frame.columns)))
    for name, own in labels.items():
        if own and name in frame and key(name) not in expected.numbers:
            known = expected.categories.get(key(name))
            frame[name] = _labelled(frame[name], own, known, marked_missing(roles.missing, name))
    return frame.convert_dtypes()


def _catalog_of(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    beside = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, beside), None) if path.suffix.lower() == ".sas7bdat" else None


def _labelled(
    cells: pd.Series, labels: Labels, known: Collection[str] | None, missing: list[str]
) -> pd.Series:
    """Labels in place of their codes, unless the `known` values are codes.

    A column that is not known to hold categories does so if all of its values have a label.
    """
    wanted = set(value_keys(known or ()))
    if wanted & set(value_keys(map(str, labels))) and not wanted & set(value_keys(labels.values())):
        return cells
    codes = Column.parse("", cells, missing)
    cells = cells.mask((codes.keys == "")[codes.codes])
    named = cells.map({code: label for code, label in labels.items() if label.strip()})
    if known is None and (named.isna() & cells.notna()).any():
        return cells
    return named.astype(object).where(named.notna(), cells)
