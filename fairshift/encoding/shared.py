"""From the sites' column statistics to the one encoding that all of them use."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np
from pydantic import model_validator

from fairshift import limits
from fairshift.encoding import warnings
from fairshift.encoding.backbone import BackboneInput
from fairshift.encoding.inputs import CategoryInput, Encoding, NumberInput
from fairshift.encoding.numbers import affordable_bins, robust_number
from fairshift.encoding.profiles import InputProfile
from fairshift.encoding.statistics import (
    FEWEST_FOR_A_CODE,
    FEWEST_FOR_A_WORD,
    ColumnStatistics,
    SiteStatistics,
    mixed_column_remedy,
    moments,
    summed_histogram,
)
from fairshift.errors import InputError, listing, pasteable, refuse_all
from fairshift.methods import GIVEN
from fairshift.notices import Message
from fairshift.packing import Record
from fairshift.settings import Settings
from fairshift.sites.loading import MOST_DESCRIBED_SITES, lacks_columns
from fairshift.tables.columns import Kind, key
from fairshift.tables.groups import UNNAMED_GROUP as UNNAMED_GROUP
from fairshift.tables.written_numbers import common_marks

_FREE_TEXT_SHARE = 0.5
_MOST_RARE_CODES = limits.CATEGORIES // 2


class SharedEncoding(Record):
    """All that a site needs to know of the others."""

    groups: list[str]
    """The groups of the training sites."""
    unseen_groups: list[str]
    """Groups that only held-out sites have. They are judged, and never shape the model."""
    encodings: list[Encoding]
    """One for each fit."""
    mean_weight: float = 1.0
    """Weights are divided by it, so that sums of weights are on the scale of rows."""

    @model_validator(mode="before")
    @classmethod
    def _as_in_format_2(cls, values: object) -> object:
        """That format's checkpoints hold a flag that was never set there."""
        if isinstance(values, dict):
            return {name: values[name] for name in values if name != "count_ticks"}
        return values

    @property
    def all_groups(self) -> list[str]:
        return self.groups + self.unseen_groups

    def using(self, encoding: Encoding) -> "SharedEncoding":
        return self.model_copy(update={"encodings": [encoding]})


class Reading(Record):
    """How the data was understood, for the user."""

    positive: list[str]
    negative: str
    columns: dict[str, str]
    warnings: list[Message]
    fingerprint: str
    negatives: list[str] = []
    """The values that `negative` names. The first stands for them all in predictions."""
    decimals: dict[str, str] = {}
    text_label: bool = False
    inputs: list[InputProfile] = []
    """Over the training rows of the last fit."""


