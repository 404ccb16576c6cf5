"""Measures the evidence against its budget: over all rows, at each site, and between groups."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from fairshift.criteria import Budget, labels_apart
from fairshift.metrics.compute import SMALL_CELL, Meter
from fairshift.metrics.noisy import NoisyTally
from fairshift.metrics.tally import Tally
from fairshift.metrics.values import Metrics
from fairshift.results.evidence import Evidence
from fairshift.results.gaps import GapMeter, is_no_better_than_chance, refutes
from fairshift.results.results import Results
from fairshift.results.verdict import Breaches, Cause, Cost, Findings, LeftOut, Pair, SiteVerdict
from fairshift.sites.splits import Part

MOST_PAIRS = 10


def gap_meter(evidence: Evidence, budget: Budget, meter: Meter) -> GapMeter:
    budget = budget.turned(evidence.adverse)
    if evidence.rules and isinstance(evidence.test.total, NoisyTally):
        rules = evidence.rules[0]
        return GapMeter(budget, meter, rules.goal.min_group, evidence.select, rules.shared.steering)
    of_rule = bool(evidence.rules)
    return GapMeter(budget, meter, evidence.min_group, evidence.select, of_rule=of_rule)


def deciding_counts(evidence: Evidence, gaps: GapMeter) -> np.ndarray:
    """The sizes, by (group, label), that decide which groups count over all the sites."""
    if evidence.held_out or not evidence.counts:
        return gaps.sizes(evidence.test.total)
    return np.sum(list((evidence.headcounts or evidence.counts).values()), 0)


def find(
    evidence: Evidence, gaps: GapMeter, results: Results, sites: Mapping[str, Tally]
) -> Findings:
    """`results` has the metrics and the rule. `sites` are those with metrics of their own."""
    total, counts = evidence.test.total, deciding_counts(evidence, gaps)
    uncounted = gaps.meter.named(~gaps.counted(counts))
    found = Findings(
        criterion=gaps.budget.kind,
        limit=gaps.budget.limit,
        test=gaps.held_out(total, counts),
        no_better_than_chance=is_no_better_than_chance(results.test),
        small_groups=[
            one for one in evidence.groups if one in {*results.test.small_groups, *uncounted}
        ],
        left_out_groups=uncounted if gaps.min_group > 1 else [],
        left_out=gaps.left_out(total, counts) + _absent(evidence),
    )
    if evidence.kind == "audit" and isinstance(total, NoisyTally) and found.test.gap is not None:
        found.noise = gaps.noise_in(total)
    if evidence.fitted:
        found.selection = gaps.least_fair(evidence.fitted, _steering(evidence))
        found.cost = _cost(evidence, results)
        if isinstance(fitted := evidence.fitted[0], NoisyTally):
            found.noise = gaps.noise_in(fitted)
            # The fitting rows may be released without their labels.
            found.selection.near_constant = found.test.near_constant
        if evidence.rules and evidence.rules[0].each_site:
            found.each_site = True
        found.sites = {
            name: _at_site(evidence, gaps, name, sites, results.site(name))
            for name in sorted(sites)
            if len(sites) > 1 or evidence.kind == "run"
        }
    if found.each_site:
        lacking = found.sites.items()
        found.unjudged_sites = [name for name, one in lacking if not (one.own_rule or one.held_out)]
    elif evidence.kind != "run":
        found.breaches = _breaches(gaps, total, found.small_groups)
    return found


def _breaches(gaps: GapMeter, tally: Tally, small_groups: list[str]) -> Breaches:
    """Which groups make a gap: those large enough to judge, and the small ones apart."""
    groups = gaps.meter.groups
    positions, large = np.arange(len(groups)), ~np.isin(groups, small_groups)
    widths = {
        pair: width
        for pair in combinations(positions.tolist(), 2)
        if not np.isnan(width := gaps.width(tally, np.isin(positions, pair)))
    }
    widest_first = sorted(widths, key=lambda pair: -widths[pair])
    compared = [pair for pair in widest_first if large[list(pair)].all()]
    over = [pair for pair in compared if not gaps.budget.allows(widths[pair])]

    def measured(one: int, other: int) -> Pair:
        gap = gaps.gap(tally, np.isin(positions, [one, other]))
        own = gap.model_dump(include={"gap", "ratio", "interval", "met"}, exclude_unset=True)
        return Pair(groups=(groups[one], groups[other]), **own)

    rates = tally.rates(gaps.budget.compared).sum(0)
    pairs = [measured(*sorted(pair, key=lambda at: -rates[at])) for pair in over[:MOST_PAIRS]]
    for pair in pairs:
        pair.refuted = refutes(pair, gaps.budget, len(compared))
    small = []
    for at in positions[~large].tolist():
        others = [sum(pair) - at for pair in widest_first if at in pair]
        if others := [other for other in others if large[other]] or others:
            small.append(measured(at, others[0]))
    return Breaches(
        among_large=gaps.gap(tally, large) if large.sum() > 1 else None,
        compared=len(compared),
        over=len(over),
        pairs=pairs,
        small=small,
    )


def _at_site(
    evidence: Evidence, gaps: GapMeter, name: str, sites: Mapping[str, Tally], metrics: Metrics
) -> SiteVerdict:
    tally, held_out, places = sites[name], name in evidence.held_out, len(sites)
    counts = gaps.sizes(tally)
    if not held_out:
        counts = (evidence.headcounts or evidence.counts).get(name, counts)
    test = gaps.held_out(tally, counts, with_interval=bool(metrics.intervals), places=places)
    fitted = None
    if own := evidence.fitted_at.get(name):
        fitted = gaps.least_fair(own, with_interval=False, places=places)
        fitted = None if fitted.gap is None else fitted
    deciding = fitted or test
    lacks_rule = any(rules.each_site for rules in evidence.rules) and not (fitted or held_out)
    is_lacking = lacks_rule or deciding.gap is None
    # A few test rows of a label would often seem to be decided at random.
    can_tell = tally.counts.sum(0).min() >= SMALL_CELL
    return SiteVerdict(
        own_rule=bool(fitted),
        held_out=held_out,
        met=None if deciding.gap is None else deciding.met,
        refuted=refutes(test, gaps.budget, places),
        selection=fitted,
        test=test,
        cause=_cause(gaps, tally, counts, lacks_rule=lacks_rule) if is_lacking else None,
        no_better_than_chance=bool(can_tell and is_no_better_than_chance(metrics)),
        left_out=gaps.left_out(tally, counts) + _absent(evidence),
    )


def _steering(evidence: Evidence) -> list[list[int] | None]:
    """A rule that is fitted on the validation rows alone takes its groups' sizes from all rows."""
    return [
        one.shared.steering if one.parts == [Part.VALIDATION] else None for one in evidence.rules
    ]


