"""What the user is told about the data before training. Nothing here shapes the model."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from fairshift.encoding.group_warnings import doubtful_groups
from fairshift.encoding.inputs import CategoryInput, Encoding
from fairshift.encoding.statistics import (
    ColumnStatistics,
    SiteStatistics,
    moments,
    summed_histogram,
)
from fairshift.notices import Code, Message, Notice
from fairshift.settings import Settings
from fairshift.sites.cohort import Cohort, rows_left_out
from fairshift.tables.columns import Kind, key

_SUSPICIONS: dict[str, Code] = {
    "identifier": "suspect_identifier",
    "unit": "suspect_unit",
    "label": "suspect_label",
    "attribute": "suspect_attribute",
}
_OTHER_SCALE = 20
_ENOUGH_ROWS = 30
_LARGE_SHARE = 0.2

BySite = dict[str, ColumnStatistics]


def readings(encoding: Encoding, left_out: dict[str, str]) -> dict[str, str]:
    """How each column was understood."""
    found = {name: f"left out: {why}" for name, why in left_out.items()}
    for number in encoding.numeric:
        blanks = f", {number.blank_share:.1%} blank" if number.blank_share else ""
        moments = f"mean {number.mean:.5g}, standard deviation {number.spread:.5g}"
        found[number.name] = f"number, {moments}{blanks}"
        found[number.name] += f", {len(number.knots)} knots" if number.knots else ""
    for category in encoding.categorical:
        count, pooled = len(category.categories), category.shares[-1]
        rare = f", and rare ones pooled ({pooled:.1%} of rows)" if pooled else ""
        found[category.name] = f"{count:,} {'category' if count == 1 else 'categories'}{rare}"
    return {name: found[name] for name in sorted(found, key=key)}


def what_was_left_out(
    per_site: list[SiteStatistics], columns: dict[str, str], one_source: bool
) -> list[Notice]:
    blanks: Counter[str] = Counter()
    for statistics in per_site[:1] if one_source else per_site:
        blanks.update(statistics.left_out)
    if shared := sum(statistics.shared_with_held_out for statistics in per_site):
        blanks["their subjects are in a held-out site too"] = shared
    warnings = _of_rows(blanks)
    warnings += [
        Notice.of("column_left_out", column=name, why=why) for name, why in columns.items()
    ]
    if any(statistics.subjects_repeat for statistics in per_site):
        warnings.append(Notice.of("repeated_subjects"))
    return warnings


def of_cohort(cohort: Cohort, sensitive: Sequence[str]) -> list[Notice]:
    """For one file, whose rows are all at hand."""
    rows = dict(zip(cohort.group.spellings, np.bincount(cohort.group.codes).tolist(), strict=True))
    warnings = _of_rows(cohort.left_out) + doubtful_groups(rows, sensitive)
    if len(rows) < 2:
        warnings.append(Notice.of("one_group", column=cohort.group.name))
    return warnings


def lost_rows(warnings: Iterable[Message]) -> str:
    """What a refusal says of the rows that were left out, after a space; or nothing."""
    notices = [one for one in warnings if isinstance(one, Notice) and one.code == "rows_left_out"]
    lost = {str(one.arguments["reason"]): cast(int, one.arguments["count"]) for one in notices}
    return f" {rows_left_out(lost)}" if lost else ""


def _of_rows(left_out: Mapping[str, int]) -> list[Notice]:
    return [Notice.of("rows_left_out", count=count, reason=why) for why, count in left_out.items()]


def doubtful_columns(
    per_site: dict[str, SiteStatistics], encoding: Encoding, settings: Settings, *, apart: bool
) -> list[Notice]:
    """Inputs that may have been misread. Sites `apart` each have statistics."""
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


def _suspects(per_site: list[SiteStatistics], encoding: Encoding, codes: set[str]) -> list[Notice]:
    """What the sites that hold most of the rows have noticed. `codes` are declared categories."""
    rows: Counter[tuple[str, str, str]] = Counter()
    for statistics in per_site:
        rows.update(
            {(one.column, one.sign, one.of): statistics.rows for one in statistics.suspects}
        )
    used = set(map(key, encoding.names))
    most = sum(statistics.rows for statistics in per_site) / 2
    return [
        Notice.of(_SUSPICIONS[sign], column=column, of=of)
        for (column, sign, of), count in rows.items()
        if count >= most and (key(column) not in codes if sign == "unit" else key(column) in used)
    ]


def other_group_names(
    sites: list[str], groups: list[str], rows: np.ndarray, settings: Settings
) -> list[Notice]:
    """Groups that may be misspelt, in one file or between two. `rows` is (site, group)."""
    totals = dict(zip(groups, rows.sum(0).tolist(), strict=True))
    warnings = doubtful_groups(totals, settings.sensitive)
    return warnings or (_lacking_groups(sites, groups, rows) if _kept_apart(settings) else [])


def _lacking_groups(sites: list[str], groups: list[str], rows: np.ndarray) -> list[Notice]:
    """Two sites that each have a large group which the other lacks."""
    large, largest = rows > _LARGE_SHARE * rows.sum(1, keepdims=True), rows.sum(1).argmax()
    for at, site in enumerate(sites):
        here, there = large[at] & (rows[largest] == 0), large[largest] & (rows[at] == 0)
        if here.any() and there.any():
            pair = [groups[here.argmax()], groups[there.argmax()]]
            return [Notice.of("other_groups", groups=pair, sites=[site, sites[largest]])]
    return []


def _kept_apart(settings: Settings) -> bool:
    """Sites with files of their own, which may each spell a value their own way."""
    return not (settings.clients or settings.site or settings.rotate)


def _lost_numbers(category: CategoryInput, sites: BySite) -> Notice | None:
    kinds = np.sum([sums.kinds for sums in sites.values()], axis=0)
    share = kinds[Kind.NUMBER] / kinds.sum()
    if min(share, category.shares[-1]) < _LARGE_SHARE:
        return None
    return Notice.of("lost_numbers", column=category.name, share=share)


def _far_values(name: str, sites: BySite) -> Notice | None:
    histogram = summed_histogram(list(sites.values()))
    if not histogram:
        return None
    far = histogram.take(histogram.far())
    # Where most rows have it, as with the zeros of a sparse column, it is the usual value.
    if not 0 < far.rows.sum() < histogram.rows.sum() / 2:
        return None
    bins = [[round(rows), mean, not deviations] for rows, mean, deviations in far.buckets.tolist()]
    return Notice.of("far_values", column=name, bins=bins)


def _other_scale(name: str, sites: BySite) -> Notice | None:
    """Another unit at one site, or a 0 that stands for a blank, shows only between sites."""
    sizes = [(*moments([one]), site) for site, one in sites.items() if one.numbers >= _ENOUGH_ROWS]
    if len(sizes) < 2:
        return None
    sizes.sort(key=lambda one: math.hypot(*one[:2]))
    (low, low_spread, low_site), (high, high_spread, high_site) = sizes[0], sizes[-1]
    # A column that is mostly zeros, with a few large values, differs this much by chance.
    if abs(high) <= max(_OTHER_SCALE * math.hypot(low, low_spread), high_spread):
        return None
    return Notice.of("other_scale", column=name, means=[low, high], sites=[low_site, high_site])


def _wholly_blank(name: str, sites: BySite, settings: Settings) -> Notice | None:
    blank = [
        site
        for site, one in sites.items()
        if sum(one.kinds) == one.kinds[Kind.BLANK] >= _ENOUGH_ROWS
    ]
    listed = settings.schema and key(name) in map(key, settings.schema.categories)
    code: Code = "wholly_unlisted" if listed else "wholly_blank"
    return Notice.of(code, column=name, sites=blank) if blank else None


def _other_words(name: str, sites: BySite) -> Notice | None:
    used = {site: own for site, one in sites.items() if (own := one.categories.keys() - {""})}
    first = max(used, key=lambda site: sum(sites[site].kinds), default="")
    for site, own in used.items():
        if own.isdisjoint(used[first]):
            values = [sorted(used[first]), sorted(own)]
            return Notice.of("other_words", column=name, sites=[first, site], values=values)
    return None