def agree(
    per_site: dict[str, SiteStatistics], settings: Settings, *, one_source: bool
) -> tuple[SharedEncoding, Reading]:
    """`one_source` says that the sites were read together, so their notes repeat."""
    sites = len(per_site)
    fingerprint = sum(statistics.fingerprint for statistics in per_site.values())
    per_site = {site: per_site[site] for site in sorted(per_site) if per_site[site].fits}
    training = {
        site: statistics for site, statistics in per_site.items() if not statistics.held_out
    }
    if not training:
        raise InputError("Every site is held out, so none is left to train on.")
    groups = _distinct(name for statistics in training.values() for name in statistics.groups)
    others = _distinct(name for statistics in per_site.values() for name in statistics.groups)
    unseen = [name for name in others if key(name) not in map(key, groups)]
    limits.enforce(len(others), limits.GROUPS, "groups", "Merge some of them.")
    limits.enforce_sites(sites, len(others))
    negatives = _distinct(name for statistics in per_site.values() for name in statistics.negative)
    negatives.sort(key=lambda name: key(name) not in map(key, settings.negative[:1]))
    if len(negatives) > 1 and not settings.negative:
        flags = " ".join(pasteable("--negative", name) for name in negatives)
        raise InputError(
            f"The sites name the negative value of '{settings.label}' differently: "
            f"{listing(negatives)}. Give them one spelling, or add {flags} to accept each."
        )
    require_same_columns({site: [c.name for c in own.fits[0]] for site, own in per_site.items()})
    encodings, left_out = _encodings(training, settings)
    if settings.backbone:
        backbones = {site: statistics.backbone for site, statistics in per_site.items()}
        encodings = [Encoding(backbone=own) for own in BackboneInput.agreed(backbones, settings)]
    _require_numbers(per_site, encodings[0], settings)
    if not (settings.image or settings.method == GIVEN or encodings[0].names):
        reasons = "; ".join(f"'{name}' is left out: {why}" for name, why in left_out.items())
        raise InputError(f"No column is left to learn from. {reasons}")
    reading = Reading(
        positive=_distinct(
            name for statistics in per_site.values() for name in statistics.positive
        ),
        negative=" or ".join(negatives) or "0",
        negatives=negatives,
        decimals=common_marks(statistics.decimals for statistics in per_site.values()),
        text_label=all(statistics.text_label for statistics in per_site.values()),
        columns=warnings.readings(encodings[-1], left_out),
        inputs=_profiles(training, encodings[-1]),
        warnings=warnings.what_was_left_out(list(per_site.values()), left_out, one_source)
        + warnings.doubtful_columns(
            training, encodings[-1], settings, apart=sites <= MOST_DESCRIBED_SITES
        ),
        fingerprint=f"{fingerprint % 2**64:016x}",
    )
    shared_encoding = SharedEncoding(groups=groups, unseen_groups=unseen, encodings=encodings)
    if weight := sum(statistics.weight_total for statistics in training.values()):
        shared_encoding.mean_weight = weight / sum(
            statistics.rows for statistics in training.values()
        )
    return shared_encoding, reading


def _distinct(names: Iterable[str]) -> list[str]:
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(key(name), name)
    return [spellings[name] for name in sorted(spellings)]


def require_same_columns(columns: dict[str, list[str]]) -> None:
    names = _distinct(chain.from_iterable(columns.values()))
    held = {site: set(map(key, own)) for site, own in columns.items()}
    absent = {site: [name for name in names if key(name) not in held[site]] for site in held}
    refuse_all(lacks_columns(site, own) for site, own in absent.items() if own)


def _require_numbers(
    per_site: dict[str, SiteStatistics], encoding: Encoding, settings: Settings
) -> None:
    """At held-out sites too, where text would otherwise be met only after training."""
    with_text: dict[str, list[str]] = {}
    for site, statistics in per_site.items():
        mixed = (
            sums for sums in chain.from_iterable(statistics.fits) if any(sums.kinds[Kind.DATE :])
        )
        for name in dict.fromkeys(key(sums.name) for sums in mixed):
            with_text.setdefault(name, []).append(site)
    refuse_all(
        InputError(
            f"Column '{number.name}' holds numbers at some sites and text at {listing(sites)}. "
            "If the files write the same values in two ways, such as 1 and True, make them agree. "
            f"{mixed_column_remedy(number.name, settings)}"
        )
        for number in encoding.numeric
        if (sites := with_text.get(key(number.name)))
    )


