"""The scoring stage for one file whose scores exist: a column's, or those of a loaded model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairshift import limits
from fairshift.aggregation.aggregator import Connection
from fairshift.aggregation.plain import PlainSum
from fairshift.client.host import Host
from fairshift.client.node import Node
from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.encoding.rows import EncodedRows, in_order
from fairshift.encoding.shared import Reading, SharedEncoding
from fairshift.encoding.warnings import of_cohort
from fairshift.engines.stacked import StackedEngine
from fairshift.methods import Method
from fairshift.metrics.compute import Ranking
from fairshift.metrics.histograms import by_rank
from fairshift.metrics.people import person_sums
from fairshift.models.column import ColumnScorer
from fairshift.models.rule import decide_by_site
from fairshift.models.trained import Trained
from fairshift.pipeline.evaluation import deciding_by, measure, total_of
from fairshift.pipeline.scoring import Scoring
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.queries.tallies import TallyQuery
from fairshift.results.context import Data
from fairshift.results.evidence import Evidence, Tallies
from fairshift.runs.file_settings import FileSettings
from fairshift.runs.setup import Setup
from fairshift.settings import Settings
from fairshift.sites.cohort import Cohort
from fairshift.sites.outputs import Outputs
from fairshift.sites.splits import Part
from fairshift.tables.columns import Column, row_hashes
from fairshift.tables.groups import positions

ONLY_SITE = "all"


@dataclass(frozen=True)
class Given:
    """A file's people, and what a model says of each."""

    cohort: Cohort
    outputs: Outputs
    settings: FileSettings
    columns: Sequence[Column]
    """Those that make the fingerprint."""
    draws: np.ndarray | None = None
    """Each row's number in a lottery."""

    @property
    def groups(self) -> list[str]:
        return list(self.cohort.group.spellings[self.cohort.group.keys.argsort()])

    def scoring(self, groups: list[str], *, by_site: bool) -> Scoring:
        """With the groups in this order, and either the file's sites or one that has all rows."""
        cohort, outputs = self.cohort, self.outputs
        site = cohort.site if by_site else None
        names = sorted(site.spellings) if site else [ONLY_SITE]
        limits.enforce_sites(len(names), len(cohort.group.keys), listed=True)
        labels = (
            cohort.labels if cohort.labelled or outputs.decisions is None else outputs.decisions
        )
        cells, parts = 2 * positions(cohort.group, groups) + labels, np.full(len(labels), Part.TEST)
        owners = np.argsort(np.argsort(site.spellings))[site.codes] if site else 0
        order, counts = in_order(owners, len(names), parts, cells, len(groups))

        scores = outputs.decisions if outputs.scores is None else outputs.scores
        values = np.column_stack([one for one in (scores, outputs.memberships) if one is not None])
        features, weights = TableFeatures.of_numbers(values[order].astype(float)), cohort.weights
        rows = replace(
            EncodedRows.of(features, cells[order], names, counts[None]),
            subjects=cohort.subject.codes[order].astype(np.int64) if cohort.subject else None,
            weights=None if weights is None else weights[order] / weights.mean(),
            decisions=None if outputs.decisions is None else outputs.decisions[order],
            draws=None if self.draws is None else self.draws[order],
        )
        plan = Plan(Settings(subject=self.settings.subject), Method())
        engine = StackedEngine(Node(Host.of_rows(plan, rows, ColumnScorer())))
        setup = Setup(
            shared_encoding=SharedEncoding(groups=groups, unseen_groups=[], encodings=[Encoding()]),
            reading=Reading(positive=[], negative="", columns={}, warnings=[], fingerprint=""),
            sites=names,
            held_out=[],
            fingerprints=[],
            counts=counts[:, None],
        )
        return Scoring(PlainSum(Connection(engine, plan)), setup, [Trained()], scores)

    def evidence(self, rules: FittedRules | None = None) -> Evidence:
        """Of the decisions that the rules make, or else of those that came with the rows."""
        cohort, outputs, settings = self.cohort, self.outputs, self.settings
        scoring, scores = self.scoring(self.groups, by_site=True), outputs.scores
        query = (
            deciding_by(rules) if rules else TallyQuery(rule=None, histograms=scores is not None)
        )
        if scores is not None:
            distinct, first, ranks = np.unique(scores, return_index=True, return_inverse=True)
            query.ranks = None if outputs.probabilities else (distinct, by_rank(scores)[first])
        unlimited = (
            replace(scoring, pseudo_labels=rules.shared.unlimited.threshold) if rules else None
        )
        judged = scoring if cohort.labelled or not unlimited else unlimited
        measured = measure(judged, [query], [rules] if rules else [])
        if cohort.subject and cohort.site:
            measured.test.total.people = self._people_across_sites(rules)
        evidence = Evidence(
            kind="audit",
            data=_data(outputs, self.columns),
            sensitive=settings.sensitive,
            groups=self.groups,
            budget=settings.limit(adverse=False),
            adverse=_is_adverse(outputs, settings.favourable),
            min_group=settings.min_group,
            test=measured.test,
            labelled=cohort.labelled,
            outputs="decisions",
            attributes=_attributes(cohort),
            warnings=of_cohort(cohort, settings.sensitive),
        )
        if scores is not None:
            evidence = replace(
                evidence,
                test=_with_rankings(measured.test, cohort, ranks)
                if cohort.labelled
                else measured.test,
                outputs="probabilities" if outputs.probabilities else "scores",
                score_masses=(distinct, np.bincount(ranks, cohort.weights)),
            )
        if not (rules and unlimited):
            return evidence
        return replace(
            evidence,
            rules=[rules],
            fitted=[measured.test.total],
            fitted_at={site: [measured.test.sites[site]] for site in rules.sites},
            alternatives=measured.alternatives,
            changed=1 - total_of(unlimited, query).accuracy(),
        )

    def _people_across_sites(self, rules: FittedRules | None) -> np.ndarray:
        """Sites count their people apart. Here all rows are at hand, so each person counts once."""
        cohort, outputs, groups = (
            self.cohort,
            self.outputs,
            positions(self.cohort.group, self.groups),
        )
        assert cohort.site and cohort.subject
        scores = outputs.decisions if outputs.scores is None else outputs.scores
        assert scores is not None
        decisions = labels = outputs.decisions
        if rules:
            rows = scores, groups, outputs.memberships, self.draws
            own = [rules.site_rules.get(site, rules.shared.rule) for site in cohort.site.spellings]
            decisions = decide_by_site(own, cohort.site.codes, *rows)
            labels = rules.shared.unlimited.decide(*rows)
        assert decisions is not None and labels is not None
        cells = 2 * groups + (cohort.labels if cohort.labelled else labels)
        weights = None if cohort.weights is None else cohort.weights / cohort.weights.mean()
        if outputs.scores is not None and not outputs.probabilities:
            scores = by_rank(scores)
        subjects = cohort.subject.codes.astype(np.int64)
        return person_sums(subjects, scores, decisions, cells, len(self.groups), weights)


def _with_rankings(test: Tallies, cohort: Cohort, ranks: np.ndarray) -> Tallies:
    site, labels, weights = cohort.site, cohort.labels, cohort.weights
    subjects = cohort.subject.codes.astype(np.int64) if cohort.subject else None
    ranking = Ranking.of(ranks, labels, weights, subjects)
    if not site:
        return replace(test, ranking=ranking, site_rankings={ONLY_SITE: ranking})
    by_site = np.split(site.codes.argsort(kind="stable"), np.bincount(site.codes).cumsum()[:-1])
    each = {}
    for name, rows in zip(site.spellings, by_site, strict=True):
        own = np.unique(ranks[rows], return_inverse=True)[1]
        others = (None if one is None else one[rows] for one in (weights, subjects))
        each[name] = Ranking.of(own, labels[rows], *others)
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
