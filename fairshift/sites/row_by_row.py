"""Sites for a private run. What becomes of a row depends on that row and the schema alone.

The usual reader lets rows speak for each other: on a column's kind, its decimal mark, the splits,
and whether to refuse the file. One person could then move everyone else's terms.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fairshift import limits, seeds
from fairshift.datasets.presets import PRESETS
from fairshift.errors import InputError, Refusal
from fairshift.settings import Settings
from fairshift.sites import partitions, splits
from fairshift.sites.by_schema import expected_columns
from fairshift.sites.loading import file_names, held_out_sites, require_known_drops
from fairshift.sites.outline import Outline, Role
from fairshift.tables.columns import Column, MissingRule, key, row_hashes
from fairshift.tables.delimited import JOINED_LINES
from fairshift.tables.files import read_table, tidy
from fairshift.tables.frames import as_text, cell_texts
from fairshift.tables.row_by_row import RowByRowTable, mention
from fairshift.tables.shares import WHOLE, Share

MENTIONED_SHARE = 0.25
"""Of the rows. Some values outside the schema are normal, and this many mean a mistake."""


@dataclass(frozen=True)
class PrivateSite:
    name: str
    held_out: bool
    inputs: dict[str, Column]
    """Of the whole file, as are the arrays after `rows`."""
    rows: np.ndarray
    cells: np.ndarray
    people: np.ndarray
    """Equal numbers for the rows of one person."""
    parts: np.ndarray
    read_otherwise: bool
    """Whether the settings are those of release 0.2, and that release read the rows otherwise."""
    fingerprint: int
    """The summed hashes of all its rows' inputs. Only its own folder gets it."""


@dataclass(frozen=True)
class _File:
    """The cells of one file, or of several end to end."""

    table: RowByRowTable
    settings: Settings
    outline: Outline
    owners: np.ndarray
    """Each row's site, where the file or a column tells it."""

    @classmethod
    def read(
        cls,
        origins: Sequence[str],
        settings: Settings,
        share: Share = WHOLE,
        *,
        deployed: bool,
        as_in_0_2: bool = False,
    ) -> Self:
        outline = Outline.of(settings)
        form = settings.model_copy(update={"reader_version": 2 if as_in_0_2 else 3})
        used = [*outline.columns, *filter(None, [settings.subject])]
        own: dict[int, pd.DataFrame] = {}

        def read(file: int) -> list[str]:
            own[file] = _read(origins[file], form, used, deployed=deployed)
            return list(own[file].columns)

        headers = share.in_turn(read, filter(share.reads, range(len(origins))))
        if not deployed:
            require_known_drops(settings, [name for header in headers for name in header])
        keys = list(dict.fromkeys(map(key, used)))
        frames = [frame.rename(columns=key)[keys] for frame in own.values()]
        owners = np.repeat(list(own), list(map(len, frames)))
        if as_in_0_2:
            text = pd.concat(frames, ignore_index=True).apply(as_text)
        else:
            texts = [pd.DataFrame(frame.apply(cell_texts)) for frame in frames]
            text = pd.concat(texts, ignore_index=True)
        file = cls(
            RowByRowTable(text, settings, files=owners, share=share), settings, outline, owners
        )
        return replace(file, owners=file.positions(outline.site)) if outline.site else file

    def site(self, name: str, rows: np.ndarray, *, held_out: bool, otherwise: bool) -> PrivateSite:
        parts = np.full_like(self._parts, splits.Part.TEST) if held_out else self._parts
        usable = rows[self.cells[rows] >= 0]
        fingerprint = int(self._contents[rows].sum())
        return PrivateSite(
            name,
            held_out,
            self._inputs,
            usable,
            self.cells,
            self.people,
            parts,
            otherwise,
            fingerprint,
        )

    @cached_property
    def cells(self) -> np.ndarray:
        """2 · group + label, or -1 for a row that is left out."""
        label = self.positions(self.outline.label)
        usable, groups = label >= 0, np.zeros(len(label), int)
        for role in self.outline.attributes:
            values = self.positions(role)
            usable, groups = usable & (values >= 0), groups * len(role.values.keys) + values
        if subject := self._subject:
            usable &= ~subject.blank
            mention(subject.blank, subject, "are left out for a blank", self.table.share)
        return np.where(usable, 2 * groups + self.outline.positive[label], -1)

    @property
    def people(self) -> np.ndarray:
        return self._subject.codes if self._subject else self.tickets

    @cached_property
    def tickets(self) -> np.ndarray:
        """A number drawn from the seed and the subject, or else the row."""
        if subject := self._subject:
            keys = splits.alike_when_resaved(subject.keys)
            return splits.subject_tickets(keys, self.settings.seed)[subject.codes]
        contents = pd.util.hash_array(self._contents ^ self.cells.astype(np.uint64))
        # A site's equal rows are numbered. Removing any one then removes the last one's draw alone.
        equal = pd.Series(contents).groupby([contents, self.owners])
        repeats = equal.cumcount().to_numpy(np.uint64)
        salt = np.uint64(seeds.derive(self.settings.seed, "rows"))
        return (pd.util.hash_array(contents ^ salt ^ repeats) >> 1).astype(np.int64)

    def positions(self, role: Role) -> np.ndarray:
        """Each row's value among the role's, or -1."""
        column = self.table[role.column] if role.cuts else self.table.words(role.column)
        named = column.banded(role.cuts) if role.cuts else column
        found = named.among(role.values.keys)[named.codes]
        fate = "are left out, for a value that the schema lacks"
        mention(found < 0, column, fate, self.table.share)
        return found

    def rows_shared_with(self, unseen: np.ndarray, placed: np.ndarray) -> int:
        """How many of the other `placed` rows are of people who have `unseen` ones."""
        if not (subject := self._subject):
            return 0
        has_unseen = self.table.share.least(subject, ~unseen) == 0
        return self.table.share.total(int((~unseen & placed & has_unseen[subject.codes]).sum()))

    def differs_from_0_2(self, origins: Sequence[str], *, deployed: bool) -> bool:
        """That release typed whole columns, and took subjects that read alike for one person."""
        if self.settings.reader_version > 2:
            return False
        log, was_off = logging.getLogger("fairshift"), logging.getLogger("fairshift").disabled
        log.disabled = True  # That reading is only compared, so its warnings would mislead.
        try:
            old = self.read(origins, self.settings, deployed=deployed, as_in_0_2=True)
            before = [old.cells, old.owners, old._contents]
        finally:
            log.disabled = was_off
        now = [self.cells, self.owners, self._contents]
        if name := self.settings.subject:
            subject = old.table.words(name)
            tickets = splits.subject_tickets(subject.keys, self.settings.seed)[subject.codes]
            before += [tickets, pd.factorize(tickets)[0]]
            now += [self.tickets, pd.factorize(self.people)[0]]
        return not all(map(np.array_equal, before, now))

    @cached_property
    def _contents(self) -> np.ndarray:
        return row_hashes([self._inputs[name] for name in sorted(self._inputs)])

    @cached_property
    def _parts(self) -> np.ndarray:
        return splits.assign_parts(self.tickets, self.settings, 0)

    @cached_property
    def _subject(self) -> Column | None:
        return self.table.identifiers(self.settings.subject) if self.settings.subject else None

    @cached_property
    def _inputs(self) -> dict[str, Column]:
        inputs, share = {}, self.table.share
        for name, (low, high) in self.outline.numbers.items():
            column = inputs[name] = self.table[name]
            values = column.numbers[column.codes]
            far = abs(values - values.clip(low, high)) > (high - low) / 2
            if _are_many(far[np.isfinite(values)], share):
                mention(far, column, f"lie far outside {low:g} to {high:g} (check the unit)", share)
        for name, known in self.outline.categories.items():
            column = inputs[name] = self.table.input(name, categorical=True)
            unlisted = column.among(known)[column.codes] < 0
            if _are_many(unlisted, share):
                mention(unlisted, column, "count as rare, for a value that the schema lacks", share)
        return inputs


