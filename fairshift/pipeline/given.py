"""The scoring stage where scores exist: a column's, or those of a loaded model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fairshift.client.host import Host
from fairshift.encoding.inputs import Encoding
from fairshift.encoding.shared import Reading, SharedEncoding
from fairshift.encoding.warnings import of_cohort
from fairshift.methods import GivenScores
from fairshift.metrics.compute import Ranking
from fairshift.metrics.histograms import by_rank, spread_out
from fairshift.metrics.people import person_sums
from fairshift.models.rule import Rule, decide_by_site
from fairshift.models.trained import Trained
from fairshift.notices import Message
from fairshift.pipeline.evaluation import deciding_by, measure, total_of
from fairshift.pipeline.scoring import Scoring
from fairshift.plan import Plan
from fairshift.postprocessing.fitted import FittedRules
from fairshift.queries.tallies import TallyQuery
from fairshift.results.context import ANY_OTHER_VALUE, Data, Origin
from fairshift.results.evidence import Evidence
from fairshift.runs.file_settings import FileSettings
from fairshift.settings import Settings
from fairshift.sites.cohort import Cohort
from fairshift.sites.labels import is_adverse
from fairshift.sites.loading import split_by
from fairshift.sites.outputs import Outputs, Values, are_probabilities
from fairshift.sites.scored import ScoredSource
from fairshift.tables.columns import Column, row_hashes
from fairshift.tables.groups import positions

ONLY_SITE = "all"


@dataclass(frozen=True)
class Spread:
    """The scores of all the sites, in ascending bins. Rows in one place have a bin a value."""

    starts: np.ndarray
    values: np.ndarray
    """The mean of each bin."""
    masses: np.ndarray
    ranking: Ranking | None = None
    site_rankings: Mapping[str, Ranking] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class GivenScoring:
    """What is known of given scores, in one file or at many sites, before anything is decided."""

    scoring: Scoring
    settings: FileSettings
    values: Values
    readings: dict[str, str]
    """How each of the model's columns was understood, with that of the scores first."""
    typical: np.ndarray | None
    """Scores on their own scale, which include the ends. None if there are only decisions."""
    spread: Spread | None
    """None also where noise hides it."""
    attributes: Mapping[str, Mapping[str, list[int]]]
    file: "Given | None" = None
    """The rows themselves, if they lie in one."""

    @property
    def adverse(self) -> bool:
        """As in a column of decisions, 0 stands for the negative, unless it is the positive."""
        favourable = self.settings.favourable
        negative = ["0"] if favourable == "0" else self.values.negative
        return is_adverse(favourable, self.values.positive, negative)

    def evidence(self, rules: FittedRules | None = None, rule: Rule | None = None) -> Evidence:
        """Of the decisions of fitted rules, or of one `rule`, or else of those that were given."""
        scoring, settings, spread, file = self.scoring, self.settings, self.spread, self.file
        has_scores, labelled = self.typical is not None, bool(settings.label)
        query = deciding_by(rules) if rules else TallyQuery(rule=rule, histograms=has_scores)
        probabilities = self.typical is not None and are_probabilities(self.typical)
        if spread and not probabilities:
            query.ranks = spread.starts, spread_out(spread.masses)
        plain = rules.shared.unlimited if rules else rule
        unlimited = replace(scoring, pseudo_labels=plain) if plain else scoring
        measured = measure(
            scoring if labelled else unlimited,
            [query],
            [rules] if rules else [],
            decided_before=bool(file and file.earlier is not None),
        )
        test = measured.test
        if spread and labelled:
            test = replace(test, ranking=spread.ranking, site_rankings=spread.site_rankings)
        if file and settings.subject and settings.site:
            test.total.people = file.people_across_sites(query, plain)
        evidence = Evidence(
            **vars(replace(measured, test=test, validation=None)),
            kind=settings.command,
            data=self._data(),
            sensitive=settings.sensitive,
            groups=scoring.setup.shared_encoding.all_groups,
            budget=settings.limit(adverse=False),
            adverse=self.adverse,
            min_group=settings.min_group,
            labelled=labelled,
            outputs="probabilities" if probabilities else "scores" if has_scores else "decisions",
            score_masses=(spread.values, spread.masses) if spread else None,
            attributes=self.attributes,
            warnings=scoring.setup.reading.warnings,
        )
        if not rules:
            return evidence
        return replace(
            evidence,
            method="repair",
            origin=Origin(),
            rules=[rules],
            fitted=[test.total],
            fitted_at={site: [test.sites[site]] for site in rules.sites if site in test.sites},
            changed=None if scoring.private else 1 - total_of(unlimited, query).accuracy(),
        )

    def _data(self) -> Data:
        data = Data(
            positive=self.values.positive,
            negative=" or ".join(self.values.negative) or ANY_OTHER_VALUE,
            negatives=self.values.negative,
            columns=self.readings,
            fingerprint=self.scoring.setup.reading.fingerprint,
        )
        if self.file and (spelled := self.file.outputs.spelled):
            data.decisions = {"positive": spelled.positive, "negative": spelled.negative}
        return data


