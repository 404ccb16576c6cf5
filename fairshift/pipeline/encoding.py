"""The encoding stage: the sites agree on how to read their rows, and count their cells."""

import secrets

import numpy as np

from fairshift.aggregation.aggregator import Aggregator
from fairshift.aggregation.estimate import describe_absences
from fairshift.encoding.shared import UNNAMED_GROUP, SharedEncoding, agree
from fairshift.encoding.statistics import are_sound_statistics
from fairshift.encoding.warnings import lost_rows, other_group_names
from fairshift.errors import InputError, RunError, listing
from fairshift.plan import Plan
from fairshift.queries.counts import COUNTS, CellCounts
from fairshift.queries.query import Request
from fairshift.runs.setup import Setup
from fairshift.sites.labels import is_adverse
from fairshift.sites.splits import Part
from fairshift.tables.columns import split_cuts


def set_up(aggregator: Aggregator, plan: Plan, fits: int) -> Setup:
    per_site = dict(sorted(aggregator.column_statistics(fits).items()))
    told = {site: own for site, own in per_site.items() if own.fits or not aggregator.one_source}
    if unsound := [
        site for site, statistics in told.items() if not are_sound_statistics(statistics, fits)
    ]:
        raise RunError(
            f"The column statistics of {listing(unsound)} make no sense. Check that every site "
            "runs the server's version of fairshift."
        )
    shared_encoding, reading = agree(per_site, plan.settings, one_source=aggregator.one_source)
    shared_encoding, counts = _count(aggregator, shared_encoding, list(per_site))
    setup = Setup(
        shared_encoding=shared_encoding,
        reading=reading,
        sites=list(per_site),
        held_out=[site for site, statistics in per_site.items() if statistics.held_out],
        fingerprints=[statistics.fingerprint for statistics in per_site.values()],
        counts=counts,
        run=secrets.token_hex(16),
        adverse=is_adverse(
            plan.settings.favourable, reading.positive, reading.negatives or [reading.negative]
        ),
    )
    if plan.settings.weight:
        setup.ticks = _ask_counts(aggregator, shared_encoding, setup.sites, in_ticks=True)
    by_group = counts[:, 0].sum(axis=(1, 3))
    reading.warnings += other_group_names(
        setup.sites, shared_encoding.all_groups, by_group, plan.settings
    )
    return setup


def check_unchanged(aggregator: Aggregator, setup: Setup) -> None:
    """A run may resume only on the rows with which it began."""
    before = dict(zip(setup.sites, setup.fingerprints, strict=True))
    per_site = aggregator.column_statistics(setup.fits)
    if added := sorted(per_site.keys() - before.keys()):
        raise InputError(
            f"This run began without {listing(added)}, and --resume adds no site. Go on with only "
            "the sites that it began with, or start again with --overwrite."
        )
    changed = [
        site for site, statistics in per_site.items() if statistics.fingerprint != before.get(site)
    ]
    changed += before.keys() - per_site.keys() - aggregator.connection.engine.failures.keys()
    if changed:
        raise InputError(
            f"The data of {listing(sorted(changed))} has changed since this run began, so it "
            "cannot resume. Restore the data, or start again with --overwrite."
        )


def _count(
    aggregator: Aggregator, named: SharedEncoding, sites: list[str]
) -> tuple[SharedEncoding, np.ndarray]:
    """Rows of groups that no site would name are counted as one more group, if there are any."""
    asked = named.model_copy(update={"unseen_groups": [*named.unseen_groups, UNNAMED_GROUP]})
    counts = _ask_counts(aggregator, asked, sites)
    unnamed = counts[..., -1, :]
    shared_encoding = asked if unnamed.any() else named
    if unnamed[:, :, : Part.TEST].any():
        shared_encoding = named.model_copy(update={"groups": [*named.groups, UNNAMED_GROUP]})
    return shared_encoding, counts[
        ..., list(map(asked.all_groups.index, shared_encoding.all_groups)), :
    ]


def _ask_counts(
    aggregator: Aggregator, asked: SharedEncoding, sites: list[str], *, in_ticks: bool = False
) -> np.ndarray:
    aggregator.connection.share(asked)
    query, groups = CellCounts(fits=len(asked.encodings), in_ticks=in_ticks), len(asked.all_groups)
    request = Request(queries=[query], sites=sites, groups=groups, by_site=[query.kind])
    (counted,) = aggregator.sum([request])
    if counted.left_out:
        raise RunError(
            f"Not every site counted its rows: {describe_absences(counted.left_out)}. "
            "Start the run again."
        )
    return counted.value[COUNTS].astype(np.int64)


def check_learnable(setup: Setup, plan: Plan) -> None:
    settings, groups = plan.settings, setup.shared_encoding.all_groups
    # The other group or label may be in rows that were left out.
    lost = lost_rows(setup.reading.warnings)
    if len(groups) < 2:
        cuts = any(split_cuts(spec)[1] for spec in settings.sensitive)
        raise InputError(
            f"'{' & '.join(settings.sensitive)}' has one group only ({listing(groups)}), so there "
            f"is no gap to measure.{lost} Choose another --sensitive column"
            f"{', or other cut points' if cuts else ''}."
        )
    if not setup.counts[:, :, Part.TRAIN].sum(axis=(0, 2)).all():
        raise InputError(
            f"The training rows have one value of '{settings.label}' only, so there is nothing to "
            f"learn.{lost} Check --label and --positive."
        )
    if not setup.counts[:, :, Part.TEST].any():
        remedy = (
            f"Mark some in '{settings.split}'"
            if settings.split
            else "Use more subjects, or --folds"
        )
        raise InputError(f"No row is left to test on. {remedy}.")
