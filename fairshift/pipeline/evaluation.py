"""The evaluation stage: what the scorers and their rules decide, on rows seen and unseen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from fairshift import limits, seeds
from fairshift.aggregation.estimate import Estimate, describe_absences
from fairshift.errors import RunError
from fairshift.explaining.swaps import Swap, swaps
from fairshift.methods import how_to_go_on
from fairshift.metrics.compute import Ranking
from fairshift.metrics.noisy import NoisyTally
from fairshift.metrics.site_tallies import SiteTallies
from fairshift.metrics.tally import Tally
from fairshift.packing import Arrays
from fairshift.pipeline.postprocessing import allowance_of, rule_request
from fairshift.pipeline.scoring import Scoring
from fairshift.postprocessing.fitted import FittedRules
from fairshift.queries.bounded import SUMS, DecisionCounts, GivenDecisions, ScoreCounts
from fairshift.queries.importance import Importance
from fairshift.queries.query import Request
from fairshift.queries.scores import Candidates
from fairshift.queries.tallies import ChangeQuery, TallyQuery, tally_of
from fairshift.results.evidence import Measured, Tallies
from fairshift.sites.splits import SEEN_PARTS, Part

HISTOGRAMS_AT_ONCE = 20_000
UNSEEN_PARTS = [Part.VALIDATION, Part.TEST]

FOR_DECISIONS = 0.55
"""With epsilon, the share of a part's cost for its decisions. The rest is for the AUROC."""

MOST_EXPLAINING_SITES, MOST_ROWS, FEWEST_ROWS = 40, 2_000, 200
EXPLAINING_VALUES = 1_000_000
"""Each input's swap scores whole rows, so the work grows with the square of the inputs."""


def deciding_by(rules: FittedRules) -> TallyQuery:
    return TallyQuery(rule=rules.shared.rule, site_rules=rules.site_rules, histograms=True)


def measure(
    scoring: Scoring,
    deciding: Sequence[TallyQuery],
    rules: Sequence[FittedRules],
    *,
    seen: bool = False,
    explained: bool = False,
    decided_before: bool = False,
) -> Measured:
    """`deciding` says how each fit decides.

    `seen` also asks about the rows that each was chosen on, and `explained` about what drives the
    last one, which is saved. With `decided_before`, the rows bring the decisions that a rule
    is compared with.
    """
    if scoring.private:
        return _measure_with_noise(scoring, deciding[0], rules, seen=seen)
    setup, folds = scoring.setup, scoring.settings.folds
    by_person = {"people": bool(scoring.settings.subject)}
    requests = []
    for fold, query in enumerate(one.model_copy(update=by_person) for one in deciding):
        if seen or fold == folds:
            parts = rules[fold].parts if rules else SEEN_PARTS
            brief = query.model_copy(update={"histograms": False})
            requests.append(scoring.request(fold, parts, brief, sites=setup.sites))
            requests[-1].by_site = [query.kind] if query.site_rules else []
        if fold < scoring.tested_fits:
            requests += _of_unseen_rows(scoring, fold, query)
        if fold < scoring.tested_fits and rules:
            requests.append(scoring.request(fold, [Part.TEST], rules[fold].alternatives))
            before = TallyQuery(rule=None if decided_before else rules[fold].before)
            after = TallyQuery(rule=query.rule, site_rules=query.site_rules)
            requests.append(
                scoring.request(fold, [Part.TEST], ChangeQuery(before=before, after=after))
            )
    if explained:
        requests += _of_importance(scoring, len(deciding) - 1)

    found = _Answers()
    for asked in _exchanges(requests):
        for request, estimate in zip(asked, scoring.aggregator.sum(asked), strict=True):
            found.add(request, estimate)
    heard = [site for site in setup.sites if site in found.test and site not in found.missing]
    testing = set(setup.sites_with(Part.TEST))
    if not (tested := found.test.of(site for site in heard if site in testing)):
        raise RunError(
            f"No site tallied the test rows: {describe_absences(found.missing)}. Once they are "
            f"ready, {how_to_go_on(scoring.settings)}."
        )
    by_site = setup.lists_sites and not scoring.settings.secure  # Otherwise a "site" is a total.
    return Measured(
        test=Tallies.of(tested, by_site=by_site),
        validation=Tallies.of(found.validation.of(heard), by_site=by_site),
        fitted=list(found.seen.values()),
        fitted_at=found.seen_at,
        headcounts=_headcounts(scoring, rules[0]) if seen and rules else {},
        alternatives=found.alternatives,
        changes=found.changes,
        final_fit=found.seen.get(folds) if folds else None,
        importance=found.importance,
        missing=found.missing,
    )