@dataclass(frozen=True)
class Given:
    """A file's people, and what a model says of each. They are one node."""

    cohort: Cohort
    outputs: Outputs
    settings: FileSettings
    columns: Sequence[Column]
    """Those that make the fingerprint."""
    draws: np.ndarray | None = None
    """Each row's number in a lottery."""
    earlier: np.ndarray | None = None
    """The decisions of the run that is adapted."""

    @property
    def groups(self) -> list[str]:
        return list(self.cohort.group.spellings[self.cohort.group.keys.argsort()])

    def scoring(self, groups: list[str], *, by_site: bool) -> Scoring:
        """With the groups in this order, and either the file's sites or one that has all rows."""
        cohort, outputs = self.cohort, self.outputs
        plan = Plan(Settings(subject=self.settings.subject), GivenScores())
        if not cohort.labelled and outputs.decisions is not None:
            cohort = replace(cohort, labels=outputs.decisions)
        site = cohort.site if by_site else None
        site = site or Column.of_names("site", np.zeros(len(cohort.rows), int), [ONLY_SITE])
        source = ScoredSource.of(plan.settings, cohort, outputs, self.columns)
        decisions = outputs.decisions if self.earlier is None else self.earlier
        source = replace(source, draws=self.draws, decisions=decisions)
        shared = SharedEncoding(groups=groups, unseen_groups=[], encodings=[Encoding()])
        shared.mean_weight = 1 if cohort.weights is None else cohort.weights.mean()
        host = Host(plan, source.sites(site), shared.model_dump_json())
        scoring = Scoring.at_hand(host, host.names, self._reading, [Trained()])
        return replace(scoring, given_scores=source.scores[:, 0])

    def described(self) -> GivenScoring:
        cohort, outputs = self.cohort, self.outputs
        return GivenScoring(
            scoring=self.scoring(self.groups, by_site=True),
            settings=self.settings,
            values=outputs.values,
            readings=dict(outputs.readings),
            typical=outputs.scores,
            spread=None if outputs.scores is None else _spread(outputs.scores, cohort),
            attributes=_attributes(cohort),
            file=self,
        )

    def people_across_sites(self, deciding: TallyQuery, unlimited: Rule | None) -> np.ndarray:
        """Sites count their people apart. Here all rows are at hand, so each person counts once."""
        cohort, outputs = self.cohort, self.outputs
        groups = positions(cohort.group, self.groups)
        assert cohort.site and cohort.subject
        scores = outputs.decisions if outputs.scores is None else outputs.scores
        assert scores is not None
        decisions = labels = outputs.decisions
        if deciding.rule and unlimited:
            rows = scores, groups, outputs.memberships, self.draws
            own = [deciding.site_rules.get(site, deciding.rule) for site in cohort.site.spellings]
            decisions = decide_by_site(own, cohort.site.codes, *rows)
            labels = unlimited.decide(*rows)
        assert decisions is not None and labels is not None
        cells = 2 * groups + (cohort.labels if cohort.labelled else labels)
        weights = None if cohort.weights is None else cohort.weights / cohort.weights.mean()
        if outputs.scores is not None and not are_probabilities(scores):
            scores = by_rank(scores)
        subjects = cohort.subject.codes.astype(np.int64)
        return person_sums(subjects, scores, decisions, cells, len(self.groups), weights)

    @cached_property
    def _reading(self) -> Reading:
        warnings: list[Message] = [*of_cohort(self.cohort, self.settings.sensitive)]
        fingerprint = f"{int(row_hashes(self.columns).sum()):016x}"
        return Reading(
            positive=[], negative="", columns={}, warnings=warnings, fingerprint=fingerprint
        )


def _spread(scores: np.ndarray, cohort: Cohort) -> Spread:
    site, labels, weights = cohort.site, cohort.labels, cohort.weights
    distinct, ranks = np.unique(scores, return_inverse=True)
    spread = Spread(distinct, distinct, np.bincount(ranks, weights))
    if not cohort.labelled:
        return spread
    subjects = cohort.subject.codes.astype(np.int64) if cohort.subject else None
    ranking = Ranking.of(ranks, labels, weights, subjects)
    each = {} if site else {ONLY_SITE: ranking}
    for name, rows in split_by(site).items() if site else ():
        own = np.unique(ranks[rows], return_inverse=True)[1]
        others = (None if one is None else one[rows] for one in (weights, subjects))
        each[name] = Ranking.of(own, labels[rows], *others)
    return replace(spread, ranking=ranking, site_rankings=each)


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
