"""The post-processing stage: a decision rule for each fit, from sums of its scores."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from fairshift import limits
from fairshift.aggregation.estimate import Estimate
from fairshift.criteria import can_steer
from fairshift.errors import InputError
from fairshift.metrics.tally import Tally
from fairshift.notices import Code, Notice
from fairshift.packing import Arrays
from fairshift.pipeline.scoring import Scoring
from fairshift.plan import Plan
from fairshift.postprocessing.asking import Ask, Asking, together
from fairshift.postprocessing.fitted import FittedRules
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.noisy import Allowance, NoisyRuleSearch
from fairshift.postprocessing.own import OwnRule, OwnRuleTally
from fairshift.postprocessing.search import FittedRule, RuleSearch
from fairshift.postprocessing.worth import Bins
from fairshift.queries.query import Request
from fairshift.queries.scores import ScoreHistogram
from fairshift.queries.tallies import tally_of
from fairshift.runs.setup import Setup
from fairshift.server.additive import RULE
from fairshift.server.rounds import require_enough
from fairshift.settings import Settings
from fairshift.sites.outputs import are_probabilities
from fairshift.sites.splits import SEEN_PARTS, Part
from fairshift.strategies.federation import error_costs

OVERFITTING = 0.75
"""A scorer overfits if its training rows' loss is under this share of other rows'."""

SET_ASIDE_FOR_RULE = 0.8
"""With epsilon and a confidence, the rule's share of the cost of its own rows."""

GIVEN_FOR_RULE = 0.7
"""Its share where nothing is trained."""


def check_rule(plan: Plan, setup: Setup) -> list[Notice]:
    """Refuses, before training, a rule that cannot be fitted after it. Returns warnings."""
    if not (rule := plan.rule):
        return []
    settings = plan.settings
    if rule.select and settings.threshold != Settings.model_fields["threshold"].default:
        raise InputError("--select finds the threshold that fills it. Leave out --threshold.")
    if plan.shares_only_capacity and not rule.each_site:
        raise InputError(
            "Under --epsilon, a rule that estimates the group cannot meet both --select and "
            "--budget. Add --each-site or --use-sensitive, or give one of them."
        )
    if rule.each_site:
        groups = len(setup.shared_encoding.groups)
        limits.enforce_sites(len(setup.training_sites), groups, listed=True)
    if plan.keeps_rules_at_sites:
        require_few_folders(len(setup.sites))
    code: Code = "estimates_group" if plan.estimates_group else "needs_group"
    return [Notice.of(code, sensitive=list(settings.sensitive))] if rule.budget else []


def require_few_folders(sites: int) -> None:
    limits.enforce(sites, limits.SITE_FOLDERS, "sites that keep their own rules", "Merge some.")


def post_process(scoring: Scoring, plan: Plan) -> list[FittedRules]:
    """After training: the rules of each fit, if the plan asks for any."""
    if not plan.rule:
        return []
    heads = heads_of(scoring, plan)
    goals = goals_of(plan, scoring)
    if plan.shares_only_capacity:
        goals = [replace(goal, budget=None, confidence=None) for goal in goals]
    rules = fit_rules(scoring, goals, heads)
    if plan.rule.each_site and not plan.keeps_rules_at_sites:
        add_own_rules(scoring, rules, heads)
    return rules


def heads_of(scoring: Scoring, plan: Plan) -> int:
    """How many groups the model estimates."""
    return len(scoring.setup.shared_encoding.groups) if plan.estimates_group else 0


