"""What the settings and the schema say of a table. No row has a say in it, so it is public."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fairshift import limits
from fairshift.datasets import aif360
from fairshift.errors import InputError, pasteable, refuse_all, suggest, try_each
from fairshift.schema import Schema
from fairshift.settings import Settings
from fairshift.sites.cohort import require_distinct_roles, role_columns
from fairshift.sites.labels import positive_keys
from fairshift.tables.columns import TEXT, Column, band_names, column_of, key, named_by, split_cuts
from fairshift.tables.groups import intersect


@dataclass(frozen=True)
class Role:
    """The column that a label, an attribute or the sites come from."""

    column: str
    cuts: list[float]
    values: Column
    """Each category or band, once."""


@dataclass(frozen=True)
class Outline:
    label: Role
    positive: np.ndarray
    """For each of the label's values."""
    attributes: list[Role]
    groups: list[str]
    """Every combination of the attributes' values, with the last one changing fastest."""
    site: Role | None
    numbers: dict[str, tuple[float, float]]
    categories: dict[str, list[str]]
    """The inputs, with their values' keys."""

    @classmethod
    def of(cls, settings: Settings) -> "Outline":
        schema = settings.schema
        assert schema
        role_columns(settings)
        require_distinct_roles(settings, set(map(key, schema.names)))
        twice = set(schema.names) - set({key(name): name for name in schema.names}.values())
        refuse_all(
            InputError(f"The schema has the column '{name}' twice.") for name in sorted(twice)
        )
        refuse_all(
            InputError(f"For --categorical, list '{name}' among the schema's categories.")
            for name in settings.categorical
            if key(name) not in map(key, schema.categories)
        )
        specs = [("--label", settings.label), *(("--sensitive", one) for one in settings.sensitive)]
        specs += [("--site", settings.site)] if settings.site else []
        label, *attributes = try_each(lambda one: _role(one[0], str(one[1]), schema), specs)
        site = attributes.pop() if settings.site else None
        positive = label.values.keys.isin(positive_keys(label.values, settings, label.cuts))
        if positive.all() or not positive.any():
            raise InputError(f"The schema needs a positive and a negative '{label.column}'.")
        inputs = input_names(settings, schema.names)
        if not inputs:
            raise InputError("The schema leaves no column to learn from.")
        return cls(
            label=label,
            positive=positive,
            attributes=attributes,
            groups=_groups(attributes),
            site=site,
            numbers={name: schema.numbers[name] for name in inputs if name in schema.numbers},
            categories={
                name: list(listed(name, schema.categories[name]).keys)
                for name in inputs
                if name in schema.categories
            },
        )

    @cached_property
    def columns(self) -> list[str]:
        """Those that a file must have, but for the subject's."""
        roles = [role.column for role in (self.label, *self.attributes, self.site) if role]
        return list(dict.fromkeys([*roles, *self.numbers, *self.categories]))


def input_names(settings: Settings, columns: Sequence[str]) -> list[str]:
    """The columns that no role or --drop keeps from the model."""
    roles = [settings.label, settings.site, settings.subject, settings.weight, settings.split]
    roles += [aif360.WEIGHT, *([] if settings.use_sensitive else settings.sensitive)]
    barred = set(map(key, [*named_by(filter(None, roles), columns), *settings.drop]))
    return [name for name in columns if key(name) not in barred]


def listed(name: str, values: Sequence[str]) -> Column:
    """A schema's values, as a column that has each once."""
    column = Column.parse(name, pd.Series(list(values), dtype=TEXT))
    if len(column.keys) < len(values):
        twice = column.spellings[int(np.bincount(column.codes).argmax())]
        raise InputError(
            f"The schema lists '{twice}' twice for '{name}'. Letter case and needless zeros do not "
            "tell values apart."
        )
    return column


def _find(name: str, schema: Schema) -> str:
    for known in schema.names:
        if key(known) == key(name):
            return known
    raise InputError(f"The schema has no column '{name}'. {suggest(name, schema.names)}")


def _role(flag: str, spec: str, schema: Schema) -> Role:
    name = _find(column_of(spec, set(map(key, schema.names))), schema)
    cuts = [] if key(name) == key(spec) else split_cuts(spec)[1]
    if cuts:
        bands = band_names(cuts)
        return Role(name, cuts, Column.of_names(name, np.arange(len(bands)), bands))
    if name in schema.numbers:
        halved = pasteable(flag, f"{name}:{sum(schema.numbers[name]) / 2:.15g}")
        raise InputError(
            f"The schema gives '{name}' a range. Give it cut points, as {halved} does, or list its "
            "values among the schema's categories."
        )
    return Role(
        name, [], listed(name, [value for value in schema.categories[name] if value.strip()])
    )


def _groups(attributes: list[Role]) -> list[str]:
    sizes = [len(role.values.keys) for role in attributes]
    limits.enforce(math.prod(sizes), limits.GROUPS, "groups", "List fewer in the schema.")
    if math.prod(sizes) < 2:
        raise InputError("The schema names one group only, so there is no gap to measure.")
    combinations = np.array(list(itertools.product(*map(range, sizes))))
    columns = [role.values.take(own) for role, own in zip(attributes, combinations.T, strict=True)]
    return list(intersect(columns).spellings)
