"""metrics.json for a rule that was fitted to one file, and measured on the same rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fairshift.adapting.fitting import decide
from fairshift.adapting.rows import Rows
from fairshift.adapting.source import Source
from fairshift.auditing.measuring import Measured
from fairshift.auditing.outputs import Outputs, Values, score_reading
from fairshift.auditing.pairs import breaches
from fairshift.errors import listing
from fairshift.metrics.figures import Figures
from fairshift.metrics.site_verdicts import SiteRows, judge_sites, no_promise
from fairshift.metrics.verdict import Judge, Verdict, is_no_better_than_chance, outcome
from fairshift.runs import rules as rulings
from fairshift.runs.rules import FittedRules
from fairshift.runs.verdicts import with_cost
from fairshift.strategies.rule import ESTIMATES_GROUP


def evaluate(source: Source, rows: Rows, ruling: FittedRules, values: Values) -> dict[str, Any]:
    settings, scored, column = rows.settings, rows.scored, source.model.score_column
    decisions, unlimited = decide(rows, ruling), scored.decided(ruling.shared.unlimited)
    readings = {column: score_reading(scored.scores)} if column else {}
    outputs = Outputs(scored.scores, decisions, values, readings)
    measured = Measured(rows.cohort, outputs, settings, stand_ins=unlimited)
    metrics = measured.metrics(rows.columns)
    judge = measured.judge and replace(measured.judge, select=settings.select)

    seen, doubt = _trained_on(source, rows), rulings.doubt([ruling])
    rule = rulings.describe(ruling) | {
        "fitted_on": ["file"],
        "frontier": _frontier(rows, ruling, judge, unlimited),
        "confident": not (seen or doubt) if settings.confidence else None,
        "doubt": doubt,
        "changed": float(np.average(decisions != unlimited, weights=scored.weights)),
        "selection_rate": float(np.average(decisions, weights=scored.weights)),
    }
    verdict = judge and _verdict(judge, measured, metrics["test"], rows, ruling, rule)
    warnings = _notices(source, rows, rule) + seen + rows.warnings + metrics["warnings"]
    if verdict and not (verdict["met"] and rule["confident"] is not False):
        warnings.append(verdict["summary"])
    return metrics | {
        "method": source.model.method,
        "origin": source.origin,
        "budget": verdict,
        "rule": rule,
        "warnings": warnings,
    }


def _frontier(
    rows: Rows, ruling: FittedRules, judge: Judge | None, unlimited: np.ndarray
) -> list[dict[str, Any]]:
    """Without labels, a point's cost is the share of decisions that it changes."""
    scored, labelled = rows.scored, rows.cohort.labelled
    counted = np.bincount(scored.groups, minlength=scored.group_count) >= rows.settings.min_group
    against = scored if labelled else replace(scored, cells=scored.cells + unlimited)
    gap = partial(judge.gap, counted=counted) if judge else None
    points = rulings.frontier([ruling], [ruling.alternatives.answer(against)], gap)
    if labelled:
        return points
    unknown = dict.fromkeys(["accuracy", "balanced_accuracy"])
    return [point | unknown | {"changed": 1 - point["accuracy"]} for point in points]


def _verdict(
    judge: Judge,
    measured: Measured,
    test: Figures,
    rows: Rows,
    ruling: FittedRules,
    rule: dict[str, Any],
) -> Verdict:
    settings = rows.settings
    verdict = judge.audit(measured.total, test)
    judged, no_better = verdict["test"], is_no_better_than_chance(test)
    name = Path(settings.data[0]).name if settings.data else "the DataFrame"
    on_rows = f"on the {test['rows']:,} rows of {name} that fitted"
    sites = _judge_sites(judge, measured, ruling)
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
        verdict["breaches"] = breaches(judge, measured.total, verdict)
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
    if rows.cohort.labelled:
        return with_cost(judge, verdict, measured.total, unlimited)
    before = "" if unlimited["gap"] is None else f", at {judge.shown(unlimited['gap'])},"
    cost = (
        f" It changes {rule['changed']:.1%} of the decisions that the same scores{before} give "
        "with no limit. Without labels, the cost in accuracy is unknown."
    )
    return verdict | {"cost": {"changed": rule["changed"]}, "summary": summary + cost}


def _judge_sites(judge: Judge, measured: Measured, ruling: FittedRules) -> dict[str, Verdict]:
    if len(measured.sites) < 2:
        return {}
    each = {
        site: SiteRows(tally.counts, tally, [tally] * (site in ruling.sites))
        for site, tally in measured.sites.items()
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


def _trained_on(source: Source, rows: Rows) -> list[str]:
    trained = {Path(name).resolve() for name in source.origin.get("data", ())}
    if not any(Path(name).resolve() in trained for name in rows.settings.data):
        return []
    return ["The model was trained on this file, so its accuracy here flatters it."]


def _notices(source: Source, rows: Rows, rule: dict[str, Any]) -> list[str]:
    """How the new model differs from what its user may expect."""
    model, select, notices = source.model, rows.settings.select, []
    group = " and ".join(model.sensitive)
    if rule["group"] == "estimated":
        notices.append(ESTIMATES_GROUP.format(group=group))
    elif rule["group"] and model.architecture:
        notices.append(
            f"The rule is a threshold for each group, so the model now needs {group} at "
            "prediction time."
        )
    if model.sites and not rows.settings.each_site:
        notices.append("This file's one rule takes the place of the sites' own rules.")
    if select and abs(rule["selection_rate"] / select - 1) > rulings.CAPACITY_PLAY - 1:
        notices.append(
            f"The rule selects {rule['selection_rate']:.1%} of these rows, not {select:.1%}: rows "
            "with equal scores are decided alike, and no lots are drawn."
        )
    if source.origin.get("private"):
        notices.append(
            "The scorer was trained under --epsilon. This rule and these figures come from the "
            "file without noise, so this folder has no such guarantee."
        )
    return notices
