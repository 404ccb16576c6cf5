"""Sites for a private run. What becomes of a row depends on that row and the schema alone.

The usual reader lets rows speak for each other: on a column's kind, its decimal mark, the splits,
and whether to refuse the file. One person could then move everyone else's terms.
"""

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from fairshift import limits, seeds
from fairshift.datasets.presets import PRESETS
from fairshift.errors import InputError, Refusal
from fairshift.settings import Settings
from fairshift.sites import partitions, splits
from fairshift.sites.loading import file_names, held_out_sites
from fairshift.sites.outline import Outline, Role
from fairshift.tables.columns import PLACEHOLDERS, Column, key, marked_missing, row_hashes
from fairshift.tables.files import read_table, tidy
from fairshift.tables.written_numbers import each_by_itself

log = logging.getLogger("fairshift")
"""Only whoever holds the rows sees it."""


@dataclass(frozen=True)
class PrivateSite:
    name: str
    held_out: bool
    inputs: dict[str, Column]
    """Of the whole file, as are the arrays after `rows`."""
    rows: np.ndarray
    cells: np.ndarray
    people: np.ndarray
    """A number drawn from the seed and the subject, or else the row."""
    parts: np.ndarray


@dataclass(frozen=True)
class _File:
    """The cells of one file, or of several end to end."""

    frame: pd.DataFrame
    settings: Settings
    outline: Outline
    owners: np.ndarray
    """Each row's site, where the file or a column tells it."""

    def site(self, name: str, rows: np.ndarray, *, held_out: bool) -> PrivateSite:
        parts = np.full_like(self._parts, splits.Part.TEST) if held_out else self._parts
        usable = rows[self.cells[rows] >= 0]
        return PrivateSite(name, held_out, self._inputs, usable, self.cells, self.people, parts)

    @cached_property
    def cells(self) -> np.ndarray:
        """2 · group + label, or -1 for a row that is left out."""
        label = self.positions(self.outline.label)
        usable, groups = label >= 0, np.zeros(len(label), int)
        for role in self.outline.attributes:
            values = self.positions(role)
            usable, groups = usable & (values >= 0), groups * len(role.values.keys) + values
        if subject := self._subject:
            usable &= (subject.keys != "")[subject.codes]
            _mention((subject.keys == "")[subject.codes], subject, "are left out for a blank")
        return np.where(usable, 2 * groups + self.outline.positive[label], -1)

    @cached_property
    def people(self) -> np.ndarray:
        if subject := self._subject:
            return splits.subject_tickets(subject.keys, self.settings.seed)[subject.codes]
        contents = row_hashes([self._inputs[name] for name in sorted(self._inputs)])
        contents = pd.util.hash_array(contents ^ self.cells.astype(np.uint64))
        # A site's equal rows are numbered. Removing any one then removes the last one's draw alone.
        equal = pd.Series(contents).groupby([contents, self.owners])
        repeats = equal.cumcount().to_numpy(np.uint64)
        salt = np.uint64(seeds.derive(self.settings.seed, "rows"))
        return (pd.util.hash_array(contents ^ salt ^ repeats) >> 1).astype(np.int64)

    def positions(self, role: Role) -> np.ndarray:
        """Each row's value among the role's, or -1."""
        column = self._numbers(role.column) if role.cuts else self._words(role.column)
        named = column.banded(role.cuts) if role.cuts else column
        found = role.values.keys.get_indexer(named.keys)[named.codes]
        _mention(found < 0, column, "are left out, for a value that the schema lacks")
        return found

    @cached_property
    def _parts(self) -> np.ndarray:
        return splits.assign_parts(self.people, self.settings, 0)

    @cached_property
    def _subject(self) -> Column | None:
        return self._words(self.settings.subject) if self.settings.subject else None

    @cached_property
    def _inputs(self) -> dict[str, Column]:
        inputs = {name: self._numbers(name) for name in self.outline.numbers}
        for name, known in self.outline.categories.items():
            column = self._words(name)
            # The commonest spelling would otherwise stand for a value.
            inputs[name] = replace(column, spellings=column.keys)
            unlisted = ~column.keys.isin(known)[column.codes]
            if unlisted.mean() > 0.25:
                _mention(unlisted, column, "count as rare, for a value that the schema lacks")
        return inputs

    def _words(self, name: str) -> Column:
        return Column.parse(name, self.frame[key(name)], self._blanks(name))

    def _numbers(self, name: str) -> Column:
        words = self._words(name)
        numbers = each_by_itself(self.frame[key(name)], self.settings.decimal or ".")
        blank = words.keys.isin(PLACEHOLDERS)[words.codes]
        _mention(np.isnan(numbers) & ~blank, words, "count as blank, for no number (see --decimal)")
        return Column.parse(name, pd.Series(np.where(blank, np.nan, numbers)), self._blanks(name))

    def _blanks(self, name: str) -> list[str]:
        return marked_missing(self.settings.missing, name)


