"""One evaluation for every command: from evidence to results."""

import platform
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import metadata

import numpy as np

from fairshift.criteria import GAP_KEYS, Criterion
from fairshift.explaining.drivers import drivers
from fairshift.metrics import histograms, shift
from fairshift.metrics.compute import CRITERION_OF, Meter, Ranking
from fairshift.metrics.noisy import NoisyTally
from fairshift.metrics.tally import EDGES, Tally
from fairshift.metrics.values import Metrics
from fairshift.results import findings, rules
from fairshift.results.evidence import Evidence
from fairshift.results.judging import judge
from fairshift.results.results import Results
from fairshift.results.verdict import Verdict
from fairshift.results.warnings import warnings

MOST_SITES_WITH_INTERVALS = 100


def evaluate(evidence: Evidence) -> Results:
    """The metrics, the verdict and the warnings. It asks no site, and words nothing."""
    results = _evaluate(evidence)
    if evidence.kind != "audit":
        return results
    each = [results, *(_evaluate(replace(evidence, budget=one)) for one in evidence.other_budgets)]
    results = max(each, key=lambda one: one.budget.gravity if one.budget else (False, 0))
    results.budgets, results.top = [one.budget for one in each if one.budget], evidence.top
    return results


def _evaluate(evidence: Evidence) -> Results:
    meter = meter_for(evidence)
    test, validation = evidence.test, evidence.validation
    sites = _listed_sites(evidence)
    few = len(sites) <= MOST_SITES_WITH_INTERVALS
    by_site = {
        name: _metrics(meter, tally, test.site_rankings.get(name), in_full=few)
        for name, tally in sites.items()
    }
    results = Results(
        kind=evidence.kind,
        test=_metrics(meter, test.total, test.ranking),
        sites={name: own for name, own in by_site.items() if name in test.sites},
        validation_sites={name: own for name, own in by_site.items() if name not in test.sites},
        calibration=None,
        score_bands=_score_bands(evidence, test.total),
        shift=_shift(evidence, sites),
        budget=None,
        warnings=[],
        sensitive=list(evidence.sensitive),
        criterion=_criterion(evidence),
        data=evidence.data,
        versions=versions(),
    )
    if (
        test.total.histogram is not None
        and evidence.labelled
        and evidence.outputs == "probabilities"
    ):
        results.calibration = histograms.calibration(test.total.histogram, evidence.groups)
    if validation:
        in_folds = evidence.training and evidence.training.folds
        results.validation = meter.metrics(
            validation.total, validation.ranking, with_intervals=not in_folds
        )
        if evidence.held_out:
            results.validation_score_bands = _score_bands(evidence, validation.total)
    if evidence.with_own_rules:
        results.with_own_rules = meter.metrics(evidence.with_own_rules, test.ranking)
    _add_context(results, evidence, meter)

    gaps = evidence.budget and findings.gap_meter(evidence, evidence.budget, meter)
    if evidence.rules:
        width = None
        if gaps:
            counted = gaps.counted(findings.deciding_counts(evidence, gaps))
            width = partial(gaps.width, counted=counted)
        results.rule = rules.describe(evidence, width)
    if gaps:
        found = findings.find(evidence, gaps, results, sites)
        results.budget = judge(found, evidence.kind, results.rule)
        # An audit that is over its limit leads with the groups that are large enough to judge.
        if evidence.kind != "audit" or results.budget.reason != "over_limit":
            _add_counted_groups(results, results.budget, meter, test.total, sites if few else {})
    results.warnings = list(warnings(evidence, results))
    return results


def meter_for(evidence: Evidence) -> Meter:
    return Meter(
        evidence.groups,
        "ppv"
        if evidence.budget and evidence.budget.kind == "ppv"
        else _criterion(evidence) or "eo",
        evidence.min_group,
        evidence.adverse,
        evidence.labelled,
        evidence.outputs,
        evidence.reference,
        has_capacity=bool(evidence.top),
    )


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("fairshift", "torch", "numpy", "pandas", "flwr", "ray"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _criterion(evidence: Evidence) -> Criterion | None:
    if evidence.criterion:
        return evidence.criterion
    if evidence.budget:
        return evidence.budget.criterion
    return None if evidence.labelled else "dp"


def _listed_sites(evidence: Evidence) -> Mapping[str, Tally]:
    """Each site's test rows, or its validation rows if it trained while others were held out."""
    sites = evidence.test.sites
    if evidence.held_out and evidence.validation:
        trained = evidence.validation.sites
        sites = {**sites, **{name: trained[name] for name in trained if name not in sites}}
    if isinstance(evidence.test.total, NoisyTally):
        return {name: tally for name, tally in sites.items() if not tally.is_suppressed}
    return sites


def _metrics(
    meter: Meter, tally: Tally, ranking: Ranking | None, *, in_full: bool = True
) -> Metrics:
    metrics = meter.metrics(tally, ranking, with_intervals=in_full)
    if in_full:
        small = {one: meter.small_groups(tally, one) for one in (*GAP_KEYS, meter.criterion)}
        metrics.large_groups = meter.among(tally, small)
    return metrics


def _score_bands(evidence: Evidence, total: Tally) -> histograms.ScoreBands | None:
    rows = float(total.rows.sum() * total.worth(None))
    if evidence.score_masses:
        return histograms.score_bands(*evidence.score_masses, rows)
    if total.histogram is None or not rows or evidence.outputs != "probabilities":
        return None
    return histograms.score_bands(np.r_[0, EDGES], total.histogram.sum((0, 1)), rows)


def _shift(evidence: Evidence, sites: Mapping[str, Tally]) -> shift.Shift | None:
    has_scores = evidence.test.total.histogram is not None
    if not (has_scores and evidence.labelled and 1 < len(sites) <= shift.MOST_SITES):
        return None
    stacked = np.array([tally.histogram for tally in sites.values()])
    probabilities = evidence.outputs == "probabilities"
    return shift.shift(stacked, list(sites), evidence.groups, probabilities=probabilities)


def _add_context(results: Results, evidence: Evidence, meter: Meter) -> None:
    """What only some commands have."""
    if training := evidence.training:
        results.rule = None
        if evidence.capacity:
            results.select = evidence.capacity
        results.pooled_rows, results.folds = training.pooled_rows, training.folds
        results.compiled, results.chosen = training.compiled, training.chosen
        results.held_out, results.missing_sites = list(evidence.held_out), dict(evidence.missing)
        results.drivers = evidence.importance and drivers(*evidence.importance, evidence.groups)
    else:
        results.labelled, results.attributes = evidence.labelled, {}
    for column, values in evidence.attributes.items():
        merged = evidence.test.total.merged(list(values.values()))
        alone = replace(meter, groups=list(values))
        results.attributes[column] = _metrics(alone, merged, evidence.test.ranking)
    for name in ("method", "origin", "privacy"):
        if given := getattr(evidence, name):
            setattr(results, name, given)


def _add_counted_groups(
    results: Results, verdict: Verdict, meter: Meter, total: Tally, sites: Mapping[str, Tally]
) -> None:
    """So that every table can lead with the groups that the verdict is of."""
    places = [(results.test, total, verdict.left_out)]
    for name, site in verdict.sites.items():
        if name in sites:
            places.append((results.site(name), sites[name], site.left_out))
    for metrics, tally, left_out in places:
        without = [one.group for one in left_out if not one.counted and one.group in meter.groups]
        metrics.counted_groups = meter.among(tally, dict.fromkeys(CRITERION_OF.values(), without))
