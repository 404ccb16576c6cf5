"""From the `data` setting to sites: the clients of a federation, or the domains of a study."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionDtype

from fairshift import limits
from fairshift.datasets import images
from fairshift.datasets.presets import PRESETS
from fairshift.errors import InputError, listing, pasteable, refuse_all, suggest
from fairshift.settings import Settings
from fairshift.sites import partitions, splits
from fairshift.sites.by_schema import expected_columns, within_schema
from fairshift.sites.cohort import Cohort, role_columns
from fairshift.sites.outline import input_names
from fairshift.sites.suspects import Suspect, find_suspects, numbers_the_rows
from fairshift.tables.columns import (
    TEXT,
    Column,
    Kind,
    key,
    named_by,
    respelled,
    row_hashes,
    value_keys,
)
from fairshift.tables.files import CATEGORIES, PARQUET, file_stem, read_table, tidy
from fairshift.tables.shares import WHOLE, Share
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import (
    CURRENCIES,
    DECIMALS,
    common_marks,
    other_currencies,
    plain_numbers,
)

SMALLEST_COUNT = 10
"""The `floor` of a deployed site whose owner has not set another."""
MOST_REHEARSING_SITES, MOST_DESCRIBED_SITES = 100, 1000


_SPREAD_THEM = (
    " That limit is for each process. With --engine flower, site files are spread over a process "
    "for each core of this machine, or of the Ray cluster at RAY_ADDRESS."
)


class Mixed(NamedTuple):
    """An input that holds numbers and words: how many numbers, and the rest."""

    numbers: int
    strays: Column


class _Heading(NamedTuple):
    """What every process needs to know of a file."""

    types: dict[str, np.dtype | ExtensionDtype]
    categories: list[str]
    decimals: dict[str, str]
    currencies: dict[str, str]


@dataclass(frozen=True)
class Source:
    """All that one process has read. Sites are sets of its rows."""

    settings: Settings
    cohort: Cohort
    inputs: dict[str, Column]
    images: images.ImageSet | None
    floor: int
    """The fewest people behind any name or sum that this holder of data discloses."""
    categorical: set[str]
    """The keys of the inputs whose numbers are codes, by the settings or by their type."""
    decimals: dict[str, str]
    """By a column's key, the decimal mark with which all the files were read, if it took one."""
    text_label: bool
    """The label is stored as text, even if it reads as a number."""
    split: Column | None = field(default=None, kw_only=True)
    """The user's own."""
    mixed: dict[str, Mixed] = field(default_factory=dict, kw_only=True)

    @cached_property
    def named_parts(self) -> np.ndarray | None:
        cohort = self.cohort
        return splits.named_parts(self.split, cohort.subject, cohort.share) if self.split else None

    @cached_property
    def names_validation_rows(self) -> bool:
        return bool(np.any(self.named_parts == splits.Part.VALIDATION))

    @cached_property
    def suspects(self) -> list[Suspect]:
        withheld = not self.settings.use_sensitive
        return find_suspects(self.cohort, self.inputs.values(), withheld=withheld, floor=self.floor)

    @cached_property
    def row_numbers(self) -> set[str]:
        """The names of the inputs that number the rows."""
        share = self.cohort.share
        return {one.name for one in self.inputs.values() if numbers_the_rows(one, share)}

    @cached_property
    def row_hashes(self) -> np.ndarray:
        inputs = [self.inputs[name] for name in sorted(self.inputs)]
        others = filter(None, [self.cohort.weight, self.split])
        return row_hashes([self.cohort.label, self.cohort.group, *inputs, *others])

    @cached_property
    def subject_tickets(self) -> np.ndarray | None:
        subject = self.cohort.subject
        if subject is None:
            return None
        keys = subject.keys
        if self.settings.reader_version > 2:
            keys = splits.alike_when_resaved(keys)
        return np.take(splits.subject_tickets(keys, self.settings.seed), subject.codes)


@dataclass(frozen=True)
class Site:
    name: str
    source: Source
    rows: np.ndarray
    held_out: bool = False
    shared_with_held_out: int = 0
    """Rows dropped because their subject is also in a held-out site."""
    rehearses: bool = False
    """A natural site of a simulation sends the histograms that it would if it were deployed."""
    speaks_for: Sequence["Site"] | None = field(default=None, repr=False)
    """Of very many simulated sites, one gives the column statistics of all, and the others none."""
    dealt_with: "DealtPeople | None" = field(default=None, repr=False, kw_only=True)

    @cached_property
    def _tickets(self) -> np.ndarray:
        if self.source.subject_tickets is not None:
            return np.take(self.source.subject_tickets, self.rows)
        cohort = self.source.cohort
        cells = cohort.group_ranks[self.rows] * 2 + cohort.labels[self.rows]
        return splits.stratified_tickets(cells, self.source.settings.seed, self.name)

    def parts(self, fold: int) -> np.ndarray:
        if self.held_out:
            return np.full(len(self.rows), splits.Part.TEST, np.int8)
        source, settings = self.source, self.source.settings
        if source.named_parts is None:
            return splits.assign_parts(self._tickets, settings, fold)
        named = source.named_parts[self.rows]
        # A simulated client may have been dealt none by chance.
        has_validation = (
            source.names_validation_rows if settings.clients else splits.Part.VALIDATION in named
        )
        return splits.complete_parts(named, self._tickets, settings, has_validation=has_validation)