def load_private_sites(settings: Settings) -> list[PrivateSite]:
    """Every site of a simulation, sorted by name."""
    outline = Outline.of(settings)
    frames = [_read(origin, settings, outline, deployed=False) for origin in settings.data]
    owners = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    file = _File(pd.concat(frames, ignore_index=True), settings, outline, owners)
    if settings.clients:
        # A person who is in several groups still goes to one site.
        groups = pd.Series(file.cells // 2).groupby(file.people).transform("max").to_numpy()
        names = partitions.names(settings.clients)
        owners = partitions.draw(file.people, groups, len(names), settings.partition, settings.seed)
    elif outline.site:
        names, owners = list(outline.site.values.spellings), file.positions(outline.site)
        file = replace(file, owners=owners)
    else:
        names = file_names(settings)
    limits.enforce_sites(len(names), len(outline.groups))
    held_out = held_out_sites(settings, Column.of_names("site", owners, names))
    if settings.subject:  # As in any run, a person of a held-out site is nowhere else.
        unseen = np.isin(owners, [names.index(name) for name in held_out])
        owners = np.where(~unseen & np.isin(file.people, file.people[unseen]), -1, owners)
    return [
        file.site(name, np.flatnonzero(owners == names.index(name)), held_out=name in held_out)
        for name in sorted(names)
    ]


def load_own_private_site(settings: Settings, name: str, path: Path) -> PrivateSite:
    """The one site that a deployed node serves."""
    try:
        outline = Outline.of(settings)
    except InputError as error:
        raise Refusal(str(error)) from None
    try:
        frame = _read(str(path), settings, outline, deployed=True)
    except InputError as error:
        raise Refusal(
            "Its file is no table with the schema's columns. Its own log says why.",
            found=f"({error})",
        ) from None
    held_out = key(name) in map(key, settings.hold_out)
    file = _File(frame, settings, outline, np.zeros(len(frame), int))
    return file.site(name, np.arange(len(frame)), held_out=held_out)


def _read(origin: str, settings: Settings, outline: Outline, *, deployed: bool) -> pd.DataFrame:
    """The columns that the run uses, under their keys."""
    marked = [rule.partition("=")[0] for rule in settings.missing]
    needed = [*outline.columns, *filter(None, [settings.subject]), *marked]
    if origin in PRESETS:
        frame = tidy(PRESETS[origin].read(), needed, origin)
    else:
        frame = read_table(Path(origin), needed, settings, fixed_header=deployed)
    return frame.rename(columns=key)[list(dict.fromkeys(map(key, needed)))]


def _mention(rows: np.ndarray, column: Column, fate: str) -> None:
    if count := np.count_nonzero(rows):
        found = column.take(np.flatnonzero(rows)).counted()
        log.warning(f"{count:,} of {len(rows):,} rows {fate} in '{column.name}': {found}.")