def _absent(evidence: Evidence) -> list[LeftOut]:
    return [
        LeftOut(group=name, lacks="rows", counted=False, gap=None, within=False)
        for name in evidence.absent_groups
    ]


def _cause(gaps: GapMeter, tally: Tally, counts: np.ndarray, *, lacks_rule: bool) -> Cause:
    if isinstance(tally, NoisyTally):
        return "noise"
    large, least = counts[counts.sum(1) >= gaps.min_group], gaps.min_group if gaps.of_rule else 1
    labels = labels_apart(gaps.budget.criterion)
    lacking = [label for label in labels if np.count_nonzero(large[:, label] >= least) < 2]
    if np.count_nonzero(counts.sum(1)) < 2:
        return "one_group"
    if not counts.sum(0)[labels].all():
        return "one_label"
    if len(large) < 2:
        return "small_groups"
    if lacking:
        return "no_positives" if lacking[0] else "no_negatives"
    return "fitting_rows" if lacks_rule else "test_rows"


def _cost(evidence: Evidence, results: Results) -> Cost:
    if not evidence.labelled:
        return Cost(changed=evidence.changed)
    unlimited, total = results.rule and results.rule.unlimited, evidence.test.total
    return Cost(
        accuracy=total.accuracy(),
        unlimited_accuracy=unlimited.accuracy if unlimited else None,
        constant_accuracy=total.rows.sum(0).max() / total.rows.sum(),
    )
