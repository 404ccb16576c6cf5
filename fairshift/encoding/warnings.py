"""What the user is told about the data before training. Nothing here shapes the model."""

import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from fairshift.encoding.group_warnings import doubtful_groups
from fairshift.encoding.inputs import CategoryInput, Encoding
from fairshift.encoding.statistics import (
    ColumnStatistics,
    SiteStatistics,
    moments,
    summed_histogram,
)
from fairshift.errors import listing, marking, pasteable
from fairshift.settings import Settings
from fairshift.sites.cohort import Cohort, blank_warnings
from fairshift.tables.columns import Kind, key

REPEATED_SUBJECTS = (
    "Subjects repeat. The intervals assume independent rows, so they are too narrow."
)
_ONE_SPELLING = "If they mean the same, give the files one spelling and one text encoding."
_SUSPICIONS = {
    "identifier": "'{column}' differs from row to row, like an identifier. If it is one, add "
    "{drop} to leave it out.",
    "unit": "'{column}' seems to hold numbers with a unit or an unknown currency. Remove that "
    "from the cells to have them read as numbers.",
    "label": "'{column}' all but gives away the label '{of}'. If it is not known before the "
    "outcome, add {drop} to leave it out.",
    "attribute": "'{column}' all but gives away '{of}', which is withheld from the model. Add "
    "{drop} to withhold that too.",
}
_OTHER_SCALE = 20
_ENOUGH_ROWS = 30
_LARGE_SHARE = 0.2
_MOST_MARKED = 3

BySite = dict[str, ColumnStatistics]


def readings(encoding: Encoding, left_out: dict[str, str]) -> dict[str, str]:
    """How each column was understood."""
    found = {name: f"left out: {why}" for name, why in left_out.items()}
    for number in encoding.numeric:
        blanks = f", {number.blank_share:.1%} blank" if number.blank_share else ""
        found[number.name] = f"number, mean {number.mean:.5g}, spread {number.spread:.5g}{blanks}"
        found[number.name] += f", {len(number.knots)} knots" if number.knots else ""
    for category in encoding.categorical:
        count, pooled = len(category.categories), category.shares[-1]
        rare = f", and rare ones pooled ({pooled:.1%} of rows)" if pooled else ""
        found[category.name] = f"{count:,} {'category' if count == 1 else 'categories'}{rare}"
    return {name: found[name] for name in sorted(found, key=key)}


def what_was_left_out(
    per_site: list[SiteStatistics], columns: dict[str, str], one_source: bool
) -> list[str]:
    blanks: Counter[str] = Counter()
    for statistics in per_site[:1] if one_source else per_site:
        blanks.update(statistics.left_out)
    warnings = blank_warnings(blanks)
    warnings += [f"Column '{name}' was left out: {why}." for name, why in columns.items()]
    if shared := sum(statistics.shared_with_held_out for statistics in per_site):
        warnings.append(
            f"{shared:,} rows were left out: their subjects are in a held-out site too."
        )
    if any(statistics.subjects_repeat for statistics in per_site):
        warnings.append(REPEATED_SUBJECTS)
    return warnings


def of_cohort(cohort: Cohort, sensitive: Sequence[str]) -> list[str]:
    """For one file, whose rows are all at hand."""
    rows = dict(zip(cohort.group.spellings, np.bincount(cohort.group.codes).tolist(), strict=True))
    warnings = blank_warnings(cohort.left_out) + doubtful_groups(rows, sensitive)
    if len(rows) < 2:
        warnings.append(f"'{cohort.group.name}' has one group only, so every gap is undefined.")
    if cohort.subjects_repeat:
        warnings.append(REPEATED_SUBJECTS)
    return warnings


def is_about_rows(warning: str) -> bool:
    """Whether it is one of those that count the rows that were left out."""
    return bool(re.match(r"[\d,]+ rows? \w+ left out", warning))


def doubtful_columns(
    per_site: dict[str, SiteStatistics], encoding: Encoding, settings: Settings, *, apart: bool
) -> list[str]:
    """Inputs that were perhaps not read as they were meant. Sites `apart` have a survey each."""
    columns: dict[str, BySite] = {}
    for site, statistics in per_site.items():
        for sums in statistics.fits[-1]:
            columns.setdefault(key(sums.name), {})[site] = sums
    codes = {name for name, sites in columns.items() if any(s.categorical for s in sites.values())}
    words = [one for one in encoding.categorical if key(one.name) not in codes]
    warnings = [_lost_numbers(one, columns[key(one.name)]) for one in words]
    warnings += [_far_values(one.name, columns[key(one.name)]) for one in encoding.numeric]
    if apart and not settings.clients:
        inputs = [one.name for one in encoding.numeric] + [one.name for one in encoding.categorical]
        warnings += [_other_scale(one.name, columns[key(one.name)]) for one in encoding.numeric]
        warnings += [_wholly_blank(name, columns[key(name)], settings) for name in inputs]
    if _kept_apart(settings):
        warnings += [_other_words(one.name, columns[key(one.name)]) for one in words]
    return list(filter(None, warnings)) + _suspects(list(per_site.values()), encoding, codes)


