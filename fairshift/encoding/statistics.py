"""What a site says about its rows before training: sums, and names that many people share."""

import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from fairshift import limits
from fairshift.encoding.backbone import BackboneStatistics
from fairshift.encoding.histogram import MOST_BUCKETS, Histogram, most_buckets
from fairshift.errors import marking, pasteable, refuse_all
from fairshift.packing import Record
from fairshift.settings import Settings
from fairshift.sites.loading import SMALLEST_COUNT, Site
from fairshift.sites.splits import Part
from fairshift.sites.suspects import Suspect, are_consecutive
from fairshift.tables.columns import Column, Kind, key

FEWEST_FOR_A_WORD, FEWEST_FOR_A_CODE = 10, 2
"""Without `min_category_count`, the rows that a category needs over all the sites."""
_IDENTIFIER_NAME = re.compile(
    r"(^|[\W_]|case|customer|patient|person|record|subject|user)"
    r"(id|index|key|mrn|no|nr|number|row)$|^unnamed: ",
    re.I,
)


class ColumnStatistics(Record):
    """One column over a site's training rows, for one fit; only `kinds`, if it is held out."""

    name: str
    kinds: list[int]
    """How many values are of each `Kind`."""
    numbers: int = 0
    total: float = 0.0
    squared_deviations: float = 0.0
    histogram: Histogram | None = None
    """Of the same numbers, if the run has `bins`."""
    serial_numbers: int = 0
    """How many values look like row numbers."""
    categories: dict[str, int] = {}
    categorical: bool = False
    """The settings or the column's type say that its numbers are codes."""


class SiteStatistics(Record):
    rows: int
    held_out: bool
    groups: list[str]
    positive: list[str]
    negative: list[str]
    left_out: dict[str, int]
    shared_with_held_out: int
    subjects_repeat: bool
    fingerprint: int
    """The sum of the rows' hashes, modulo 2^64. It changes when the data does."""
    fits: list[list[ColumnStatistics]]
    """Empty, like all but the two fields of its own, if another site speaks for this one."""
    decimals: dict[str, str] = {}
    text_label: bool = False
    suspects: list[Suspect] = []
    backbone: BackboneStatistics | None = None
    weight_total: float = 0.0


_SPOKEN_FOR = SiteStatistics(
    rows=0,
    held_out=False,
    groups=[],
    positive=[],
    negative=[],
    left_out={},
    shared_with_held_out=0,
    subjects_repeat=False,
    fingerprint=0,
    fits=[],
)


@dataclass(frozen=True)
class _Crowd(Site):
    """The sites that one `speaks_for`, as one site."""

    def parts(self, fold: int) -> np.ndarray:
        return np.concatenate([site.parts(fold) for site in self.speaks_for or ()])

    @cached_property
    def owners(self) -> np.ndarray:
        """By the source's rows."""
        owners = np.zeros(len(self.source.cohort.rows), np.int64)
        for at, site in enumerate(self.speaks_for or ()):
            owners[site.rows] = at
        return owners


def site_statistics(site: Site, fits: int) -> SiteStatistics:
    fingerprint = int(site.source.row_hashes[site.rows].sum())
    if site.speaks_for is None:
        return _statistics(site, fits, fingerprint)
    if not site.speaks_for:
        return _SPOKEN_FOR.model_copy(
            update={"held_out": site.held_out, "fingerprint": fingerprint}
        )
    rows = np.concatenate([one.rows for one in site.speaks_for])
    shared = sum(one.shared_with_held_out for one in site.speaks_for)
    crowd = _Crowd(site.name, site.source, rows, site.held_out, shared, speaks_for=site.speaks_for)
    return _statistics(replace(crowd, dealt_with=site.dealt_with), fits, fingerprint)


