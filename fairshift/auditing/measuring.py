"""Tallies a model's outputs on one file, for audit, adapt and repair."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fairshift import limits
from fairshift.auditing.outputs import Outputs
from fairshift.auditing.settings import FileSettings
from fairshift.encoding.warnings import of_cohort
from fairshift.metrics.compute import Ranking
from fairshift.metrics.histograms import by_rank
from fairshift.metrics.tally import Tally
from fairshift.results.context import Data
from fairshift.results.evidence import Evidence, Tallies
from fairshift.sites.cohort import Cohort
from fairshift.tables.columns import Column, row_hashes

ONLY_SITE = "all"


def collect(
    cohort: Cohort,
    outputs: Outputs,
    settings: FileSettings,
    columns: Sequence[Column],
    unlimited: np.ndarray | None = None,
) -> Evidence:
    """The `columns` make the fingerprint. `unlimited` are the decisions without a rule's limit."""
    pseudo_labels = outputs.decisions if unlimited is None else unlimited
    test = _tallies(cohort, outputs, cohort.labels if cohort.labelled else pseudo_labels)
    evidence = Evidence(
        kind="audit",
        data=_data(outputs, columns),
        sensitive=settings.sensitive,
        groups=list(cohort.group.spellings[cohort.group.keys.argsort()]),
        budget=settings.limit(adverse=False),
        adverse=_is_adverse(outputs, settings.favourable),
        min_group=settings.min_group,
        test=test,
        labelled=cohort.labelled,
        outputs="decisions",
        attributes=_attributes(cohort),
        warnings=of_cohort(cohort, settings.sensitive),
    )
    if outputs.scores is None:
        return evidence
    distinct, ranks = np.unique(outputs.scores, return_inverse=True)
    return replace(
        evidence,
        test=_with_rankings(test, cohort, ranks) if cohort.labelled else test,
        outputs="probabilities" if outputs.probabilities else "scores",
        score_masses=(distinct, np.bincount(ranks, cohort.weights)),
    )


def _tallies(cohort: Cohort, outputs: Outputs, labels: np.ndarray) -> Tallies:
    site, groups, weights = cohort.site, len(cohort.group.keys), cohort.weights
    names = list(site.spellings) if site else [ONLY_SITE]
    limits.enforce_sites(len(names), groups, listed=True)
    if outputs.scores is None:
        scores = outputs.decisions.astype(float)
    else:
        scores = outputs.scores if outputs.probabilities else by_rank(outputs.scores)
    owners = site.codes.astype(np.int64) if site else 0
    tally = Tally.of(
        scores,
        outputs.decisions,
        2 * (owners * groups + cohort.group_ranks) + labels,
        (len(names), groups),
        histogram=outputs.scores is not None,
        weights=None if weights is None else weights / weights.mean(),
    )
    in_order = sorted(zip(names, range(len(names)), strict=True))
    return Tallies.of({name: tally[at] for name, at in in_order})


def _with_rankings(test: Tallies, cohort: Cohort, ranks: np.ndarray) -> Tallies:
    site, labels, weights = cohort.site, cohort.labels, cohort.weights
    ranking = Ranking.of(ranks, labels, weights)
    if not site:
        return replace(test, ranking=ranking, site_rankings={ONLY_SITE: ranking})
    by_site = np.split(site.codes.argsort(kind="stable"), np.bincount(site.codes).cumsum()[:-1])
    each = {}
    for name, rows in zip(site.spellings, by_site, strict=True):
        own = np.unique(ranks[rows], return_inverse=True)[1]
        each[name] = Ranking.of(own, labels[rows], None if weights is None else weights[rows])
    return replace(test, ranking=ranking, site_rankings=each)


def _attributes(cohort: Cohort) -> dict[str, dict[str, list[int]]]:
    if len(cohort.attributes) < 2:
        return {}
    a_row_of_each = np.unique(cohort.group_ranks, return_index=True)[1]
    return {
        column.name: {
            column.spellings[code]: np.flatnonzero(column.codes[a_row_of_each] == code).tolist()
            for code in column.keys.argsort().tolist()
        }
        for column in cohort.attributes
    }


def _is_adverse(outputs: Outputs, favourable: str | None) -> bool:
    """As in a column of decisions, 0 stands for the negative, unless it is the positive."""
    values = outputs.values._replace(negative=["0"]) if favourable == "0" else outputs.values
    return values.is_adverse(favourable)


def _data(outputs: Outputs, columns: Sequence[Column]) -> Data:
    data = Data(
        positive=outputs.values.positive,
        negative=" or ".join(outputs.values.negative) or "any other value",
        columns=outputs.readings,
        fingerprint=f"{int(row_hashes(columns).sum()):016x}",
    )
    if spelled := outputs.spelled:
        data.decisions = {"positive": spelled.positive, "negative": spelled.negative}
    return data