def goals_of(plan: Plan, scoring: Scoring) -> list[Goal]:
    """For each fit. A threshold weighs a false alarm against a miss, times the classes' weights."""
    settings, setup, goals = plan.settings, scoring.setup, []
    assert plan.rule
    for fold, model in enumerate(scoring.models):
        cells = model.profile.counts if model.profile else setup.masses[:, fold, Part.TRAIN].sum(0)
        costs = error_costs(settings, cells)
        goal = Goal(
            budget=plan.budget and plan.budget.turned(setup.adverse),
            threshold=float(costs[0] / costs.sum()),
            select=plan.rule.select,
            confidence=plan.rule.confidence,
            aim=plan.rule.aim,
            min_group=settings.min_group,
        )
        if not plan.method.gives_probabilities(settings):
            goal = replace(goal, threshold=settings.threshold, calibrate=True, cost=goal.threshold)
        goals.append(goal)
    return goals


def fit_rules(scoring: Scoring, goals: list[Goal], heads: int) -> list[FittedRules]:
    """One exchange for the histograms, and up to eight more if so many `heads` estimate groups."""
    parts, searches = (
        _noisy_searches(scoring, goals) if scoring.private else _searches(scoring, goals)
    )
    running: dict[tuple[int, int], Asking[FittedRule]] = {}
    for fold, search in enumerate(
        replace(one, heads=heads, tells_of_ties=True) for one in searches
    ):
        frontier = search.frontier() if fold < scoring.tested_fits else []
        running |= {(fold, at): one.run() for at, one in enumerate([search, *frontier])}
    found = together(running, partial(_answer, scoring, parts))
    return [
        FittedRules(
            shared=found[fold, 0],
            parts=parts[fold],
            goal=searches[fold].goal if scoring.private else goal,
            each_site=False,
            frontier=[one for (of, at), one in found.items() if of == fold and at],
        )
        for fold, goal in enumerate(goals)
    ]


def add_own_rules(scoring: Scoring, rules: list[FittedRules], heads: int) -> None:
    """Each site fits one, in one exchange."""
    asked = [_own_rule(one, heads) for one in rules]
    requests = [scoring.request(fold, rules[fold].parts, own) for fold, own in enumerate(asked)]
    for request in requests:
        request.by_site = [asked[0].kind]
    for fit, own, answers in zip(rules, asked, _sum(scoring, requests), strict=True):
        fit.each_site = True
        for at, site in enumerate(answers.sites):
            sums = {name: by_site[at] for name, by_site in answers.value.items()}
            if fitted := own.read(sums, fit.shared):
                fit.sites[site] = fitted


def total_with_own_rules(scoring: Scoring, rules: list[FittedRules], heads: int) -> Tally:
    """Of the test rows. The sites fit their rules, and keep them."""
    given, requests = scoring.given_scores, []
    probabilities = given is None or are_probabilities(given)
    for fold, one in enumerate(rules[: scoring.tested_fits]):
        query = OwnRuleTally(
            own=_own_rule(one, heads),
            shared=one.shared,
            fitted_on=one.parts,
            probabilities=probabilities,
        )
        requests.append(scoring.request(fold, [Part.TEST], query))
    return Tally.sum(tally_of(estimate.value).total() for estimate in _sum(scoring, requests))


def _own_rule(rules: FittedRules, heads: int) -> OwnRule:
    return OwnRule.of(replace(rules.goal, fallback=rules.shared.rule), heads)


def allowance_of(scoring: Scoring, goal: Goal) -> Allowance:
    assert scoring.private
    noise_of = partial(scoring.private[0].noise_std, sites=len(scoring.setup.training_sites))
    if scoring.given_scores is not None:
        return Allowance(GIVEN_FOR_RULE, noise_of)
    return Allowance(SET_ASIDE_FOR_RULE if goal.confidence else RULE, noise_of)


def rule_request(scoring: Scoring, fold: int, parts: list[Part], asks: list[Ask]) -> Request:
    request = scoring.request(fold, parts, *(ask.query for ask in asks))
    request.stage, request.step, request.share = "rule", asks[0].step, asks[0].share
    return request


