"""What a run's evidence says of its budget, of its rule, and of the model that is saved."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from fairshift.metrics import site_verdicts
from fairshift.metrics.figures import Figures
from fairshift.metrics.site_verdicts import SiteRows
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge, Verdict
from fairshift.plan import Plan
from fairshift.runs import rules as ruling
from fairshift.runs.evidence import Evidence
from fairshift.runs.setup import Setup
from fairshift.sites.splits import Part

UNLIKE_SHARE, UNLIKE_ERRORS = 0.15, 3
"""A saved model is unlike those measured if its rarer decision's share differs by this much of
itself, and by this many standard errors."""


def judge_run(
    plan: Plan, setup: Setup, evidence: Evidence, sites: Mapping[str, Tally], test: Figures
) -> tuple[dict[str, Any], list[str]]:
    """The `budget` and `rule` of metrics.json, and warnings. `sites` are those that were heard."""
    settings, rulings, budget = plan.settings, evidence.rulings, plan.method.limit()
    tested = Tally.sum(evidence.test.sums().values())
    verdict, gap, warnings = None, None, _unlike_the_folds(evidence, tested, settings.folds)
    if budget:
        select = rulings[0].goal.select if rulings else None
        judge = Judge(
            budget.turned(setup.adverse),
            setup.shared_encoding.all_groups,
            settings.min_group,
            select,
        )
        counts = setup.counts[:, 0]
        deciding = tested.counts if setup.held_out else counts[:, : Part.TEST].sum((0, 1))
        counted = judge.counted(deciding)
        verdict = _verdict(
            judge, setup, evidence, sites, judge.judge(tested, counted), test, counted
        )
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
    setup: Setup,
    evidence: Evidence,
    sites: Mapping[str, Tally],
    tested: dict[str, Any],
    test: Figures,
    counted: np.ndarray,
) -> Verdict:
    rulings = evidence.rulings
    saw_training = not rulings or any(Part.TRAIN in one.parts for one in rulings)
    rows = "training and validation" if saw_training else "validation"
    chosen = judge.least_fair(list(evidence.seen.values()))
    verdict = judge.verdict(chosen, tested, test, counted, rows)
    each, held = {}, set(setup.held_out)
    for site, counts in zip(setup.sites, setup.counts[:, 0], strict=True):
        if site in sites:
            held_out = site in held
            deciding = counts.sum(0) if held_out else counts[: Part.TEST].sum(0)
            each[site] = SiteRows(deciding, sites[site], evidence.seen_at.get(site, ()), held_out)
    each_site = bool(rulings and rulings[0].each_site)
    judged = site_verdicts.judge_sites(judge, each, each_site=each_site)
    if each_site:
        return site_verdicts.under_own_rules(judge, verdict, judged)
    return site_verdicts.under_one_rule(judge, verdict, judged)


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


def _unlike_the_folds(evidence: Evidence, tested: Tally, folds: int | None) -> list[str]:
    """No test row measured the fit on all rows, so it should at least decide like the others."""
    if not folds or folds not in evidence.seen:
        return []
    saved = evidence.seen[folds]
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
