"""A table with its roles applied: each row's label, group, site, subject and weight."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fairshift.errors import InputError
from fairshift.settings import Roles
from fairshift.sites.labels import positive_keys
from fairshift.tables.columns import Column, key, split_cuts
from fairshift.tables.table import Table


@dataclass(frozen=True)
class Cohort:
    """The rows that have every role filled. Arrays and columns cover those rows alone."""

    rows: np.ndarray
    """Their positions in the table."""
    label: Column
    positive: list[str]
    labels: np.ndarray
    attributes: list[Column]
    group: Column
    """The attributes, intersected."""
    site: Column | None
    subject: Column | None
    weight: Column | None
    left_out: dict[str, int]
    """The rows that were dropped, by the reason."""

    @classmethod
    def of(cls, table: Table, roles: Roles, blanks: Mapping[str, np.ndarray] | None = None) -> Self:
        """`blanks` marks the rows that lack a value in further columns that must be filled."""
        label = table.banded(roles.label) if roles.label else _no_label(table.rows)
        sensitive = [table.banded(spec) for spec in roles.sensitive]
        site = table.banded(roles.site) if roles.site else None
        subject = table.identifiers(roles.subject) if roles.subject else None
        weight = table[roles.weight] if roles.weight else None
        own = [(one.name, one.blank) for one in (label, *sensitive, site, subject) if one]
        lacks = [(f"'{name}' is blank", rows) for name, rows in (*own, *(blanks or {}).items())]
        rows, left_out = _usable([*lacks, *(_weightless(weight) if weight else ())], table.rows)
        label = label.take(rows)
        positive = positive_keys(label, roles, table.cuts(roles.label)) if roles.label else []
        attributes = [column.take(rows) for column in sensitive]
        return cls(
            rows=rows,
            label=label,
            positive=positive,
            labels=label.keys.isin(positive).astype(np.int8)[label.codes],
            attributes=attributes,
            group=table.groups(attributes),
            site=site.take(rows) if site else None,
            subject=subject.take(rows) if subject else None,
            weight=weight.take(rows) if weight else None,
            left_out=left_out,
        )

    @cached_property
    def weights(self) -> np.ndarray | None:
        """Each row's weight, as the file gives it: finite and above 0."""
        return self.weight.numbers[self.weight.codes] if self.weight else None

    @cached_property
    def group_ranks(self) -> np.ndarray:
        """Each row's group, numbered by name, so that it is the same wherever it is read."""
        return self.group.keys.argsort().argsort()[self.group.codes]

    @property
    def labelled(self) -> bool:
        """Otherwise every row has the label 0."""
        return bool(self.label.name)

    @property
    def subjects_repeat(self) -> bool:
        return self.subject is not None and len(self.subject.keys) < len(self.rows)


def role_columns(roles: Roles, *, needs_label: bool = True) -> list[str]:
    """The columns that a file must have for these roles, some perhaps with cut points."""
    if needs_label and not (roles.label and roles.sensitive):
        raise InputError(
            "Name the outcome's column with --label, and the groups' column with --sensitive."
        )
    if not roles.sensitive:
        raise InputError("Name the groups' column with --sensitive.")
    if roles.label and _bare(roles.label) in map(_bare, roles.sensitive):
        raise InputError(f"'{roles.label}' cannot be both --label and --sensitive.")
    named = list(filter(None, [roles.label, *roles.sensitive, roles.site, roles.subject]))
    if roles.weight and key(roles.weight) in map(_bare, named):
        raise InputError(f"'{roles.weight}' has another role already, so it cannot be --weight.")
    marked = [rule.partition("=")[0] for rule in roles.missing]
    return [*named, *filter(None, [roles.weight]), *marked]


def blank_warnings(left_out: dict[str, int]) -> list[str]:
    return [
        f"{count:,} {'row was' if count == 1 else 'rows were'} left out: {reason}."
        for reason, count in left_out.items()
    ]


def _no_label(rows: int) -> Column:
    return Column.of_names("", np.zeros(rows, np.int32), ["0"])


def _bare(spec: str) -> str:
    return key(split_cuts(spec)[0])


def _usable(lacks: list[tuple[str, np.ndarray]], rows: int) -> tuple[np.ndarray, dict[str, int]]:
    """The rows that lack nothing. Each other row is counted under its first reason."""
    usable, left_out = np.ones(rows, bool), dict[str, int]()
    for reason, lacking in lacks:
        if count := int((usable & lacking).sum()):
            left_out[reason] = left_out.get(reason, 0) + count
        usable &= ~lacking
    if not usable.any():
        raise InputError(f"No row is left: in each, {' or '.join(left_out)}.")
    return np.flatnonzero(usable), left_out


def _weightless(weight: Column) -> list[tuple[str, np.ndarray]]:
    """The rows that would count for nothing, by the reason."""
    remedy = f"Mend them, or leave those rows out with --missing {weight.name}=VALUE."
    weight.require_numbers(remedy)
    weights = weight.numbers[weight.codes]
    if len(negative := np.flatnonzero(weights < 0)):
        raise InputError(
            f"The weight '{weight.name}' is negative in {len(negative):,} of its rows. {remedy}",
            found=f"Found: {weight.take(negative).counted()}.",
        )
    return [
        (f"the weight '{weight.name}' is blank", np.isnan(weights)),
        (f"the weight '{weight.name}' is 0", weights == 0),
    ]