def _searches(scoring: Scoring, goals: list[Goal]) -> tuple[list[list[Part]], list[RuleSearch]]:
    """For each fit, the parts to fit its rule on, and the search."""
    given = scoring.given_scores
    candidates = SEEN_PARTS if given is None else [Part.TEST]
    bins = [
        Bins.fixed(one.threshold) if given is None else Bins.of(given, one.threshold)
        for one in goals
    ]
    requests = [
        scoring.request(
            fold, [part], ScoreHistogram(edges=bins[fold].edges, criterion=one.criterion)
        )
        for fold, one in enumerate(goals)
        for part in candidates
    ]
    histograms = iter(estimate.value for estimate in _sum(scoring, requests))
    parts, searches = [], []
    for goal, own_bins in zip(goals, bins, strict=True):
        by_part = [next(histograms) for _ in candidates]
        unseen = by_part[-1]
        sums = {name: np.sum([one[name] for one in by_part], 0) for name in unseen}
        if given is None and (goal.confidence or _overfits(goal, own_bins, *by_part)):
            # A group that is large enough in all must not drop out for its few rows here.
            parts.append([Part.VALIDATION])
            searches.append(RuleSearch(goal, own_bins, unseen | {"people": sums["people"]}))
        else:
            parts.append(candidates)
            searches.append(RuleSearch(goal, own_bins, sums))
    return parts, searches


def _noisy_searches(
    scoring: Scoring, goals: list[Goal]
) -> tuple[list[list[Part]], list[RuleSearch]]:
    assert scoring.private
    (goal,), profile, shares = goals, scoring.private[1], scoring.part_shares()
    parts = [Part.VALIDATION] if goal.confidence else SEEN_PARTS
    counts = profile.counts * shares[parts].sum() / shares[Part.TRAIN]
    if scoring.given_scores is not None:
        parts, counts = [Part.TEST], profile.counts
    start = NoisyRuleSearch.start(goal, profile, counts, allowance_of(scoring, goal))
    return [parts], list(together({(0, 0): start}, partial(_answer, scoring, [parts])).values())


def _answer(
    scoring: Scoring, parts: list[list[Part]], wanted: dict[tuple[int, int], list[Ask]]
) -> Mapping[tuple[int, int], list[Arrays]]:
    """A fold's queries share a request, so that sites score once. With noise each has its own."""
    by_fold: dict[int, list[Ask]] = {}
    for (fold, _), asks in wanted.items():
        by_fold.setdefault(fold, []).extend(asks)
    requests = [
        rule_request(scoring, fold, parts[fold], some)
        for fold, asks in by_fold.items()
        for some in ([[ask] for ask in asks] if scoring.private else [asks])
    ]
    values = iter(value for estimate in _sum(scoring, requests) for value in estimate.values)
    return {key: [next(values) for _ in asks] for key, asks in wanted.items()}


def _sum(scoring: Scoring, requests: list[Request]) -> list[Estimate]:
    estimates = scoring.aggregator.sum(requests)
    for estimate in estimates if not scoring.private else ():
        require_enough(estimate, scoring.settings, scoring.settings.rounds)
    return estimates


def _overfits(goal: Goal, bins: Bins, train: Arrays, validation: Arrays) -> bool:
    """Only if that is clear, and the validation rows are enough to fit a rule in their place."""
    people, least = validation["people"], goal.min_group
    large = can_steer(train["people"] + people, goal.criterion, least)
    # A rate from fewer people is still better than one from rows that the scorer has learnt.
    enough = can_steer(people, goal.criterion, least // 3) & (people.sum(1) >= least)
    if large.sum() < 2 or not enough[large].all():
        return False
    losses = -np.log(np.array([1 - bins.values, bins.values]).clip(1e-6))
    seen, unseen = (one["histogram"].sum(0) / one["histogram"].sum() for one in (train, validation))
    seen_loss, unseen_loss = (seen * losses).sum(), (unseen * losses).sum()
    error = np.sqrt((unseen * (losses - unseen_loss) ** 2).sum() / validation["rows"].sum())
    return bool(seen_loss < min(OVERFITTING * unseen_loss, unseen_loss - 2 * error))
