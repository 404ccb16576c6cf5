"""Before training: the sites agree on an encoding and count their cells."""

import numpy as np
from pydantic import AliasChoices, Field

from fairshift import limits
from fairshift.encoding.shared import UNNAMED_GROUP, Reading, SharedEncoding, agree
from fairshift.encoding.warnings import lost_rows, other_group_names
from fairshift.encoding.weights import TICKS
from fairshift.errors import InputError, RunError, listing
from fairshift.packing import Record
from fairshift.plan import Plan
from fairshift.protocol.answers import Engine
from fairshift.protocol.screening import are_counts, are_sound_statistics, describe_absences
from fairshift.sites.labels import is_adverse
from fairshift.sites.splits import Part
from fairshift.tables.columns import split_cuts


class Setup(Record):
    shared_encoding: SharedEncoding = Field(
        validation_alias=AliasChoices("shared_encoding", "agreement")  # As formats 1 and 2 name it.
    )
    reading: Reading
    sites: list[str]
    held_out: list[str]
    fingerprints: list[int]
    counts: np.ndarray
    """Rows by (site, fit, part, group, label)."""
    ticks: np.ndarray | None = None
    """The same on the line of weights, if rows have any."""
    adverse: bool = False
    """Whether the positive label is the unfavourable one."""
    compiled: bool | None = None
    """Whether the local step is, once the rounds have begun."""
    run: str = ""
    """With epsilon, the run's name in the sites' ledgers."""
    members: int = 0
    """With epsilon and masks, how many sites add their noise to a total."""

    @property
    def fits(self) -> int:
        return len(self.shared_encoding.encodings)

    @property
    def training_sites(self) -> list[str]:
        held_out = set(self.held_out)
        return [site for site in self.sites if site not in held_out]

    @property
    def lists_sites(self) -> bool:
        """Whether the sites are few enough for figures of their own."""
        return limits.can_list(len(self.sites), len(self.shared_encoding.all_groups))

    @property
    def masses(self) -> np.ndarray:
        """As `counts`, with each row at its weight."""
        return self.counts if self.ticks is None else self.ticks / TICKS

    def training_rows(self, fold: int) -> dict[str, int | float]:
        rows = self.masses[:, fold, Part.TRAIN].sum(axis=(1, 2)).tolist()
        return dict(zip(self.sites, rows, strict=True))


def set_up(engine: Engine, plan: Plan, fits: int) -> Setup:
    per_site = dict(sorted(engine.column_statistics(fits).items()))
    told = {site: own for site, own in per_site.items() if own.fits or not engine.one_source}
    if unsound := [
        site for site, statistics in told.items() if not are_sound_statistics(statistics, fits)
    ]:
        raise RunError(
            f"The survey of {listing(unsound)} makes no sense. Check that every site runs the "
            "server's version of fairshift."
        )
    shared_encoding, reading = agree(per_site, plan.settings, one_source=engine.one_source)
    shared_encoding, counts = _count(engine, shared_encoding, list(per_site))
    setup = Setup(
        shared_encoding=shared_encoding,
        reading=reading,
        sites=list(per_site),
        held_out=[site for site, statistics in per_site.items() if statistics.held_out],
        fingerprints=[statistics.fingerprint for statistics in per_site.values()],
        counts=counts,
        adverse=is_adverse(
            plan.settings.favourable, reading.positive, reading.negatives or [reading.negative]
        ),
    )
    if plan.settings.weight:
        asked = shared_encoding.model_copy(update={"count_ticks": True})
        setup.ticks = _ask_counts(engine, asked, setup.sites)
    by_group = counts[:, 0].sum(axis=(1, 3))
    reading.warnings += other_group_names(
        setup.sites, shared_encoding.all_groups, by_group, plan.settings
    )
    reading.warnings += plan.method.check(
        plan.settings,
        sites=setup.training_sites,
        groups=shared_encoding.groups,
        numbers=shared_encoding.encodings[0].numbers,
    )
    return setup


def check_unchanged(engine: Engine, setup: Setup) -> None:
    """A run may resume only on the rows with which it began."""
    before = dict(zip(setup.sites, setup.fingerprints, strict=True))
    per_site = engine.column_statistics(setup.fits)
    changed = [
        site for site, statistics in per_site.items() if statistics.fingerprint != before.get(site)
    ]
    changed += before.keys() - per_site.keys() - engine.failures.keys()
    if changed:
        raise InputError(
            f"The data of {listing(sorted(changed))} has changed since this run began, so it "
            "cannot resume. Restore the data, or start again with --overwrite."
        )


def _count(
    engine: Engine, named: SharedEncoding, sites: list[str]
) -> tuple[SharedEncoding, np.ndarray]:
    """Rows of groups that no site would name are counted as one more group, if there are any."""
    asked = named.model_copy(update={"unseen_groups": [*named.unseen_groups, UNNAMED_GROUP]})
    counts = _ask_counts(engine, asked, sites)
    unnamed = counts[..., -1, :]
    shared_encoding = asked if unnamed.any() else named
    if unnamed[:, :, : Part.TEST].any():
        shared_encoding = named.model_copy(update={"groups": [*named.groups, UNNAMED_GROUP]})
    return shared_encoding, counts[
        ..., list(map(asked.all_groups.index, shared_encoding.all_groups)), :
    ]


def _ask_counts(engine: Engine, asked: SharedEncoding, sites: list[str]) -> np.ndarray:
    by_site = engine.count(asked)
    shape = len(asked.encodings), len(Part), len(asked.all_groups), 2
    if silent := [site for site in sites if not are_counts(by_site.get(site), shape)]:
        reasons = {site: engine.failures.get(site, "it sent no sound counts") for site in silent}
        raise RunError(
            f"Not every site counted its rows: {describe_absences(reasons)}. Start the run again."
        )
    return np.stack([by_site[site] for site in sites])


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
        raise InputError("No row is left to test on. Use more subjects, or --folds.")