def _headcounts(scoring: Scoring, rules: FittedRules) -> dict[str, np.ndarray]:
    """The people behind each site's training and validation rows, if rows are not people."""
    if not scoring.settings.subject:
        return {}
    query = TallyQuery(rule=rules.shared.unlimited, people=True)
    request = scoring.request(0, SEEN_PARTS, query)
    request.by_site = [query.kind] if scoring.setup.lists_sites else []
    (estimate,) = scoring.aggregator.sum([request])
    if not estimate.sites:
        return {}
    counts = tally_of(estimate.value).headcounts(rules.goal.criterion).sum(-3)
    return dict(zip(estimate.sites, counts if request.by_site else [counts], strict=False))


def total_of(scoring: Scoring, deciding: TallyQuery) -> Tally:
    """Of the first fit's test rows."""
    request = scoring.request(0, [Part.TEST], deciding.model_copy(update={"histograms": False}))
    return tally_of(scoring.aggregator.sum([request])[0].value).total()


@dataclass
class _Answers:
    validation: SiteTallies = field(default_factory=SiteTallies)
    test: SiteTallies = field(default_factory=SiteTallies)
    """Both are over the folds. Of too many sites to list, one holds the total of many."""
    seen: dict[int, Tally] = field(default_factory=dict)
    """By fold, the rows that its model was chosen on."""
    seen_at: dict[str, list[Tally]] = field(default_factory=dict)
    alternatives: list[Arrays] = field(default_factory=list)
    changes: list[Arrays] = field(default_factory=list)
    importance: tuple[list[Swap], Arrays] | None = None
    missing: dict[str, str] = field(default_factory=dict)

    def add(self, request: Request, estimate: Estimate) -> None:
        self.missing |= estimate.left_out
        if not estimate.sites:
            return
        match query := request.queries[0]:
            case Importance():
                self.importance = query.swaps, estimate.value
            case Candidates():
                self.alternatives.append(estimate.value)
            case ChangeQuery():
                self.changes.append(estimate.value)
            case TallyQuery():
                tally = tally_of(estimate.value)
                by_site = tally if request.by_site else tally[None]
                for at, site in enumerate(estimate.sites[: len(by_site.sums)]):
                    if request.parts == UNSEEN_PARTS:
                        self.validation.add(site, by_site[at, 0])
                        self.test.add(site, by_site[at, 1])
                    elif site in query.site_rules:
                        self.seen_at.setdefault(site, []).append(by_site[at].total())
                if request.parts != UNSEEN_PARTS:
                    self.seen[request.fold] = by_site.total().total()