class DealtPeople:
    """The people of the simulated sites that train. One site may have few of a common value."""

    def __init__(self, sites: list[Site]) -> None:
        self._sites = [site for site in sites if not site.held_out]
        self._counts: dict[tuple[str, int], np.ndarray] = {}

    def by_value(self, column: Column, fold: int) -> np.ndarray:
        """How many have each of a column's values in a training row."""
        if (column.name, fold) not in self._counts:
            subject = self._sites[0].source.cohort.subject
            assert subject
            rows = np.concatenate(
                [site.rows[site.parts(fold) == splits.Part.TRAIN] for site in self._sites]
            )
            people = len(subject.keys)
            pairs = np.unique(column.codes[rows].astype(np.int64) * people + subject.codes[rows])
            counts = np.bincount(pairs // people, minlength=len(column.keys))
            self._counts[column.name, fold] = counts
        return self._counts[column.name, fold]


def load_sites(settings: Settings, share: Share = WHOLE) -> list[Site]:
    """Every site of a simulation, or those of a share of its files, sorted by name."""
    limits.enforce(len(settings.data), limits.SITES, "files", "Merge some of them.")
    source = _read_source(settings, settings.data, None, share)
    share = source.cohort.share
    if settings.rotate:
        source, site = _rotated(source)
    elif settings.clients:
        # Someone at two sites would count as two people in an interval.
        people = source.subject_tickets if settings.reader_version > 2 else None
        codes = partitions.deal(
            source.cohort.group_ranks, settings.clients, settings.partition, settings.seed, people
        )
        site = Column.of_names("client", codes, partitions.names(settings.clients))
    else:
        site = source.cohort.site or Column.of_names("file", share.files, file_names(settings))
    limits.enforce_sites(len(site.keys), len(set(share.everyones(source.cohort.group.keys))))
    held_out = held_out_sites(settings, site)
    rows = split_by(site)
    rehearses = not settings.clients and len(rows) <= MOST_REHEARSING_SITES
    own = [name for file, name in enumerate(rows) if share.reads(file)]
    sites = [
        Site(name, source, rows[name], name in held_out, rehearses=rehearses)
        for name in sorted(own)
    ]
    sites = _without_held_out_subjects(sites) if held_out else sites
    _check_sizes(sites)
    if settings.clients and settings.subject:
        dealt = DealtPeople(sites)
        sites = [replace(site, dealt_with=dealt) for site in sites]
    if share.exchange:  # The other processes listen only while they read.
        _ = source.suspects, source.row_numbers, source.cohort.subjects_repeat
    if len(rows) <= MOST_DESCRIBED_SITES or settings.has_site_tables:
        return sites
    return _with_speakers(sites)


def load_own_site(settings: Settings, name: str, path: Path, floor: int) -> Site:
    """The one site that a deployed node serves, from the file that its owner chose."""
    source = _read_source(settings, (str(path),), floor)
    held_out = key(name) in map(key, settings.hold_out)
    site = Site(name, source, np.arange(len(source.cohort.rows)), held_out)
    _check_sizes([site])
    return site


def require_known_drops(settings: Settings, columns: list[str]) -> None:
    """A column to drop is in some file or in the schema. It need not be in both."""
    known = [*columns, *(settings.schema.names if settings.schema else ())]
    keys = set(map(key, known))
    refuse_all(
        InputError(f"There is no column '{name}' to drop. {suggest(name, dict.fromkeys(known))}")
        for name in settings.drop
        if key(name) not in keys
    )


def lacks_columns(site: str, absent: list[str]) -> InputError:
    flags = " ".join(pasteable("--drop", name) for name in absent)
    return InputError(
        f"Site '{site}' has no column {listing(map(repr, absent))}, which another site has. "
        f"Give it that too, or add {flags} to leave that out everywhere."
    )


def _with_speakers(sites: list[Site]) -> list[Site]:
    """One for those that train, and one for those that are held out."""
    crowds: dict[bool, list[Site]] = {False: [], True: []}
    for site in sites:
        crowd = crowds[site.held_out]
        crowd.append(replace(site, speaks_for=() if crowd else crowd))
    return sorted(crowds[False] + crowds[True], key=lambda site: site.name)


def split_by(site: Column) -> dict[str, np.ndarray]:
    """The rows of each site."""
    ends = np.cumsum(np.bincount(site.codes, minlength=len(site.keys)))[:-1]
    rows = np.split(np.argsort(site.codes, kind="stable"), ends)
    return dict(zip(site.spellings, rows, strict=True))


def _read_source(
    settings: Settings, data: tuple[str, ...], floor: int | None, share: Share = WHOLE
) -> Source:
    """Only a deployed site has a `floor`; a column to drop may then be another site's."""
    frames, headings = _read_files(settings, data, share, deployed=floor is not None)
    names = dict[str, str]()
    for heading in headings:
        for name in heading.types:
            names.setdefault(key(name), name)
    limits.enforce_table(0, len(names))
    if floor is None:
        require_known_drops(settings, list(names.values()))
    inputs, files = _input_names(settings, names), [file_stem(Path(origin)) for origin in data]
    types = [{names[key(name)]: own for name, own in one.types.items()} for one in headings]
    refuse_all(
        lacks_columns(file, absent)
        for file, held in zip(files, types, strict=True)
        if (absent := [name for name in inputs if name not in held])
    )
    currencies = {file: one.currencies for file, one in zip(files, headings, strict=True)}
    for warning in other_currencies(currencies):
        logging.getLogger("fairshift").warning(warning)
    file_of_row = np.repeat(list(frames), list(map(len, frames.values())))
    for frame in frames.values():
        frame.columns = [names[key(name)] for name in frame.columns]
    table = Table(_joined(list(frames.values()), types), settings, file_of_row, share)
    frames.clear()
    cohort = Cohort.of(table, settings)
    pictures = None
    if settings.image:
        paths = table.text(settings.image).to_numpy(object)[cohort.rows]
        pictures = images.ImageSet(paths, np.zeros(len(paths)), settings.image_size)
    categorical = set(map(key, settings.categorical))
    if settings.reader_version > 1:
        by_type = {name for heading in headings for name in heading.categories}
        by_type &= set(map(key, inputs))
        categorical |= {name for name in sorted(by_type) if table.holds(name, Kind.NUMBER)}
    columns = {
        key(name): table.input(name, categorical=key(name) in categorical).take(cohort.rows)
        for name in inputs
    }
    mixed = {
        name: found
        for name in columns
        if name not in categorical and (found := _mixed(table, name, cohort.rows))
    }
    decimals = common_marks(heading.decimals for heading in headings)
    typed = all(Path(origin).suffix.lower() in PARQUET for origin in data)
    text_label = typed and table.text(cohort.label.name).dtype == TEXT
    split = share.take(table.jointly(settings.split), cohort.rows) if settings.split else None
    return Source(
        settings,
        cohort,
        columns,
        pictures,
        floor or 1,
        categorical,
        decimals,
        text_label,
        split=split,
        mixed=mixed,
    )


def _read_files(
    settings: Settings, data: tuple[str, ...], share: Share, *, deployed: bool
) -> tuple[dict[int, pd.DataFrame], list[_Heading]]:
    """This process's files by their position, and the heading of every file."""
    needed = [*role_columns(settings), *settings.categorical]
    needed += filter(None, [settings.image, settings.split])
    frames, columns, rows = dict[int, pd.DataFrame](), set[str](), 0

    def read(file: int) -> _Heading:
        nonlocal rows
        frame = frames[file] = _read_frame(data[file], needed, settings, deployed=deployed)
        rows += len(frame)
        columns.update(map(key, frame.columns))
        limits.enforce_table(rows, len(columns), _SPREAD_THEM if settings.has_site_tables else "")
        notes = (frame.attrs[name] for name in (CATEGORIES, DECIMALS, CURRENCIES))
        return _Heading(dict(zip(frame.columns, frame.dtypes, strict=True)), *notes)

    return frames, share.in_turn(read, filter(share.reads, range(len(data))))


def _joined(
    frames: list[pd.DataFrame], types: list[dict[str, np.dtype | ExtensionDtype]]
) -> pd.DataFrame:
    """End to end, in the columns that all files have, each in the type that suits all files."""
    kept = [name for name in types[0] if all(name in held for held in types)]
    common = {}
    for name in kept:
        if len(distinct := dict.fromkeys(held[name] for held in types)) > 1:
            common[name] = pd.concat([pd.Series([], dtype=one) for one in distinct]).dtype
    alike = [frame[kept].astype(common) if common else frame[kept] for frame in frames]
    return pd.concat(alike, ignore_index=True)


def _mixed(table: Table, name: str, rows: np.ndarray) -> Mixed | None:
    if not (table.holds(name, Kind.NUMBER) and (strays := table.strays(name, rows))):
        return None
    is_number = table[name].kinds[table[name].codes[rows]] == Kind.NUMBER
    return Mixed(table.share.total(int(is_number.sum())), strays)


def _read_frame(
    origin: str, needed: list[str], settings: Settings, *, deployed: bool
) -> pd.DataFrame:
    """Its `attrs` say how it was read."""
    if origin in PRESETS:
        frame = tidy(PRESETS[origin].read(), needed, origin)
        frame.attrs = {CATEGORIES: [], DECIMALS: {}, CURRENCIES: {}}
        return within_schema(frame, settings, origin)
    path = Path(origin)
    frame = read_table(path, needed, settings, expected_columns(settings), fixed_header=deployed)
    frame = within_schema(frame, settings, path.name)
    categories = frame.attrs[CATEGORIES]
    if settings.image:
        frame = images.anchor_paths(frame, settings.image, path.parent)
    # A dropped column is never parsed, so nothing in it can stop the run.
    dropped, used = set(map(key, settings.drop)), named_by(needed, frame.columns)
    unused = [name for name in frame.columns if key(name) in dropped or settings.image]
    unused = [name for name in unused if name not in used]
    codes = [*settings.categorical, *categories]
    parsed = plain_numbers(frame.drop(columns=unused), settings, path.name, codes)
    frame = pd.concat([parsed, frame[unused]], axis="columns")
    frame.attrs = {CATEGORIES: categories, **parsed.attrs}
    return frame


def _input_names(settings: Settings, names: dict[str, str]) -> list[str]:
    if settings.image:
        return []
    known = set(map(key, settings.schema.names)) if settings.schema else names.keys()
    inputs = input_names(settings, list(names.values()))
    return [name for wanted, name in names.items() if name in inputs and wanted in known]


def file_names(settings: Settings) -> list[str]:
    names = [file_stem(Path(origin)) for origin in settings.data]
    uses = Counter(map(key, names))
    for name in names:
        if uses[key(name)] > 1:
            raise InputError(f"Two files would both be the site '{name}'. Rename one of them.")
    return names


def _rotated(source: Source) -> tuple[Source, Column]:
    assert source.images
    angles = np.array(sorted(set(source.settings.rotate)))
    subject = source.cohort.subject
    people = subject.codes if subject else np.arange(len(source.cohort.rows))
    turn = images.deal_angles(people, len(angles), source.settings.seed)
    turned = replace(source, images=replace(source.images, angles=angles[turn]))
    return turned, Column.of_names("rotation", turn, [str(angle) for angle in angles])


def held_out_sites(settings: Settings, site: Column) -> set[str]:
    names = dict(zip(site.keys, site.spellings, strict=True))
    names |= {key(name): name for name in site.spellings}
    chosen = set()
    for name, as_value in zip(settings.hold_out, value_keys(settings.hold_out), strict=True):
        found = names.get(key(name)) or names.get(respelled(as_value))
        if name == "each" and not found:
            raise InputError("--hold-out each makes several runs. Use `fairshift compare`.")
        if not found:
            raise InputError(
                f"There is no site '{name}' to hold out. {suggest(name, site.spellings)}"
            )
        chosen.add(found)
    if len(chosen) == len(site.keys):
        raise InputError("Every site is held out, so none is left to train on.")
    return chosen


def _without_held_out_subjects(sites: list[Site]) -> list[Site]:
    cohort = sites[0].source.cohort
    if (subject := cohort.subject) is None:
        return sites
    trains = np.ones(len(cohort.rows), bool)
    for site in sites:
        trains[site.rows] = not site.held_out
    unseen = cohort.share.least(subject, trains) == 0
    kept = []
    for site in sites:
        shared = unseen[subject.codes[site.rows]] & (not site.held_out)
        kept.append(replace(site, rows=site.rows[~shared], shared_with_held_out=int(shared.sum())))
    return kept


def _check_sizes(sites: list[Site]) -> None:
    source = sites[0].source
    small = source.cohort.share.everyones(
        (site.name, len(site.rows))
        for site in sites
        if len(site.rows) < (1 if site.held_out else limits.MIN_SITE_ROWS)
    )
    if small:
        raise InputError(
            f"A site needs at least {limits.MIN_SITE_ROWS} usable rows to train. Too small: "
            f"{listing(f'{name} ({rows})' for name, rows in sorted(small))}. "
            "Merge them with others, or remove them."
        )
    idle = [site.name for site in sites if source.split and splits.Part.TRAIN not in site.parts(0)]
    if idle := sorted(source.cohort.share.everyones(idle)):
        raise InputError(
            f"--split leaves {listing(idle)} no row to train on. To test on a whole site, give "
            f"{pasteable('--hold-out', idle[0])} in its place."
        )