def _encodings(
    per_site: dict[str, SiteStatistics], settings: Settings
) -> tuple[list[Encoding], dict[str, str]]:
    """An encoding for each fit, and why each other column is left out.

    Fits share their columns, so that they can be stacked; each has its own statistics.
    """
    fits = len(next(iter(per_site.values())).fits)
    by_column: dict[str, list[list[ColumnStatistics]]] = {}
    for statistics in per_site.values():
        for fold, columns in enumerate(statistics.fits):
            for sums in columns:
                by_column.setdefault(key(sums.name), [[] for _ in range(fits)])[fold].append(sums)

    encodings, left_out = [Encoding() for _ in range(fits)], {}
    numeric = sum(any(sums.numbers for sums in per_fit[-1]) for per_fit in by_column.values())
    for _, per_fit in sorted(by_column.items()):
        kinds = np.sum([sums.kinds for sites in per_fit for sums in sites], axis=0)
        forced = any(sums.categorical for sums in per_fit[-1])
        if not forced and any(sums.numbers for sites in per_fit for sums in sites):
            numbers = [_number(sites, settings.bins, numeric) for sites in per_fit]
            if not (kinds[Kind.BLANK] or any(number.stand_ins for number in numbers)):
                numbers = [number.model_copy(update={"blank_share": None}) for number in numbers]
            if not (reason := _useless_number(numbers[-1], per_fit[-1])):
                for encoding, number in zip(encodings, numbers, strict=True):
                    encoding.numeric.append(number)
        elif not forced and kinds[Kind.DATE] > kinds[Kind.TEXT]:
            reason = "dates (derive a number, such as an age)"
        else:
            categories = [_category(sites, settings, forced) for sites in per_fit]
            if not (reason := _useless_category(categories[-1], forced)):
                for encoding, category in zip(encodings, categories, strict=True):
                    encoding.categorical.append(category)
        if reason:
            left_out[per_fit[0][0].name] = reason
    limits.enforce(
        encodings[-1].slots, limits.CATEGORIES, "categories", "Raise min_category_count."
    )
    return encodings, left_out


def _profiles(per_site: dict[str, SiteStatistics], encoding: Encoding) -> list[InputProfile]:
    by_column: dict[str, list[ColumnStatistics]] = {}
    for sums in chain.from_iterable(statistics.fits[-1] for statistics in per_site.values()):
        by_column.setdefault(key(sums.name), []).append(sums)

    def rows(name: str) -> int:
        return sum(sum(sums.kinds) for sums in by_column[key(name)])

    numbers = [
        InputProfile.of_number(one, rows(one.name), summed_histogram(by_column[key(one.name)]))
        for one in encoding.numeric
    ]
    return numbers + [InputProfile.of_category(one, rows(one.name)) for one in encoding.categorical]


def _number(sites: list[ColumnStatistics], bins: int, columns: int) -> NumberInput:
    name, rows = sites[0].name, sum(sum(sums.kinds) for sums in sites)
    blank_share = sum(sums.kinds[Kind.BLANK] for sums in sites) / rows
    if histogram := summed_histogram(sites):
        bins = affordable_bins(bins, rows, max(columns, 1))
        return robust_number(name, histogram, bins, rows, blank_share)
    mean, spread = moments(sites)
    return NumberInput(name=name, mean=mean, spread=spread or 1.0, blank_share=blank_share)


def _category(sites: list[ColumnStatistics], settings: Settings, forced: bool) -> CategoryInput:
    counts: Counter[str] = Counter()
    for sums in sites:
        counts.update(sums.categories)
    if not settings.min_category_count:
        codes = sum(count >= FEWEST_FOR_A_CODE for count in counts.values())
        least = FEWEST_FOR_A_CODE if forced and codes <= _MOST_RARE_CODES else FEWEST_FOR_A_WORD
        counts = Counter({name: count for name, count in counts.items() if count >= least})
    rows = sum(sum(sums.kinds) for sums in sites)
    names = sorted(counts)
    shares = [counts[name] / rows for name in names] + [1 - counts.total() / rows]
    return CategoryInput(name=sites[0].name, categories=names, shares=shares)


def _useless_number(number: NumberInput, sites: list[ColumnStatistics]) -> str | None:
    if all(sums.serial_numbers for sums in sites):
        return "an identifier"
    return None if moments(sites)[1] or number.blank_share else "constant"


def _useless_category(category: CategoryInput, forced: bool) -> str | None:
    if not category.categories or (category.shares[-1] > _FREE_TEXT_SHARE and not forced):
        return (
            "mostly rare values, like an identifier or free text "
            "(see --categorical and min_category_count)"
        )
    return "constant" if max(category.shares) == 1 else None
