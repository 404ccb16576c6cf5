"""The figures of a private run. Test and validation rows pay for them from their own epsilon."""

from typing import Any

import numpy as np

from fairshift.aggregation.accountant import epsilon_of
from fairshift.errors import listing
from fairshift.metrics import site_verdicts
from fairshift.metrics.figures import Figures
from fairshift.metrics.noisy import NoisyJudge, NoisyTally, noisy_figures
from fairshift.metrics.summary import MOST_SITES_WITH_INTERVALS
from fairshift.metrics.verdict import Verdict
from fairshift.models.rule import Rule
from fairshift.plan import Plan
from fairshift.protocol.releases import Decisions, Scores
from fairshift.runs import rules as ruling
from fairshift.runs.results import versions
from fairshift.runs.verdicts import with_cost
from fairshift.server.private.asker import Ask
from fairshift.server.private.training import Outcome, part_shares
from fairshift.sites.splits import Part

FOR_DECISIONS = 0.55
"""The share of a part's cost for its decisions. The rest is for the AUROC."""
DROWNED = 100
"""With fewer of the rarer label than this many spreads of training's noise, users are warned."""


def evaluate_privately(plan: Plan, outcome: Outcome) -> dict[str, Any]:
    settings, asker, setup = plan.settings, outcome.asker, outcome.asker.setup
    terms: dict[str, Any] = {
        "groups": setup.shared_encoding.groups,
        "criterion": settings.criterion,
        "adverse": setup.adverse,
        "min_group": settings.min_group,
    }
    asks = [ask for part in (Part.VALIDATION, Part.TEST) for ask in _asks(plan, outcome, part)]
    checked, checked_scores, decided, scores = asker.once("figures", "last", *asks)
    validation = noisy_figures(
        NoisyTally.of_release(checked.values, checked.spread),
        scores=(checked_scores.values[0], checked_scores.spread),
        **terms,
    )
    each = zip(asker.sites([Part.TEST]), decided.values, strict=True) if asks[2].by_site else ()
    sites = {site: NoisyTally.of_release(own, decided.spread) for site, own in each}
    total = decided.values.sum(0) if sites else decided.values
    tested = NoisyTally.of_release(total, asker.spread(asks[2].share, [Part.TEST]))
    test = noisy_figures(tested, scores=(scores.values[0], scores.spread), **terms)
    drowned = [site for site, one in sites.items() if not one.is_clear]
    sites = {site: one for site, one in sites.items() if one.is_clear}
    few = len(sites) <= MOST_SITES_WITH_INTERVALS

    warnings = setup.reading.warnings + _too_few_rows(outcome) + _doubts(outcome) + test["notes"]
    if drowned:
        warnings.append(f"No figures for {listing(drowned)}: the noise drowns their test rows.")
    if not tested.is_clear:
        warnings.append("The noise drowns the test rows, so their figures mean nothing.")
    if settings.class_weight == "balanced" and not plan.method.keeps_calibration:
        warnings.append("Classes were weighted equally, so the scores are not calibrated.")
    verdict = _verdict(outcome, tested, test, sites)
    described: dict[str, Any] | None = None
    if own := outcome.model.ruling:
        doubts = ruling.doubts([own])
        described = ruling.describe(own) | {"frontier": []}
        described["confident"] = not doubts if described["confidence"] else None
        warnings += doubts + ruling.missed_capacity(own.goal.select, test)
    if verdict and (verdict["refuted"] or not verdict["met"]):
        warnings.append(verdict["summary"])
    return {
        "kind": "run",
        "method": settings.method,
        "criterion": settings.criterion,
        "test": test,
        "sites": {s: noisy_figures(one, with_intervals=few, **terms) for s, one in sites.items()},
        "validation_sites": {},
        "calibration": None,
        "shift": None,
        "drivers": None,
        "score_bands": None,
        "budget": verdict,
        "rule": described,
        "validation": validation,
        "warnings": warnings,
        "pooled_rows": False,
        "folds": None,
        "held_out": setup.held_out,
        "missing_sites": {},
        "chosen": [outcome.model.chosen],
        "data": setup.reading.model_dump(exclude={"warnings"}),
        "versions": versions(),
    }