def _statistics(site: Site, fits: int, fingerprint: int) -> SiteStatistics:
    source, cohort = site.source, site.source.cohort
    backbone = _backbone_statistics(site, fits) if source.settings.backbone else None
    if source.images and not backbone:
        source.images.verify(site.rows)
    if site.held_out:
        columns = [[_kinds(column, site.rows) for column in source.inputs.values()]]
    else:
        training = [site.rows[site.parts(fold) == Part.TRAIN] for fold in range(fits)]
        _require_numbers(site, training)
        columns = [
            [_sums(site, one, rows, fold) for one in source.inputs.values()]
            for fold, rows in enumerate(training)
        ]
    labels = _shared_values(site, cohort.label, site.rows, source.floor)[0]
    groups = _shared_values(site, cohort.group, site.rows, source.floor)[0]
    is_positive = cohort.label.keys[labels].isin(cohort.positive)
    return SiteStatistics(
        rows=len(site.rows),
        held_out=site.held_out,
        groups=sorted(cohort.group.spellings[groups]),
        positive=list(cohort.label.spellings[labels[is_positive]]),
        negative=list(cohort.label.spellings[labels[~is_positive]]),
        left_out=cohort.left_out,
        shared_with_held_out=site.shared_with_held_out,
        subjects_repeat=cohort.subjects_repeat,
        fingerprint=fingerprint,
        fits=columns,
        decimals=source.decimals,
        text_label=source.text_label,
        suspects=source.suspects,
        backbone=backbone,
        weight_total=0 if cohort.weights is None else cohort.weights[site.rows].sum(),
    )


def _backbone_statistics(site: Site, fits: int) -> BackboneStatistics:
    training = [site.parts(fold) == Part.TRAIN for fold in range(fits)]
    enough = [_people(site, site.rows[marked]) >= site.source.floor for marked in training]
    return BackboneStatistics.of(site, list(map(np.logical_and, training, enough)))


def _kinds(column: Column, rows: np.ndarray) -> ColumnStatistics:
    kinds = np.bincount(column.kinds[column.codes[rows]], minlength=len(Kind))
    return ColumnStatistics(name=column.name, kinds=kinds.tolist())


def _mostly_numbers(kinds: list[int]) -> bool:
    return kinds[Kind.NUMBER] > kinds[Kind.DATE] + kinds[Kind.TEXT]


def _require_numbers(site: Site, training: list[np.ndarray]) -> None:
    """Refuses words among numbers. It also names those that the source's other sites will meet."""
    source = site.source
    here = [
        name
        for name in source.mixed
        if any(_mostly_numbers(_kinds(source.inputs[name], rows).kinds) for rows in training)
    ]
    if any(any(_kinds(source.inputs[name], site.rows).kinds[Kind.DATE :]) for name in here):
        refuse_all(
            strays.not_numbers(mixed_column_remedy(strays.name, source.settings))
            for name, (numbers, strays) in source.mixed.items()
            if name in here or numbers > strays.counts.sum()
        )


def _sums(site: Site, column: Column, rows: np.ndarray, fold: int) -> ColumnStatistics:
    floor = site.source.floor
    sums = _kinds(column, rows)
    kinds = sums.kinds
    forced = sums.categorical = key(column.name) in site.source.categorical
    if not forced and _mostly_numbers(kinds):
        numbers = column.numbers[column.codes[rows]]
        present = np.isfinite(numbers)
        if _people(site, rows[present]) >= floor:
            _sum_numbers(sums, site, numbers[present], rows[present])
            sums.serial_numbers = sums.numbers * _is_serial(column, site)
    elif forced or kinds[Kind.DATE] <= kinds[Kind.TEXT]:
        values, counts = _named_categories(site, column, rows, fold, forced)
        sums.categories = dict(sorted(zip(column.keys[values], counts.tolist(), strict=True)))
    return sums


def _sum_numbers(sums: ColumnStatistics, site: Site, numbers: np.ndarray, rows: np.ndarray) -> None:
    source = site.source
    if not source.settings.bins:
        sums.numbers, sums.total = len(numbers), float(numbers.sum())
        sums.squared_deviations = float(np.square(numbers - numbers.mean()).sum())
        return
    histogram = Histogram.of(numbers, most_buckets(len(source.inputs)))
    people = subject.codes[rows][numbers.argsort()] if (subject := source.cohort.subject) else None
    if source.floor > 1:
        histogram = histogram.shared_by(source.floor, people)
    elif site.rehearses and _people(site, rows) >= 2 * SMALLEST_COUNT:
        # A far value has no say in the knots, and stays so that a warning can name it.
        histogram = histogram.shared_by(SMALLEST_COUNT, people, keep_far=True)
    if len(histogram.buckets):
        # From the histogram, or a value that it leaves out could be had by subtraction.
        mean, sums.squared_deviations = histogram.moments()
        sums.histogram, sums.numbers = histogram, int(histogram.rows.sum())
        sums.total = mean * sums.numbers


