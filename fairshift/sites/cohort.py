"""A table with its roles applied: each row's label, group, site, subject and weight."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from fairshift.errors import InputError, marking, try_each
from fairshift.settings import Roles
from fairshift.sites.labels import positive_keys
from fairshift.tables.columns import Column, MissingRule, column_of, key
from fairshift.tables.shares import Share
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
    share: Share

    @classmethod
    def of(cls, table: Table, roles: Roles, blanks: Mapping[str, np.ndarray] | None = None) -> Self:
        """`blanks` marks the rows that lack a value in further columns that must be filled."""
        require_distinct_roles(roles, table)
        readers: list[Callable[[], Column | None]] = [
            lambda: table.banded(roles.label) if roles.label else _no_label(table.rows),
            *(partial(table.banded, spec) for spec in roles.sensitive),
            lambda: table.banded(roles.site) if roles.site else None,
            lambda: table.identifiers(roles.subject) if roles.subject else None,
            lambda: _weights(table, roles.weight) if roles.weight else None,
        ]
        label, *attributes, site, subject, weight = try_each(lambda read: read(), readers)
        assert label
        sensitive = list(filter(None, attributes))
        own = [(one.name, one.blank) for one in (label, *sensitive, site, subject) if one]
        lacks = [(f"'{name}' is blank", rows) for name, rows in (*own, *(blanks or {}).items())]
        rows, left_out = _usable([*lacks, *(_weightless(weight) if weight else ())], table)
        share = table.share.over(table.share.files[rows])
        label = share.take(label, rows)
        positive = positive_keys(label, roles, table.cuts(roles.label)) if roles.label else []
        sensitive = [share.take(column, rows) for column in sensitive]
        return cls(
            rows=rows,
            label=label,
            positive=positive,
            labels=label.keys.isin(positive).astype(np.int8)[label.codes],
            attributes=sensitive,
            group=table.groups(sensitive),
            site=site.take(rows) if site else None,
            subject=subject.take(rows) if subject else None,
            weight=weight.take(rows) if weight else None,
            left_out=left_out,
            share=share,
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

    @cached_property
    def first_visits(self) -> np.ndarray:
        """Each person's first row."""
        return self.share.first_rows(self.subject) if self.subject else np.arange(len(self.rows))

    @cached_property
    def subjects_repeat(self) -> bool:
        return bool(self.subject) and self.share.any(len(self.first_visits) < len(self.rows))


def role_columns(roles: Roles, *, needs_label: bool = True) -> list[str]:
    """The columns that a file must have for these roles, some perhaps with cut points."""
    if needs_label and not (roles.label and roles.sensitive):
        raise InputError(
            "Name the outcome's column with --label, and the groups' column with --sensitive."
        )
    if not roles.sensitive:
        raise InputError("Name the groups' column with --sensitive.")
    specs = [roles.label, *roles.sensitive, roles.site, roles.subject, roles.weight]
    named = list(filter(None, specs))
    # Only the table can tell whether q:1 and q:2 are two columns, or one with cut points.
    require_distinct_roles(roles, set(map(key, named)))
    return [*named, *map(MissingRule, roles.missing)]


def require_distinct_roles(roles: Roles, columns: Container[str]) -> None:
    """`columns` holds the keys of the table's names."""

    def used_by(*specs: str | None) -> set[str]:
        return {key(column_of(spec, columns)) for spec in specs if spec}

    if used_by(roles.label) & used_by(*roles.sensitive):
        raise InputError(f"'{roles.label}' cannot be both --label and --sensitive.")
    if used_by(roles.weight) & used_by(roles.label, *roles.sensitive, roles.site, roles.subject):
        raise InputError(f"'{roles.weight}' has another role already, so it cannot be --weight.")


def rows_left_out(left_out: Mapping[str, int]) -> str:
    """A sentence for each reason, for a refusal or a warning."""
    return " ".join(
        f"{count:,} {'row was' if count == 1 else 'rows were'} left out: {reason}."
        for reason, count in left_out.items()
    )


def _no_label(rows: int) -> Column:
    return Column.of_names("", np.zeros(rows, np.int32), ["0"])


def _usable(lacks: list[tuple[str, np.ndarray]], table: Table) -> tuple[np.ndarray, dict[str, int]]:
    """The rows that lack nothing. Each other row is counted under its first reason."""
    usable, left_out = np.ones(table.rows, bool), dict[str, int]()
    for reason, lacking in lacks:
        if count := table.share.total(int((usable & lacking).sum())):
            left_out[reason] = left_out.get(reason, 0) + count
        usable &= ~lacking
    if not table.share.any(usable.any()):
        raise InputError(f"No row is left: in each, {' or '.join(left_out)}.")
    return np.flatnonzero(usable), left_out


def _weights(table: Table, name: str) -> Column:
    """The column, if all that it holds can be weights."""
    weight = table[name]
    remedy = f"Mend them, or add {marking(weight.name)} to leave those rows out."
    if strays := table.strays(name):
        raise strays.not_numbers(remedy)
    negative = np.flatnonzero(weight.numbers[weight.codes] < 0)
    if count := table.share.total(len(negative)):
        raise InputError(
            f"The weight '{weight.name}' is negative in {count:,} of its rows. {remedy}",
            found=table.jointly(name, negative).as_blanks(),
        )
    return weight


def _weightless(weight: Column) -> list[tuple[str, np.ndarray]]:
    """The rows that would count for nothing, by the reason."""
    weights = weight.numbers[weight.codes]
    return [
        (f"the weight '{weight.name}' is blank", np.isnan(weights)),
        (f"the weight '{weight.name}' is 0", weights == 0),
    ]