def describe_spending(outcome: Outcome) -> dict[str, Any]:
    """For the `privacy` of metrics.json, once nothing more is to be asked."""
    settings, accountant = outcome.asker.settings, outcome.asker.progress.accountant
    honest = settings.honest_sites
    return {
        "epsilon": settings.epsilon,
        "delta": settings.delta,
        "unit": "person" if settings.subject else "row",
        "mu": accountant.cost**0.5,
        "honest_sites": honest,
        "epsilon_if_one_site_is_honest": epsilon_of(accountant.cost * honest, settings.delta),
        "spent": {
            kind: {part.name.lower(): costs[part] / accountant.allowed for part in Part}
            for kind, costs in accountant.spent.items()
        },
    }


def _asks(plan: Plan, outcome: Outcome, part: Part) -> list[Ask]:
    asker, scorer, own = outcome.asker, outcome.scorer, outcome.model.ruling
    rule = own.shared.rule if own else Rule(threshold=plan.settings.threshold)
    # Not what is left now, since a resumed run may have paid for these already.
    share, shares = asker.left(part, but="figures"), part_shares(asker)
    for_scores, by_site = share * (1 - FOR_DECISIONS), part == Part.TEST and not asker.setup.members
    rarer = outcome.counts.sum(0).min() * max(shares[part], shares[Part.VALIDATION]) / shares[0]
    edges = outcome.reach.edges(rarer / asker.spread(for_scores, [part]))[None, 1:-1]
    decisions = Decisions(scorer=scorer, cells=(len(outcome.counts), 2), rule=rule)
    return [
        Ask(decisions, [part], share * FOR_DECISIONS, by_site),
        Ask(Scores(scorer=scorer, cells=(1, 2), edges=edges), [part], for_scores),
    ]


def _verdict(
    outcome: Outcome, tested: NoisyTally, test: Figures, sites: dict[str, NoisyTally]
) -> Verdict | None:
    own, checked, setup = outcome.model.ruling, outcome.checked, outcome.asker.setup
    if not (own and own.goal.budget and checked):
        return None
    groups = setup.shared_encoding.groups
    judge = NoisyJudge(own.goal.budget, groups, own.goal.min_group, own.goal.select)
    counted = np.isin(np.arange(len(groups)), own.shared.steering)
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
        site: site_verdicts.SiteRows(
            np.outer(counted, [judge.min_group, 0]), one, (), site in setup.held_out
        )
        for site, one in sites.items()
    }
    verdict = site_verdicts.under_one_rule(judge, verdict, site_verdicts.judge_sites(judge, each))
    verdict["summary"] = verdict["summary"].replace("--each-site gives", "`fairshift adapt` gives")
    return with_cost(judge, verdict, tested, None) | {"noise": noise}


def _too_few_rows(outcome: Outcome) -> list[str]:
    rarer, noise = outcome.counts.sum(0).min(), outcome.asker.spread(1)
    if rarer >= DROWNED * noise:
        return []
    shared = ", or use --secure with honest_sites" * (outcome.asker.settings.honest_sites == 1)
    return [
        f"About {rarer:,.0f} training rows have the rarer label, which is few for this epsilon: "
        f"the noise costs much below about {DROWNED * noise:,.0f}. Raise epsilon or add "
        f"rows{shared}."
    ]


def _doubts(outcome: Outcome) -> list[str]:
    """Each is judged from noisy sums, and so costs nothing more."""
    settings, doubts = outcome.asker.settings, []
    unit = "people" if settings.subject else "rows"
    count = outcome.counts.sum() / part_shares(outcome.asker)[Part.TRAIN]
    if settings.delta * count > 1:
        doubts.append(
            f"delta={settings.delta:g} is large for about {count:,.0f} {unit}: a guarantee with a "
            "delta above 1 over their number would hold even if some were published whole. Set "
            f"delta={10 ** np.floor(-np.log10(10 * count)):g}."
        )
    doubts += [
        f"Nearly all of '{name}' lies at the ends of the schema's range or beyond them, so the "
        "model learns little from it. Check its unit, and that range."
        for name in outcome.at_the_ends
    ]
    if settings.subject:
        doubts.append(
            "These counts, rates and shares are of people, not rows: each person counts once, "
            "shared among their rows. If people with many rows are selected more or less often, "
            "the share of rows that `predict` selects differs, and so do its gaps."
        )
    return doubts
