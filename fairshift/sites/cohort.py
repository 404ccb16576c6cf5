"""A table with its roles applied: each row's label, group, site and subject."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fairshift.errors import InputError
from fairshift.settings import Roles
from fairshift.tables.columns import (
    Column,
    intersect,
    key,
    split_cuts,
    value_keys,
)
from fairshift.tables.table import Table

YES_NO_PAIRS = (("1", "0"), ("true", "false"), ("yes", "no"), ("y", "n"))


@dataclass(frozen=True)
class Cohort:
    """The rows that have every role filled. Arrays and columns cover those rows alone."""

    rows: np.ndarray
    """Their positions in the table."""
    label: Column
    positive: list[str]
    labels: np.ndarray
    group: Column
    site: Column | None
    subject: Column | None
    left_out: dict[str, int]
    """For each role's column, the rows dropped because it was blank."""

    @classmethod
    def of(cls, table: Table, roles: Roles, blanks: Mapping[str, np.ndarray] | None = None) -> Self:
        """`blanks` marks the rows that lack a value in further columns that must be filled."""
        assert roles.label, "role_columns() refuses roles without a label"
        label = table[roles.label]
        sensitive = [table.banded(spec) for spec in roles.sensitive]
        site = table.banded(roles.site) if roles.site else None
        subject = table[roles.subject] if roles.subject else None
        usable, left_out = np.ones(table.rows, bool), dict[str, int]()
        own = [(one.name, one.blank) for one in (label, *sensitive, site, subject) if one]
        for name, blank in (*own, *(blanks or {}).items()):
            if count := int((usable & blank).sum()):
                left_out[name] = left_out.get(name, 0) + count
            usable &= ~blank
        rows = np.flatnonzero(usable)
        if not len(rows):
            raise InputError(f"No row is left: each has a blank in {' or '.join(left_out)}.")
        label = label.take(rows)
        positive = _positive_keys(label, roles.positive)
        return cls(
            rows=rows,
            label=label,
            positive=positive,
            labels=label.keys.isin(positive).astype(np.int8)[label.codes],
            group=intersect([column.take(rows) for column in sensitive]),
            site=site.take(rows) if site else None,
            subject=subject.take(rows) if subject else None,
            left_out=left_out,
        )

    @cached_property
    def group_ranks(self) -> np.ndarray:
        """Each row's group, numbered by name, so that it is the same wherever it is read."""
        return self.group.keys.argsort().argsort()[self.group.codes]

    @property
    def subjects_repeat(self) -> bool:
        return self.subject is not None and len(self.subject.keys) < len(self.rows)


def role_columns(roles: Roles) -> list[str]:
    """The columns that a file must have for these roles."""
    if not roles.label or not roles.sensitive:
        raise InputError(
            "Name the outcome's column with --label, and the groups' column with --sensitive."
        )
    sensitive = [split_cuts(spec)[0] for spec in roles.sensitive]
    if key(roles.label) in map(key, sensitive):
        raise InputError(f"'{roles.label}' cannot be both --label and --sensitive.")
    others = [roles.site and split_cuts(roles.site)[0], roles.subject]
    marked = [rule.partition("=")[0] for rule in roles.missing]
    return [roles.label, *sensitive, *filter(None, others), *marked]


def blank_warnings(left_out: dict[str, int]) -> list[str]:
    return [
        f"{count:,} {'row was' if count == 1 else 'rows were'} left out: '{name}' is blank."
        for name, count in left_out.items()
    ]


def _positive_keys(label: Column, given: Sequence[str]) -> list[str]:
    values, found = set(label.keys), f"Found: {label.counted()}."
    if given:
        positive = value_keys(given)
        # YAML reads an unquoted yes as True.
        if positive == ["true"] and "yes" in values:
            positive = ["yes"]
    else:
        positive = [yes for yes, no in YES_NO_PAIRS if values <= {yes, no}]
    if not positive:
        raise InputError(
            f"Say which value of '{label.name}' counts as positive, with --positive.", found=found
        )
    if len(values) > 1 and not values & set(positive):
        raise InputError(
            f"No value of '{label.name}' matches --positive {', '.join(given)}.", found=found
        )
    if len(values - set(positive)) > 1:
        raise InputError(
            f"'{label.name}' has more than one value besides the positive. Give each outcome one "
            "spelling, repeat --positive for each value that counts as positive, or leave rows out "
            "with --missing COLUMN=VALUE.",
            found=found,
        )
    return positive
