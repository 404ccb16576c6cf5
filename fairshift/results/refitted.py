"""metrics.json for a rule that was fitted to one file, and measured on the same rows."""

from functools import partial
from typing import Any

from fairshift.errors import listing
from fairshift.metrics.figures import Figures
from fairshift.metrics.site_verdicts import SiteRows, judge_sites, no_promise
from fairshift.metrics.verdict import Judge, Verdict, is_no_better_than_chance, outcome
from fairshift.postprocessing.fitted import FittedRules
from fairshift.results import rules as rulings
from fairshift.results.evidence import Evidence
from fairshift.results.pairs import breaches
from fairshift.results.verdicts import with_cost

ESTIMATES_GROUP = (
    "This rule uses an estimate of each person's {group}, which some laws treat as using it. "
    "--method constrained does not."
)


def with_rule(evidence: Evidence, judge: Judge | None, metrics: dict[str, Any]) -> dict[str, Any]:
    (ruling,), doubt, seen = (
        evidence.rules,
        rulings.doubt(evidence.rules),
        evidence.on_training_rows,
    )
    rule = rulings.describe(ruling) | {
        "fitted_on": ["file"],
        "frontier": _frontier(evidence, judge),
        "confident": not (seen or doubt) if ruling.goal.confidence else None,
        "doubt": doubt,
        "changed": evidence.changed,
        "selection_rate": metrics["test"]["selection_rate"],
    }
    verdict = judge and _verdict(judge, evidence, metrics["test"], ruling, rule)
    warnings = _notices(evidence, rule) + metrics["warnings"]
    if verdict and not (verdict["met"] and rule["confident"] is not False):
        warnings.append(verdict["summary"])
    return metrics | {
        "method": evidence.method,
        "origin": evidence.origin and evidence.origin.model_dump(exclude_unset=True),
        "budget": verdict,
        "rule": rule,
        "warnings": warnings,
    }


def _frontier(evidence: Evidence, judge: Judge | None) -> list[dict[str, Any]]:
    """Without labels, a point's cost is the share of decisions that it changes."""
    gap = partial(judge.gap, counted=judge.counted(evidence.test.total.counts)) if judge else None
    points = rulings.frontier(evidence.rules, evidence.alternatives, gap)
    if evidence.labelled:
        return points
    unknown = dict.fromkeys(["accuracy", "balanced_accuracy"])
    return [point | unknown | {"changed": 1 - point["accuracy"]} for point in points]


def _verdict(
    judge: Judge,
    evidence: Evidence,
    test: Figures,
    ruling: FittedRules,
    rule: dict[str, Any],
) -> Verdict:
    verdict = judge.audit(evidence.test.total, test)
    judged, no_better = verdict["test"], is_no_better_than_chance(test)
    on_rows = f"on the {test['rows']:,} rows that fitted"
    sites = _judge_sites(judge, evidence, ruling)
    if ruling.each_site:
        own = [site for site in sites if sites[site]["own_rule"]]
        missed = [site for site in own if not sites[site]["met"]]
        leaning = [site for site in sites if not sites[site]["own_rule"]]
        result = outcome(judged | {"met": bool(own) and not missed}, no_better)
        where = listing(missed) or f"{len(own):,} of {len(sites):,} sites"
        summary = f"{judge.subject} was {result} at {where}, {on_rows} the sites' own rules."
        if leaning:
            summary += f" {no_promise(judge, sites)}"
        verdict |= {"each_site": True, "unjudged_sites": leaning}
    else:
        result = outcome(judged, no_better)
        verdict["breaches"] = breaches(judge, evidence.test.total, verdict)
        summary = (
            f"{judge.subject} was {result} {on_rows} the rule, where it is "
            f"{judge.describe(judged, in_full=True)}."
        )
        if over := [site for site in sites if sites[site]["refuted"]]:
            summary += (
                f" It clearly misses the budget at {listing(over)}; --each-site gives every site "
                "a rule of its own."
            )
    summary += judge.too_small(verdict) + _promise(ruling, rule) * (result == "met")
    verdict |= {
        "met": result == "met",
        "refuted": False,
        "no_better_than_chance": no_better,
        "selection": judged,
        "sites": sites,
        "summary": summary,
    }
    unlimited = rule["frontier"][-1]
    if evidence.labelled:
        return with_cost(judge, verdict, evidence.test.total, unlimited)
    before = "" if unlimited["gap"] is None else f", at {judge.shown(unlimited['gap'])},"
    cost = (
        f" It changes {rule['changed']:.1%} of the decisions that the same scores{before} give "
        "with no limit. Without labels, the cost in accuracy is unknown."
    )
    return verdict | {"cost": {"changed": rule["changed"]}, "summary": summary + cost}


def _judge_sites(judge: Judge, evidence: Evidence, ruling: FittedRules) -> dict[str, Verdict]:
    if len(evidence.test.sites) < 2:
        return {}
    each = {
        site: SiteRows(tally.counts, tally, [tally] * (site in ruling.sites))
        for site, tally in evidence.test.sites.items()
    }
    return judge_sites(judge, each, each_site=ruling.each_site)


def _promise(ruling: FittedRules, rule: dict[str, Any]) -> str:
    confidence = ruling.goal.confidence
    if not confidence:
        return " No other rows tested it; --confidence 0.95 leaves room for new people to differ."
    if rule["confident"]:
        return f" It holds for new people like these with a confidence of {confidence:g}."
    text, unsure = (
        f" It does NOT hold with a confidence of {confidence:g}",
        rulings.shortfalls([ruling]),
    )
    if not unsure:
        return f"{text}, which needs rows that the model has not seen."
    text += f" at {listing(unsure)}" if ruling.each_site else ""
    if needed := max(unsure.values()):
        return f"{text}: about {needed:,} rows at each would do."
    return f"{text}: {rulings.DOUBTS['no_room']}. Loosen the budget."


def _notices(evidence: Evidence, rule: dict[str, Any]) -> list[str]:
    """How the new model differs from what its user may expect."""
    assert evidence.origin
    select, notices, group = rule["select"], [], " and ".join(evidence.sensitive)
    if rule["group"] == "estimated":
        notices.append(ESTIMATES_GROUP.format(group=group))
    elif rule["group"] and evidence.origin.method:
        notices.append(
            f"The rule is a threshold for each group, so the model now needs {group} at "
            "prediction time."
        )
    if evidence.on_training_rows:
        notices.append("The model was trained on this file, so its accuracy here flatters it.")
    if select and abs(rule["selection_rate"] / select - 1) > rulings.CAPACITY_PLAY - 1:
        notices.append(
            f"The rule selects {rule['selection_rate']:.1%} of these rows, not {select:.1%}: rows "
            "with equal scores are decided alike, and no lots are drawn."
        )
    if evidence.origin.private:
        notices.append(
            "The scorer was trained under --epsilon. This rule and these figures come from the "
            "file without noise, so this folder has no such guarantee."
        )
    return notices