def _are_many(marked: np.ndarray, share: Share) -> bool:
    return share.total(int(marked.sum())) > MENTIONED_SHARE * share.total(len(marked))


def load_private_sites(settings: Settings, share: Share = WHOLE) -> list[PrivateSite]:
    """Every site of a simulation, or those of a share of its files, sorted by name."""
    file = _File.read(settings.data, settings, share, deployed=False)
    outline, owners = file.outline, file.owners
    if settings.clients:
        # A person who is in several groups still goes to one site.
        groups = pd.Series(file.cells // 2).groupby(file.people).transform("max").to_numpy()
        names = partitions.names(settings.clients)
        owners = partitions.draw(
            file.tickets, groups, len(names), settings.partition, settings.seed
        )
    else:
        names = list(outline.site.values.spellings) if outline.site else file_names(settings)
    limits.enforce_sites(len(names), len(outline.groups))
    held_out = held_out_sites(settings, Column.of_names("site", owners, names))
    otherwise = file.differs_from_0_2(settings.data, deployed=False)

    # Other runs drop these rows, as release 0.2 did. One site's rows would then decide another's.
    unseen = np.isin(owners, [names.index(name) for name in held_out])
    if held_out and (shared := file.rows_shared_with(unseen, owners >= 0)):
        otherwise = settings.reader_version < 3
        logging.getLogger("fairshift").warning(
            f"{shared:,} rows that train are of subjects who are in a held-out site too. "
            "With --epsilon they stay, so that site's figures may flatter the model."
        )
    return [
        file.site(
            name,
            np.flatnonzero(owners == names.index(name)),
            held_out=name in held_out,
            otherwise=otherwise,
        )
        for name in sorted(name for at, name in enumerate(names) if share.reads(at))
    ]


def load_own_private_site(settings: Settings, name: str, path: Path) -> PrivateSite:
    """The one site that a deployed node serves."""
    try:
        Outline.of(settings)
    except InputError as error:
        raise Refusal(str(error)) from None
    try:
        file = _File.read([str(path)], settings, deployed=True)
    except InputError as error:
        raise Refusal(
            "Its file is no table with the schema's columns. Its own log says why.",
            found=f"({error})",
        ) from None
    return file.site(
        name,
        np.arange(file.table.rows),
        held_out=key(name) in map(key, settings.hold_out),
        otherwise=file.differs_from_0_2([str(path)], deployed=True),
    )


def _read(origin: str, settings: Settings, used: list[str], *, deployed: bool) -> pd.DataFrame:
    needed = [*used, *map(MissingRule, settings.missing)]
    if origin in PRESETS:
        frame = tidy(PRESETS[origin].read(), needed, origin)
    else:
        expected = expected_columns(settings)
        frame = read_table(Path(origin), needed, settings, expected, fixed_header=deployed)
    if lines := frame.attrs.get(JOINED_LINES):
        # One row's stray quote would decide whether other people's rows are read.
        raise InputError(f"With --epsilon, a value cannot hold rows. Mend {lines}.")
    return frame
