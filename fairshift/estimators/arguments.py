"""The arguments of `fit` and `predict`, as the columns of one table."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d

from fairshift.errors import InputError, listing
from fairshift.tables.columns import key, value_keys
from fairshift.tables.frames import as_pandas, cell_texts

ArrayLike: TypeAlias = Any
"""An array, a list, a series or a frame."""


@dataclass(frozen=True)
class Labels:
    classes: np.ndarray
    """The second is the positive one."""
    given: np.ndarray
    name: str

    @classmethod
    def of(cls, y: ArrayLike) -> Self:
        if y is None:
            raise InputError("`fit` requires y to be passed, but the target y is None.")
        given = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(given)
        classes = np.unique(given)
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported, and y has {len(classes):,} classes."
            )
        if len(classes) < 2:
            raise InputError("y has one class only, so there is nothing to learn.")
        return cls(classes, given, _name_of(y) or "label")

    @property
    def texts(self) -> list[str]:
        """The classes in a table. They become 0 and 1 if it would take them for one, or a blank."""
        texts = cell_texts(pd.Series(self.classes)).tolist()
        return texts if len(set(value_keys(texts)) - {""}) == 2 else ["0", "1"]

    @property
    def cells(self) -> np.ndarray:
        if self.classes.dtype.kind in "iu":
            return self.given
        return np.take(self.texts, self.given == self.classes[1])


@dataclass(frozen=True)
class RoleColumns:
    """The names under which the groups and the sites joined the table."""

    sensitive: list[str]
    site: str | None
    given_names: list[str]
    """Those that the sensitive columns came with. Each may be empty."""

    def with_roles(
        self, table: pd.DataFrame, sensitive_features: ArrayLike, sites: ArrayLike
    ) -> pd.DataFrame:
        """For predicting. A role that is not given may be a column of the table already."""
        table = table.copy(deep=False)
        if sensitive_features is not None:
            groups = _columns(sensitive_features, "sensitive_features", len(table))
            if len(groups) != len(self.sensitive):
                raise InputError(
                    f"sensitive_features has {len(groups)} columns, and had "
                    f"{len(self.sensitive)} in `fit`."
                )
            if set(map(_name_of, groups)) == set(self.given_names):
                groups.sort(key=lambda cells: self.given_names.index(_name_of(cells)))
            for name, cells in zip(self.sensitive, groups, strict=True):
                table[name] = cells
        if sites is not None and self.site:
            table[self.site] = _column(sites, "sites", len(table))
        return table

    def require(self, table: pd.DataFrame, needed: Iterable[str]) -> None:
        absent = set(needed) - set(table.columns)
        if groups := [name for name in self.sensitive if name in absent]:
            raise InputError(
                f"This model needs each person's group ({listing(groups)}). Give "
                "sensitive_features=, as in `fit`."
            )
        if self.site in absent:
            raise InputError("This model has a rule for each site. Give sites=, as in `fit`.")


def training_table(
    table: pd.DataFrame,
    labels: Labels,
    sensitive_features: ArrayLike,
    sites: ArrayLike,
    sample_weight: ArrayLike,
) -> tuple[pd.DataFrame, RoleColumns, dict[str, object]]:
    """The table with a column for each role, and the settings that name those."""
    if sensitive_features is None:
        raise InputError(
            "Give `fit` each row's group, as sensitive_features=. Inside a Pipeline or a search, "
            "first call sklearn.set_config(enable_metadata_routing=True)."
        )
    table = table.copy(deep=False)

    def add(cells: pd.Series, name: str, *, may_be_there: bool = False) -> str:
        if may_be_there and name in table and cell_texts(table[name]).equals(cell_texts(cells)):
            return name
        name = name.replace(":", " ")  # It would introduce cut points.
        while key(name) in map(key, table.columns):
            name += "_"
        table[name] = cells
        return name

    groups = _columns(sensitive_features, "sensitive_features", len(table))
    sensitive = [
        add(cells, _name_of(cells) or f"sensitive_feature_{at}", may_be_there=True)
        for at, cells in enumerate(groups)
    ]
    site = None
    if sites is not None:
        cells = _column(sites, "sites", len(table))
        site = add(cells, _name_of(cells) or "site", may_be_there=True)
    settings: dict[str, object] = {
        "label": add(_column(labels.cells, "y", len(table)), labels.name),
        "positive": labels.texts[1],
        "sensitive": sensitive,
        "site": site,
    }
    if sample_weight is not None:
        weights = _column(sample_weight, "sample_weight", len(table))
        if len(np.unique(labels.given[weights != 0])) < 2:
            raise InputError("Every sample_weight of a class is zero, and both classes need rows.")
        settings["weight"] = add(weights, "sample_weight")
    return table, RoleColumns(sensitive, site, list(map(_name_of, groups))), settings


def _name_of(cells: object) -> str:
    name = getattr(cells, "name", None)
    return name.strip() if isinstance(name, str) else ""


def _columns(given: ArrayLike, argument: str, rows: int) -> list[pd.Series]:
    """By position, whatever index they have."""
    if isinstance(given, pd.Series):
        columns = [given]
    elif isinstance(given, dict):
        columns = [pd.Series(cells, name=name) for name, cells in given.items()]
    elif hasattr(given, "columns") and (frame := as_pandas(given)) is not None:
        columns = [cells for _, cells in frame.items()]
    else:
        array = np.asarray(given, object if isinstance(given, list | tuple) else None)
        if array.ndim not in (1, 2):
            raise InputError(f"{argument} needs a value for each row.")
        columns = [pd.Series(cells, name=_name_of(given)) for cells in np.atleast_2d(array.T)]
    if wrong := [len(cells) for cells in columns if len(cells) != rows]:
        raise InputError(
            f"Found inconsistent numbers of samples: {argument} has {wrong[0]:,}, and X {rows:,}."
        )
    return [cells.reset_index(drop=True).infer_objects() for cells in columns]


def _column(given: ArrayLike, argument: str, rows: int) -> pd.Series:
    if len(columns := _columns(given, argument, rows)) != 1:
        raise InputError(f"{argument} takes one column, and has {len(columns)}.")
    return columns[0]