def _suspects(per_site: list[SiteStatistics], encoding: Encoding, codes: set[str]) -> list[str]:
    """What the sites that hold most of the rows have noticed. `codes` are declared categories."""
    rows: Counter[tuple[str, str, str]] = Counter()
    for statistics in per_site:
        rows.update(
            {(one.column, one.sign, one.of): statistics.rows for one in statistics.suspects}
        )
    used, most = (
        set(map(key, encoding.names)),
        sum(statistics.rows for statistics in per_site) / 2,
    )
    return [
        _SUSPICIONS[sign].format(column=column, of=of, drop=pasteable("--drop", column))
        for (column, sign, of), count in rows.items()
        if count >= most and (key(column) not in codes if sign == "unit" else key(column) in used)
    ]


def other_group_names(
    sites: list[str], groups: list[str], rows: np.ndarray, settings: Settings
) -> list[str]:
    """Groups that may be misspelt, in one file or between two. `rows` is (site, group)."""
    totals = dict(zip(groups, rows.sum(0).tolist(), strict=True))
    warnings = doubtful_groups(totals, settings.sensitive)
    return warnings or (_lacking_groups(sites, groups, rows) if _kept_apart(settings) else [])


def _lacking_groups(sites: list[str], groups: list[str], rows: np.ndarray) -> list[str]:
    """Two sites that each have a large group which the other lacks."""
    large, largest = rows > _LARGE_SHARE * rows.sum(1, keepdims=True), rows.sum(1).argmax()
    for at, site in enumerate(sites):
        here, there = large[at] & (rows[largest] == 0), large[largest] & (rows[at] == 0)
        if here.any() and there.any():
            return [
                f"The group '{groups[here.argmax()]}' is at {site} and not at {sites[largest]}, "
                f"and '{groups[there.argmax()]}' is the other way round. {_ONE_SPELLING}"
            ]
    return []


def _kept_apart(settings: Settings) -> bool:
    """Sites with files of their own, which may each spell a value their own way."""
    return not (settings.clients or settings.site or settings.rotate)


def _lost_numbers(category: CategoryInput, sites: BySite) -> str | None:
    kinds = np.sum([sums.kinds for sums in sites.values()], axis=0)
    share = kinds[Kind.NUMBER] / kinds.sum()
    if min(share, category.shares[-1]) < _LARGE_SHARE:
        return None
    return (
        f"'{category.name}' holds more words than numbers, so its numbers ({share:.0%} of rows) "
        f"count as rare categories. To keep them, add {marking(category.name)} for each word."
    )


def _far_values(name: str, sites: BySite) -> str | None:
    histogram = summed_histogram(list(sites.values()))
    if not histogram:
        return None
    far = histogram.take(histogram.far())
    # Where most rows have it, as with the zeros of a sparse column, it is the usual value.
    if not 0 < far.rows.sum() < histogram.rows.sum() / 2:
        return None
    values = [
        f"{'about ' * bool(deviations)}{mean:.10g} in {rows:,.0f} training row{'s' * int(rows > 1)}"
        for rows, mean, deviations in far.bars
    ]
    exact = [f"{mean:.14g}" for _, mean, deviations in far.bars if not deviations]
    flags = marking(name, *exact) if len(exact) == len(values) <= _MOST_MARKED else marking(name)
    return (
        f"'{name}' has {listing(values)}, far from its other values. That was kept out of its "
        f"scale. If it stands for a blank, add {flags} to say so."
    )


def _other_scale(name: str, sites: BySite) -> str | None:
    """Another unit at one site, or a 0 that stands for a blank, shows only between sites."""
    sizes = [(*moments([one]), site) for site, one in sites.items() if one.numbers >= _ENOUGH_ROWS]
    if len(sizes) < 2:
        return None
    sizes.sort(key=lambda one: math.hypot(*one[:2]))
    (low, low_spread, low_site), (high, high_spread, high_site) = sizes[0], sizes[-1]
    # A column that is mostly zeros, with a few large values, differs this much by chance.
    if abs(high) <= max(_OTHER_SCALE * math.hypot(low, low_spread), high_spread):
        return None
    return (
        f"'{name}' averages {low:.4g} at {low_site} and {high:.4g} at {high_site}. "
        f"Check its unit, and add {marking(name)} for any stand-in for a blank."
    )


def _wholly_blank(name: str, sites: BySite, settings: Settings) -> str | None:
    blank = [
        site
        for site, one in sites.items()
        if sum(one.kinds) == one.kinds[Kind.BLANK] >= _ENOUGH_ROWS
    ]
    listed = settings.schema and key(name) in map(key, settings.schema.categories)
    lack = "has no value that the schema lists in any" if listed else "is blank in every"
    return f"'{name}' {lack} training row at {listing(blank)}." if blank else None


def _other_words(name: str, sites: BySite) -> str | None:
    used = {site: own for site, one in sites.items() if (own := one.categories.keys() - {""})}
    first = max(used, key=lambda site: sum(sites[site].kinds), default="")
    for site, own in used.items():
        if own.isdisjoint(used[first]):
            return (
                f"'{name}' has no value in common at {first} ({listing(sorted(used[first]))}) and "
                f"{site} ({listing(sorted(own))}). {_ONE_SPELLING}"
            )
    return None
