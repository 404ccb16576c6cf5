"""One evaluation for every command."""

import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import numpy as np

from fairshift.errors import listing
from fairshift.explaining.drivers import drivers
from fairshift.metrics.figures import Figures, figures
from fairshift.metrics.histograms import score_bands
from fairshift.metrics.noisy import NoisyTally, noisy_figures
from fairshift.metrics.summary import MOST_SITES_WITH_INTERVALS, summarize
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge
from fairshift.results import pairs, refitted, verdicts
from fairshift.results.evidence import Evidence
from fairshift.results.withholding import withhold_for_labels, withhold_for_scores

Results = dict[str, Any]
DROWNED = 100
"""With fewer of the rarer label than this many spreads of training's noise, users are warned."""


def evaluate(evidence: Evidence) -> Results:
    results = _of_run(evidence) if evidence.training else _of_file(evidence)
    results["warnings"] = [*evidence.warnings, *results["warnings"]]
    data = evidence.data.model_dump(exclude_unset=True)
    return {"kind": evidence.kind} | results | {"data": data, "versions": versions()}


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("fairshift", "torch", "numpy", "pandas", "flwr", "ray"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _of_run(evidence: Evidence) -> Results:
    training, test, validation = evidence.training, evidence.test, evidence.validation
    assert training and validation
    terms: dict[str, Any] = {
        "groups": evidence.groups,
        "criterion": evidence.criterion,
        "adverse": evidence.adverse,
        "min_group": evidence.min_group,
    }
    warnings = _of_noise(evidence)
    if isinstance(test.total, NoisyTally):
        assert isinstance(validation.total, NoisyTally)
        each = {s: t for s, t in test.sites.items() if isinstance(t, NoisyTally) and t.is_clear}
        few = len(each) <= MOST_SITES_WITH_INTERVALS
        results: Results = dict.fromkeys(["calibration", "shift", "score_bands"]) | {
            "test": noisy_figures(test.total, ranking=test.ranking, **terms),
            "validation": noisy_figures(validation.total, ranking=validation.ranking, **terms),
            "sites": {s: noisy_figures(t, with_intervals=few, **terms) for s, t in each.items()},
            "validation_sites": {},
        }
        if drowned := [site for site in test.sites if site not in each]:
            warnings.append(f"No figures for {listing(drowned)}: the noise drowns their test rows.")
        if not test.total.is_clear:
            warnings.append("The noise drowns the test rows, so their figures mean nothing.")
        judged, doubts = verdicts.judge_noisy_run(evidence, each, results["test"])
    else:
        others = {
            site: validation.sites[site] for site in validation.sites if site not in test.sites
        }
        results = summarize(test.sites or {"": test.total}, validation_sites=others, **terms)
        results["sites"] = results["sites"] if test.sites else {}
        results["validation"] = figures(
            validation.total, with_intervals=not training.folds, **terms
        )
        judged, doubts = verdicts.judge_run(evidence, {**test.sites, **others}, results["test"])
    warnings += results["test"]["notes"]
    if not training.calibrated:
        warnings.append("Classes were weighted equally, so the scores are not calibrated.")
    if evidence.missing:
        absent = listing(f"{site} ({why})" for site, why in evidence.missing.items())
        warnings.append(f"The figures leave out {absent}.")
    if evidence.too_many_sites:
        warnings.append("The sites are too many for figures of their own.")
    return (
        {"method": evidence.method, "criterion": evidence.criterion}
        | results
        | judged
        | {
            "drivers": evidence.importance and drivers(*evidence.importance, evidence.groups),
            "warnings": warnings + doubts,
            "pooled_rows": training.pooled_rows,
            "folds": training.folds,
            "compiled": training.compiled,
            "held_out": list(evidence.held_out),
            "missing_sites": dict(evidence.missing),
            "chosen": training.chosen,
            "privacy": evidence.privacy and evidence.privacy.model_dump(exclude_unset=True),
        }
    )


def _of_noise(evidence: Evidence) -> list[str]:
    privacy, noisy = evidence.privacy, evidence.training and evidence.training.noisy
    if not (privacy and privacy.delta and noisy):
        return []
    doubts, unit = [], "people" if privacy.unit == "person" else "rows"
    if noisy.rarer_rows < DROWNED * noisy.noise_std:
        shared = ", or use --secure with honest_sites" if privacy.honest_sites == 1 else ""
        doubts.append(
            f"About {noisy.rarer_rows:,.0f} training rows have the rarer label, which is few for "
            f"this epsilon: the noise costs much below about {DROWNED * noisy.noise_std:,.0f}. "
            f"Raise epsilon or add rows{shared}."
        )
    if privacy.delta * noisy.rows > 1:
        doubts.append(
            f"delta={privacy.delta:g} is large for about {noisy.rows:,.0f} {unit}: a guarantee "
            "with a delta above 1 over their number would hold even if some were published whole. "
            f"Set delta={10 ** np.floor(-np.log10(10 * noisy.rows)):g}."
        )
    doubts += [
        f"Nearly all of '{name}' lies at the ends of the schema's range or beyond them, so the "
        "model learns little from it. Check its unit, and that range."
        for name in noisy.at_the_ends
    ]
    if privacy.unit == "person":
        doubts.append(
            "These counts, rates and shares are of people, not rows: each person counts once, "
            "shared among their rows. If people with many rows are selected more or less often, "
            "the share of rows that `predict` selects differs, and so do its gaps."
        )
    return doubts


def _of_file(evidence: Evidence) -> Results:
    test, groups, budget = evidence.test, evidence.groups, evidence.budget
    criterion = budget.criterion if budget else None if evidence.labelled else "dp"
    terms: dict[str, Any] = {"adverse": evidence.adverse, "min_group": evidence.min_group}

    def summary(sites: Any, names: list[str]) -> Results:
        found = summarize(sites, names, criterion or "eo", **terms)
        if evidence.outputs != "probabilities":
            withhold_for_scores(found, ranked=evidence.outputs == "scores")
        if not evidence.labelled:
            withhold_for_labels(found)
        if test.ranking:
            found["test"] |= test.ranking.over(found["test"])
        found["test"]["large_groups"] = large(Tally.sum(sites.values()), names)
        return found

    def large(tally: Tally, names: list[str]) -> Figures:
        return pairs.among_large_groups(tally, names, labelled=evidence.labelled, **terms)

    results, total = summary(test.sites, groups), test.total
    for name, ranking in test.site_rankings.items():
        results["sites"][name] |= ranking.over(results["sites"][name])
    if 1 < len(test.sites) <= MOST_SITES_WITH_INTERVALS:
        for name, tally in test.sites.items():
            results["sites"][name]["large_groups"] = large(tally, groups)
    rows = float(total.rows.sum() * total.worth(None))
    results |= {
        "criterion": criterion,
        "labelled": evidence.labelled,
        "score_bands": evidence.score_masses and score_bands(*evidence.score_masses, rows),
        "attributes": {
            column: summary({"": total.merged(list(values.values()))}, list(values))["test"]
            for column, values in evidence.attributes.items()
        },
        "budget": None,
        "warnings": _inverted(results["test"]) + results["test"]["notes"],
    }
    select = evidence.rules[0].goal.select if evidence.rules else None
    judge = budget and Judge(budget.turned(evidence.adverse), groups, evidence.min_group, select)
    if evidence.rules:
        return refitted.with_rule(evidence, judge, results)
    if judge:
        verdict = results["budget"] = judge.audit(total, results["test"])
        verdict["breaches"] = pairs.breaches(judge, total, verdict)
        verdict["summary"] = pairs.summary(judge, verdict)
        results["warnings"] += [] if verdict["met"] else [verdict["summary"]]
    return results


def _inverted(test: Figures) -> list[str]:
    if test["intervals"].get("auroc", [0, 1])[1] < 0.5:
        return [
            "Negative rows score higher than positive ones. A higher score must stand for the "
            "value given as --positive."
        ]
    if test["intervals"].get("balanced_accuracy", [0, 1])[1] < 0.5:
        return [
            "Negative rows get more positive decisions than positive ones. A positive decision "
            "must stand for the value given as --positive."
        ]
    return []
