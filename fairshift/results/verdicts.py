"""What a run's evidence says of its budget, of its rule, and of the model that is saved."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fairshift.metrics import site_verdicts
from fairshift.metrics.figures import Figures
from fairshift.metrics.noisy import NoisyJudge, NoisyTally
from fairshift.metrics.site_verdicts import SiteRows
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge, Verdict
from fairshift.results import rules as ruling
from fairshift.results.evidence import Evidence
from fairshift.sites.splits import Part

UNLIKE_SHARE, UNLIKE_ERRORS = 0.15, 3
"""A saved model is unlike those measured if its rarer decision's share differs by this much of
itself, and by this many standard errors."""


def judge_run(
    evidence: Evidence, sites: Mapping[str, Tally], test: Figures
) -> tuple[dict[str, Any], list[str]]:
    """The `budget` and `rule` of metrics.json, and warnings. `sites` are those that were heard."""
    rulings, tested = evidence.rules, evidence.test.total
    verdict, gap, warnings = None, None, _unlike_the_folds(evidence.final_fit, tested)
    if budget := evidence.budget:
        select = rulings[0].goal.select if rulings else None
        judge = Judge(budget.turned(evidence.adverse), evidence.groups, evidence.min_group, select)
        counts = np.sum(list(evidence.counts.values()), 0)
        counted = judge.counted(tested.counts if evidence.held_out else counts)
        verdict = _verdict(judge, evidence, sites, judge.judge(tested, counted), test, counted)
        gap = partial(judge.gap, counted=counted)

    described = None
    if rulings:
        tried = evidence.alternatives
        points = ruling.frontier(rulings[: len(tried)], tried, gap) if tried else []
        doubts = ruling.doubts(rulings)
        described = ruling.describe(rulings[-1]) | {"frontier": points}
        described["confident"] = not doubts if described["confidence"] else None
        described["doubt"] = ruling.doubt(rulings)
        warnings += doubts + ruling.missed_capacity(rulings[0].goal.select, test)
    if verdict:
        unlimited = described["frontier"][-1] if described and described["frontier"] else None
        verdict = with_cost(judge, verdict, tested, unlimited)
        warnings += [] if verdict["met"] and not verdict["refuted"] else [verdict["summary"]]
    return {"budget": verdict, "rule": described}, warnings


def _verdict(
    judge: Judge,
    evidence: Evidence,
    sites: Mapping[str, Tally],
    tested: dict[str, Any],
    test: Figures,
    counted: np.ndarray,
) -> Verdict:
    rulings = evidence.rules
    saw_training = not rulings or any(Part.TRAIN in one.parts for one in rulings)
    rows = "training and validation" if saw_training else "validation"
    chosen = judge.least_fair(evidence.fitted)
    verdict = judge.verdict(chosen, tested, test, counted, rows)
    each = {}
    for site, counts in evidence.counts.items():
        if site in sites:
            held_out = site in evidence.held_out
            deciding = sites[site].counts if held_out else counts
            each[site] = SiteRows(deciding, sites[site], evidence.fitted_at.get(site, ()), held_out)
    each_site = bool(rulings and rulings[0].each_site)
    judged = site_verdicts.judge_sites(judge, each, each_site=each_site)
    if each_site:
        return site_verdicts.under_own_rules(judge, verdict, judged)
    return site_verdicts.under_one_rule(judge, verdict, judged)


def judge_noisy_run(
    evidence: Evidence, sites: Mapping[str, Tally], test: Figures
) -> tuple[dict[str, Any], list[str]]:
    if not evidence.rules:
        return {"budget": None, "rule": None}, []
    (own,), (checked,), tested = evidence.rules, evidence.fitted, evidence.test.total
    doubts = ruling.doubts([own])
    described: dict[str, Any] = ruling.describe(own) | {"frontier": []}
    described["confident"] = not doubts if described["confidence"] else None
    warnings = doubts + ruling.missed_capacity(own.goal.select, test)
    if not own.goal.budget:
        return {"budget": None, "rule": described}, warnings
    assert isinstance(checked, NoisyTally)
    judge = NoisyJudge(own.goal.budget, evidence.groups, own.goal.min_group, own.goal.select)
    counted = np.isin(np.arange(len(evidence.groups)), own.shared.steering)
    on_test = judge.judge(tested, counted)
    chosen = judge.judge(checked, counted) | {"near_constant": on_test["near_constant"]}
    rows = " and ".join(part.name.lower().replace("train", "training") for part in own.parts)
    verdict = judge.verdict(chosen, on_test, test, counted, rows)
    noise = judge.noise_in(checked, counted)
    if verdict["met"] and noise > own.goal.budget.gap:
        verdict["met"] = False
        verdict["summary"] = (
            f"{judge.subject} was NOT shown to be met: the noise alone can move it by {noise:.3f}. "
            f"On the test rows it is {judge.describe(on_test, in_full=True)}. Raise epsilon, add "
            f"rows, or loosen the budget.{judge.too_small(verdict)}"
        )
    each = {
        site: SiteRows(np.outer(counted, [judge.min_group, 0]), one, (), site in evidence.held_out)
        for site, one in sites.items()
    }
    verdict = site_verdicts.under_one_rule(judge, verdict, site_verdicts.judge_sites(judge, each))
    verdict["summary"] = verdict["summary"].replace("--each-site gives", "`fairshift adapt` gives")
    verdict = with_cost(judge, verdict, tested, None) | {"noise": noise}
    warnings += [verdict["summary"]] if verdict["refuted"] or not verdict["met"] else []
    return {"budget": verdict, "rule": described}, warnings


def with_cost(
    judge: Judge, verdict: Verdict, tested: Tally, unlimited: dict[str, Any] | None
) -> Verdict:
    """Beside the same scorer with no limit, if there is one, and beside deciding all alike."""
    accuracy, constant = tested.accuracy(), float(tested.rows.sum(0).max() / tested.rows.sum())
    text = f" Accuracy is {accuracy:.3f}, against "
    if unlimited:
        at = f", at {judge.shown(unlimited['gap'])}," if unlimited["gap"] is not None else ""
        text += f"{unlimited['accuracy']:.3f} for the same scores with no limit{at} and "
    text += f"{constant:.3f} for deciding the same for everyone."
    cost = {
        "accuracy": accuracy,
        "unlimited_accuracy": unlimited["accuracy"] if unlimited else None,
        "constant_accuracy": constant,
    }
    return verdict | {"cost": cost, "summary": verdict["summary"] + text}


def _unlike_the_folds(saved: Tally | None, tested: Tally) -> list[str]:
    """No test row measured the fit on all rows, so it should at least decide like the others."""
    if saved is None:
        return []
    own, measured = (one.selected.sum() / one.rows.sum() for one in (saved, tested))
    rarer = max(min(own, 1 - own), min(measured, 1 - measured))
    error = np.sqrt(rarer * (1 - rarer) / min(saved.rows.sum(), tested.rows.sum()))
    if abs(own - measured) <= max(UNLIKE_SHARE * rarer, UNLIKE_ERRORS * error):
        return []
    return [
        f"The saved model selects {own:.1%} of its rows, and the folds' models, which the figures "
        f"measure, selected {measured:.1%}. Do not take the figures for the saved model's: train "
        "without --folds, or use --method rule."
    ]