def _named_categories(
    site: Site, column: Column, rows: np.ndarray, fold: int, forced: bool
) -> tuple[np.ndarray, np.ndarray]:
    source = site.source
    least = source.settings.min_category_count
    if not least and source.cohort.subject:
        # The server adds up rows, and could not tell many people from one who came often.
        least = FEWEST_FOR_A_CODE if forced else FEWEST_FOR_A_WORD
        if site.dealt_with:
            rows = rows[site.dealt_with.by_value(column, fold)[column.codes[rows]] >= least]
            least = 1
    values, counts = _shared_values(site, column, rows, max(source.floor, least or 1))
    commonest = np.argsort(-counts, kind="stable")[: limits.CATEGORIES]
    return values[commonest], counts[commonest]


def moments(sites: list[ColumnStatistics]) -> tuple[float, float]:
    """The mean and the standard deviation over all these sites."""
    sites = [sums for sums in sites if sums.numbers]
    count = max(sum(sums.numbers for sums in sites), 1)
    mean = math.fsum(sums.total for sums in sites) / count
    within = math.fsum(sums.squared_deviations for sums in sites)
    between = math.fsum(sums.numbers * (sums.total / sums.numbers - mean) ** 2 for sums in sites)
    spread = math.sqrt((within + between) / count)
    return mean, spread if spread > 1e-12 * abs(mean) else 0.0


def summed_histogram(sites: list[ColumnStatistics]) -> Histogram | None:
    histograms = [sums.histogram for sums in sites if sums.histogram]
    return Histogram.total(histograms, MOST_BUCKETS) if histograms else None


def mixed_column_remedy(name: str, settings: Settings) -> str:
    as_categories = f"add {pasteable('--categorical', name)} to read the column as categories"
    if settings.schema:
        as_categories = "list the column among the schema's categories"
    return (
        f"Add {marking(name)} to mark a stand-in for a blank, {as_categories}, or add "
        f"{pasteable('--drop', name)} to leave it out."
    )


def _people(site: Site, rows: np.ndarray) -> int:
    subject = site.source.cohort.subject
    return len(np.unique(subject.codes[rows])) if subject else len(rows)


def _shared_values(
    site: Site, column: Column, rows: np.ndarray, floor: int
) -> tuple[np.ndarray, np.ndarray]:
    """The values that at least `floor` people of one site have, and those people's rows."""
    width, codes = len(column.keys), column.codes[rows].astype(np.int64)
    if floor > 1 and isinstance(site, _Crowd):
        codes += width * site.owners[rows]
    values, counts = np.unique(codes, return_counts=True)
    people = counts
    if subject := site.source.cohort.subject:
        pairs = np.unique(codes * len(subject.keys) + subject.codes[rows])
        people = np.unique(pairs // len(subject.keys), return_counts=True)[1]
    values, places = np.unique(values[people >= floor] % width, return_inverse=True)
    return values, np.bincount(places, counts[people >= floor]).astype(int)


def _is_serial(column: Column, site: Site) -> bool:
    """Distinct whole numbers that are consecutive, or that stand under a name like `patient_id`."""
    numbers = column.numbers[column.codes[site.rows]]
    named = _IDENTIFIER_NAME.search(re.sub("([a-z])(I[Dd])$", r"\1 \2", column.name))
    # Row numbers that were dealt to several sites are consecutive only over the whole file.
    dealt = column.name in site.source.row_numbers
    if not (named or dealt or are_consecutive(numbers, len(numbers))):
        return False
    return bool((numbers % 1 == 0).all()) and len(pd.unique(numbers)) == len(numbers)


def are_sound_statistics(statistics: SiteStatistics, fits: int) -> bool:
    if not 0 <= statistics.weight_total < math.inf:
        return False
    if statistics.backbone and not statistics.backbone.is_sound(fits):
        return False
    return len(statistics.fits) == (1 if statistics.held_out else fits) and all(
        len(sums.kinds) == len(Kind)
        and min(*sums.kinds, sums.numbers, sums.squared_deviations, *sums.categories.values()) >= 0
        and not math.isnan(sums.total + sums.squared_deviations)
        and (not sums.histogram or _is_of(sums.histogram, sums.numbers))
        for columns in statistics.fits
        for sums in columns
    )


def _is_of(histogram: Histogram, numbers: int) -> bool:
    return histogram.is_sound() and histogram.rows.sum() == numbers
