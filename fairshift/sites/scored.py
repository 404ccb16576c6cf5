"""Sites whose rows come with a model's scores or decisions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from fairshift import limits
from fairshift.errors import InputError, marking
from fairshift.methods import GivenScores
from fairshift.settings import Roles, Settings
from fairshift.sites.by_schema import blank_unlisted, listed_values
from fairshift.sites.cohort import Cohort, role_columns
from fairshift.sites.loading import Site, Source, file_names, split_by
from fairshift.sites.outputs import BITS, Outputs
from fairshift.sites.splits import Part
from fairshift.tables.columns import Column, key, named_by, row_hashes
from fairshift.tables.files import read_table, tidy
from fairshift.tables.statistical import Expected
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import plain_numbers


class ScoredTable(NamedTuple):
    """The people of some files, and what the model said of each."""

    cohort: Cohort
    score: Column | None
    prediction: Column | None
    files: np.ndarray
    """The number of each row's file."""
    texts: list[pd.DataFrame]
    """Every column of each file, as it was read."""

    @classmethod
    def read(
        cls,
        data: Sequence[Path | pd.DataFrame],
        roles: Roles,
        given: GivenScores,
        *,
        listed: Mapping[str, Sequence[str]] = {},
        deployed: bool = False,
    ) -> Self:
        """A value that a column's `listed` ones lack is read as a blank."""
        needed = role_columns(roles, needs_label=False) + given.columns
        texts = [read_text(one, needed, roles, given, deployed=deployed) for one in data]
        frames, names = [], dict[str, str]()
        for one, text in zip(data, texts, strict=True):
            used = blank_unlisted(text[named_by(needed, text.columns)], listed)
            codes = [given.prediction] if given.prediction else []
            name = one.name if isinstance(one, Path) else "the DataFrame"
            frames.append(plain_numbers(used, roles, name, codes))
            frames[-1].columns = [names.setdefault(key(own), own) for own in frames[-1].columns]
        files = np.repeat(np.arange(len(frames)), list(map(len, frames)))
        limits.enforce_table(len(files), len(names))
        table = Table(pd.concat(frames, ignore_index=True), roles, files)

        score = table[given.score] if given.score else None
        prediction = table.banded(given.prediction) if given.prediction else None
        blanks = {prediction.name: prediction.blank} if prediction else {}
        if score:
            score.require_numbers(
                f"Name decisions with --prediction, or add {marking(score.name)} to mark a blank."
            )
            blanks[score.name] = np.isnan(score.numbers)[score.codes]
        cohort = Cohort.of(table, roles, blanks)
        score, prediction = (one.take(cohort.rows) if one else None for one in (score, prediction))
        return cls(cohort, score, prediction, files[cohort.rows], texts)

    @property
    def columns(self) -> list[Column]:
        """Those that the figures rest on."""
        cohort = self.cohort
        columns = cohort.label, cohort.group, cohort.site, self.score, self.prediction
        return [one for one in (*columns, cohort.weight) if one]


@dataclass(frozen=True)
class ScoredSource(Source):
    """It has no inputs, so its column statistics say nothing of the scores."""

    scores: np.ndarray
    """As (row, 1 + estimated group). Where there are only decisions, those."""
    decisions: np.ndarray | None
    columns: Sequence[Column]
    draws: np.ndarray | None = None
    """Each row's number in a lottery."""

    @classmethod
    def of(
        cls,
        settings: Settings,
        cohort: Cohort,
        outputs: Outputs,
        columns: Sequence[Column],
        floor: int = 1,
    ) -> Self:
        scores = outputs.decisions if outputs.scores is None else outputs.scores
        values = np.column_stack([one for one in (scores, outputs.memberships) if one is not None])
        own = values.astype(float), outputs.decisions, columns
        return cls(settings, cohort, {}, None, floor, set(), {}, False, *own)

    @cached_property
    def row_hashes(self) -> np.ndarray:
        return row_hashes(self.columns)

    def sites(self, site: Column) -> dict[str, Site]:
        """Sorted by name."""
        limits.enforce_sites(len(site.keys), len(self.cohort.group.keys), listed=True)
        rows = split_by(site)
        return {name: _Tested(name, self, rows[name]) for name in sorted(rows)}


class _Tested(Site):
    """Nothing is trained, so all its rows are test rows."""

    def parts(self, fold: int) -> np.ndarray:
        return np.full(len(self.rows), Part.TEST, np.int8)


def load_scored_sites(settings: Settings, given: GivenScores) -> dict[str, Site]:
    """Every site of a simulation."""
    table = _read(list(map(Path, settings.data)), settings, given, deployed=False)
    names = file_names(settings)
    if empty := [name for at, name in enumerate(names) if at not in table.files]:
        raise InputError(f"No row of '{empty[0]}' has every column filled. Leave that file out.")
    site = table.cohort.site or Column.of_names("file", table.files, names)
    return _source(table, settings, floor=1).sites(site)


def load_own_scored_site(
    settings: Settings, given: GivenScores, name: str, path: Path, floor: int
) -> dict[str, Site]:
    """The one site that a deployed node serves."""
    table = _read([path], settings, given, deployed=True)
    return _source(table, settings, floor).sites(Column.of_names("site", table.files, [name]))


def _read(
    files: list[Path], settings: Settings, given: GivenScores, *, deployed: bool
) -> ScoredTable:
    """Without a label the decisions take its place, so that the sites agree on their spellings."""
    roles = settings.model_copy(update={"label": settings.label or given.prediction})
    return ScoredTable.read(files, roles, given, listed=listed_values(settings), deployed=deployed)


def _source(table: ScoredTable, settings: Settings, floor: int) -> ScoredSource:
    """The server chooses the threshold, since it depends on all sites' scores."""
    score, cohort = table.score, table.cohort
    scores = score.numbers[score.codes] if score else None
    decisions = cohort.labels.astype(bool) if table.prediction else None
    if table.prediction and settings.label:
        decisions = Outputs.of(None, table.prediction, settings, cohort).decisions
    outputs = Outputs(scores, decisions, BITS, {})
    return ScoredSource.of(settings, cohort, outputs, table.columns, floor)


def read_text(
    data: Path | pd.DataFrame,
    needed: list[str],
    roles: Roles,
    given: GivenScores,
    *,
    deployed: bool,
) -> pd.DataFrame:
    if not isinstance(data, Path):
        return tidy(data, needed, "the DataFrame", roles)
    decisions = {given.prediction: [*roles.positive, *roles.negative]} if given.prediction else {}
    expected = Expected([given.score] if given.score else [], decisions)
    return read_table(data, needed, roles, expected, fixed_header=deployed)
