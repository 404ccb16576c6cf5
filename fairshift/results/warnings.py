"""What a reader of the results should know beside the verdict."""

import math
from collections.abc import Iterator

from fairshift.metrics.tally import Tally
from fairshift.notices import Message, Notice
from fairshift.results.evidence import Evidence, NoisyTraining
from fairshift.results.results import Results
from fairshift.results.rules import RuleSummary, shortfalls
from fairshift.results.verdict import IN_WORDS
from fairshift.sites.splits import Part

CAPACITY_PLAY = 1.05
"""The factor by which a rule may miss its capacity without a warning."""
ENOUGH_FOR_NOISE = 100
"""Training wants this many standard deviations of its noise in rows of the rarer label."""
UNLIKE_SHARE, UNLIKE_ERRORS = 0.15, 3
"""A saved model is unlike those measured if its rarer decision's share differs by this much of
itself, and by this many standard errors."""


def warnings(evidence: Evidence, results: Results) -> Iterator[Message]:
    if results.rule and evidence.origin:
        yield from _of_new_rule(evidence, results.rule)
    yield from evidence.warnings
    yield from _of_privacy(evidence)
    if own := results.with_own_rules:
        yield Notice.of("with_own_rules", accuracy=own.accuracy, selected=own.selection_rate)
    if not evidence.training:
        yield from _of_direction(results)
    yield from _of_audit(evidence, results)
    yield from results.test.notes
    if evidence.training and not evidence.training.calibrated:
        yield Notice.of("uncalibrated")
    if evidence.missing:
        yield Notice.of("missing_sites", reasons=dict(evidence.missing))
    if evidence.too_many_sites:
        yield Notice.of("too_many_sites")
    if evidence.final_fit:
        yield from unlike_the_folds(evidence.final_fit, evidence.test.total)
    if results.rule:
        yield from _of_rule(evidence, results, results.rule)
    if (verdict := results.budget) and (verdict.status in ("missed", "partial") or not verdict.met):
        yield IN_WORDS


def unlike_the_folds(saved: Tally, tested: Tally) -> Iterator[Notice]:
    """No test row measured the fit on all rows, so it should at least decide like the others."""
    own, measured = (float(one.selected.sum() / one.rows.sum()) for one in (saved, tested))
    rarer = max(min(own, 1 - own), min(measured, 1 - measured))
    error = math.sqrt(rarer * (1 - rarer) / min(saved.rows.sum(), tested.rows.sum()))
    if abs(own - measured) > max(UNLIKE_SHARE * rarer, UNLIKE_ERRORS * error):
        yield Notice.of("unlike_the_folds", own=own, measured=measured)


def _of_audit(evidence: Evidence, results: Results) -> Iterator[Notice]:
    top, selected = evidence.top, results.test.selection_rate or 0
    if top and not top / CAPACITY_PLAY <= selected <= top * CAPACITY_PLAY:
        yield Notice.of("tied_at_the_top", selected=selected, select=top)
    if evidence.reference in evidence.groups and not results.test.impact_reference:
        yield Notice.of("unfavoured_reference", groups=[evidence.reference])


def _of_direction(results: Results) -> Iterator[Notice]:
    """A user's own model may count the other outcome as the positive."""
    highest = {metric: high for metric, (_, high) in results.test.intervals.items()}
    if highest.get("auroc", 1) < 0.5:
        yield Notice.of("inverted_scores")
    elif highest.get("balanced_accuracy", 1) < 0.5:
        yield Notice.of("inverted_decisions")


def _of_rule(evidence: Evidence, results: Results, rule: RuleSummary) -> Iterator[Notice]:
    is_run = evidence.kind == "run"
    if rule.doubt:
        unsure = shortfalls(evidence.rules)
        yield Notice.of(
            "not_confident",
            confidence=rule.confidence,
            doubt=rule.doubt,
            sites=sorted(unsure.keys() - {""}),
            needed=max(unsure.values()),
            sets_aside=is_run,
        )
    elif (
        is_run
        and not rule.confidence
        and any(Part.TRAIN not in one.parts for one in evidence.rules)
    ):
        yield Notice.of("overfits")
    if (by_lot := evidence.rules[-1].shared.by_lot) and not rule.own_rules:
        yield Notice.of("costly_ties", **by_lot.model_dump(), by_adapting=not _draws_lots(evidence))
    selected, ends = results.test.selection_rate, results.test.intervals.get("selection_rate")
    if not (rule.select and ends and selected is not None):
        return
    if results.budget and results.budget.reason == "off_capacity":
        return
    low, high = ends if is_run else (selected, selected)
    if not low / CAPACITY_PLAY <= rule.select <= high * CAPACITY_PLAY:
        yield Notice.of(
            "missed_capacity" if is_run else "tied_at_capacity",
            selected=selected,
            select=rule.select,
        )


def _draws_lots(evidence: Evidence) -> bool:
    """Whether this very command could. It takes rows that lie in one file."""
    return evidence.kind != "run" and not evidence.privacy


def _of_new_rule(evidence: Evidence, rule: RuleSummary) -> Iterator[Notice]:
    """How an adapted model differs from what its user may expect."""
    assert evidence.origin
    if rule.group == "estimated":
        yield Notice.of("estimates_group", sensitive=list(evidence.sensitive))
    elif rule.group and evidence.origin.method:
        yield Notice.of("needs_group", sensitive=list(evidence.sensitive))
    if evidence.origin.private:
        yield Notice.of("private_origin")
    if evidence.on_training_rows:
        yield Notice.of("on_training_rows")


def _of_privacy(evidence: Evidence) -> Iterator[Notice]:
    """Each is judged from noisy sums, and so costs no privacy."""
    if not ((privacy := evidence.privacy) and privacy.delta):
        return
    if evidence.training and (noisy := evidence.training.noisy):
        yield from _of_noisy_training(noisy, privacy.delta, privacy.honest_sites)
    if privacy.unit == "person":
        yield Notice.of("counts_people")
    if sites := [name for name, tally in evidence.test.sites.items() if tally.is_suppressed]:
        yield Notice.of("suppressed_sites", sites=sites)
    if evidence.test.total.is_suppressed:
        yield Notice.of("suppressed_test")


def _of_noisy_training(noisy: NoisyTraining, delta: float, honest_sites: int) -> Iterator[Notice]:
    if noisy.rarer_rows < (enough := ENOUGH_FOR_NOISE * noisy.noise_std):
        yield Notice.of(
            "few_for_epsilon", rarer=noisy.rarer_rows, enough=enough, can_share=honest_sites == 1
        )
    if delta * noisy.rows > 1:
        better = 10 ** math.floor(-math.log10(10 * noisy.rows))
        yield Notice.of("large_delta", delta=delta, count=noisy.rows, better=better)
    for column in noisy.at_the_ends:
        yield Notice.of("at_the_ends", column=column)