def _of_unseen_rows(scoring: Scoring, fold: int, query: TallyQuery) -> list[Request]:
    setup, request = scoring.setup, scoring.request(fold, UNSEEN_PARTS, query)
    if not setup.lists_sites:
        return [
            request.narrowed(sites) for sites in (setup.training_sites, setup.held_out) if sites
        ]
    request.by_site, at_once = [query.kind], max(1, HISTOGRAMS_AT_ONCE // _cells(request))
    starts = range(0, len(setup.sites), at_once)
    return [request.narrowed(setup.sites[start : start + at_once]) for start in starts]


def _of_importance(scoring: Scoring, fold: int) -> list[Request]:
    """To some of the sites. Images and very wide tables are not explained."""
    setup = scoring.setup
    encoding = setup.shared_encoding.encodings[fold]
    if not 0 < (inputs := len(encoding.names)) <= limits.EXPLAINED_INPUTS:
        return []
    own = setup.counts[:, fold, : Part.TEST].sum(axis=(1, 2, 3)).tolist()
    rows = {site: count for site, count in zip(setup.sites, own, strict=True) if count}
    drawn = seeds.stream(scoring.settings.seed, "probed sites").permutation(len(rows))
    sites = np.array(list(rows), object)[np.sort(drawn[:MOST_EXPLAINING_SITES])].tolist()
    wanted = min(max(EXPLAINING_VALUES // inputs**2, FEWEST_ROWS), MOST_ROWS)
    share = min(wanted / sum(map(rows.__getitem__, sites)), 1)
    query = Importance(swaps=swaps(encoding), share=share)
    return [scoring.request(fold, SEEN_PARTS, query, sites=sites)]


def _cells(request: Request) -> int:
    return len(request.parts) * request.groups * 2


def _exchanges(requests: list[Request]) -> Iterator[list[Request]]:
    """As few as keep the histograms of one within bounds."""
    asked, size = list[Request](), 0
    for request in requests:
        own = _cells(request) * len(request.sites) if request.parts == UNSEEN_PARTS else 0
        if asked and size + own > HISTOGRAMS_AT_ONCE:
            yield asked
            asked, size = [], 0
        asked, size = [*asked, request], size + own
    yield asked


def _measure_with_noise(
    scoring: Scoring, deciding: TallyQuery, rules: Sequence[FittedRules], *, seen: bool
) -> Measured:
    """A tally has no bound, so these are counts. Each part pays from its own rows' epsilon."""
    assert scoring.private
    (aggregator, profile), fitted = scoring.private, []
    groups, is_trained = len(profile.counts), scoring.given_scores is None
    for own in rules if is_trained else ():
        check = allowance_of(scoring, own.goal).check(own.shared.rule, own.goal, groups)
        (checked,) = aggregator.sum([rule_request(scoring, 0, own.parts, [check])])
        fitted.append(NoisyTally.of_release(checked.value[SUMS], checked.noise_std))
    if seen and not rules:
        assert deciding.rule
        request = scoring.request(
            0, [Part.TRAIN], DecisionCounts(cells=(groups, 2), rule=deciding.rule)
        )
        request.step, request.share = "seen", aggregator.share_left(Part.TRAIN, but="figures")
        (checked,) = aggregator.sum([request])
        fitted.append(NoisyTally.of_release(checked.value[SUMS], checked.noise_std))

    parts = UNSEEN_PARTS if is_trained else [Part.TEST]
    requests = [_of_noisy_part(scoring, part, deciding) for part in parts]
    estimates = iter(aggregator.sum([request for own in requests for request in own]))
    *validation, test = (
        _noisy_tallies(own[0], *(next(estimates) for _ in own)) for own in requests
    )
    return Measured(test=test, validation=validation[0] if validation else None, fitted=fitted)


def _of_noisy_part(scoring: Scoring, part: Part, deciding: TallyQuery) -> list[Request]:
    """For its decisions, and for its scores if there are any."""
    assert scoring.private
    aggregator, profile = scoring.private
    cells, rule = (len(profile.counts), 2), deciding.rule
    query = DecisionCounts(cells=cells, rule=rule) if rule else GivenDecisions(cells=cells)
    decisions = scoring.request(0, [part], query)
    # Not what is left now, since a resumed run may have paid for these already.
    share = aggregator.share_left(part, but="figures")
    decisions.step, decisions.share = "last", share
    if part == Part.TEST and not aggregator.members:
        decisions.by_site = [query.kind]
    if not deciding.histograms:
        return [decisions]

    rows = profile.counts.sum(0).min()
    if scoring.given_scores is None:
        shares = scoring.part_shares()
        rows *= max(shares[part], shares[Part.VALIDATION]) / shares[Part.TRAIN]
    noise_std = aggregator.noise_std(share * (1 - FOR_DECISIONS), len(decisions.sites))
    edges = profile.edges(rows / noise_std)[None, 1:-1]
    scores = scoring.request(0, [part], ScoreCounts(cells=(1, 2), edges=edges))
    decisions.share, scores.share = share * FOR_DECISIONS, share * (1 - FOR_DECISIONS)
    scores.step = "last"
    return [decisions, scores]


def _noisy_tallies(request: Request, decided: Estimate, scored: Estimate | None = None) -> Tallies:
    counts, noise_std = decided.value[SUMS], decided.noise_std
    ranking = Ranking.of_release(scored.value[SUMS][0], scored.noise_std) if scored else None
    if not request.by_site:
        return Tallies(NoisyTally.of_release(counts, noise_std), ranking=ranking)
    total = NoisyTally.of_release(counts.sum(0), noise_std * len(counts) ** 0.5)
    each = (NoisyTally.of_release(own, noise_std) for own in counts)
    return Tallies(total, dict(zip(request.sites, each, strict=True)), ranking)
