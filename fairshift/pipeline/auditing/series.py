"""What a chain of audits hands on: the budgets to keep, and each folder's headline metrics."""

from collections.abc import Iterable

from fairshift.criteria import Budget
from fairshift.metrics.compute import CRITERION_OF
from fairshift.metrics.values import Metrics
from fairshift.notices import Notice
from fairshift.pipeline.auditing.earlier import Earlier
from fairshift.report.gaps import as_shown
from fairshift.results.drift import Checkup, Figure, InheritedLimit, Standing, WatchedLimit
from fairshift.results.evaluation import meter_for
from fairshift.results.evidence import Evidence
from fairshift.results.gaps import GapMeter, refutes
from fairshift.results.results import Results
from fairshift.results.verdict import Gap, Verdict

HEADLINES = "selection_rate", "accuracy", "auroc", *CRITERION_OF


def watch(limit: InheritedLimit, evidence: Evidence) -> WatchedLimit:
    budget, terms = limit.parsed.turned(evidence.adverse), limit.model_dump()
    if budget.needs_labels and not evidence.labelled:
        gap = Gap(gap=None, interval=None, met=False, undefined=Notice.of("no_labels"))
        return WatchedLimit(**terms, standing="unjudged", now=gap)
    meter = GapMeter(budget, meter_for(evidence), limit.min_group, of_rule=limit.of_rule)
    by_site = limit.each_site and len(evidence.test.sites) > 1
    tallies = evidence.test.sites if by_site else {"": evidence.test.total}
    gaps = {name: meter.held_out(one, meter.sizes(one)) for name, one in tallies.items()}
    broken = [name for name, gap in gaps.items() if refutes(gap, budget, len(gaps))]
    worst = max(broken or gaps, key=lambda name: _width(gaps[name]))
    standing: Standing = "broken" if broken else "kept" if gaps[worst].met else "unclear"
    if gaps[worst].gap is None:
        standing = "unjudged"
    return WatchedLimit(**terms, standing=standing, now=gaps[worst], site=worst or None)


def series(earlier: Earlier, results: Results, limits: list[WatchedLimit]) -> list[Checkup]:
    then = earlier.results
    *older, last = (then.drift and then.drift.series) or [_checkup(then, [])]
    last = last.model_copy(update={"name": earlier.folder.name})
    return [*older, last, _checkup(results, limits)]


def _checkup(results: Results, limits: Iterable[WatchedLimit]) -> Checkup:
    metrics = _headlines(as_shown(results.baseline))
    judged = [(one.parsed, one.now) for one in limits]
    if results.baseline is results.test:
        judged += [(one.budget, _as_judged(one)) for one in results.verdicts]
    for budget, gap in judged:
        if gap.gap is not None:
            metrics[budget.figure] = _figure(budget, gap.gap, gap)
    return Checkup(name=None, rows=results.baseline.rows, metrics=metrics)


def _headlines(metrics: Metrics) -> dict[str, Figure]:
    return {
        name: Figure(value=value, interval=metrics.intervals.get(name))
        for name in HEADLINES
        if (value := metrics[name]) is not None
    }


def _as_judged(verdict: Verdict) -> Gap:
    """Under the sites' own rules, the least fair site's."""
    own = [site.test for site in verdict.sites.values() if verdict.each_site and site.own_rule]
    return max(own, key=_width, default=verdict.test)


def _figure(budget: Budget, width: float, gap: Gap) -> Figure:
    if budget.kind != "ratio":
        return Figure(value=width, interval=gap.interval)
    interval = gap.interval and (1 - gap.interval[1], 1 - gap.interval[0])
    return Figure(value=1 - width, interval=interval)


def _width(gap: Gap) -> float:
    return -1 if gap.gap is None else gap.gap
