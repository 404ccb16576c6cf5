"""The last releases of a private run. Test and validation rows pay from their own epsilon."""

from dataclasses import replace

from fairshift.metrics.compute import Ranking
from fairshift.metrics.noisy import NoisyTally
from fairshift.models.rule import Rule
from fairshift.plan import Plan
from fairshift.protocol.releases import Decisions, Scores
from fairshift.results.evidence import Evidence, NoisyTraining, Tallies
from fairshift.runs.evidence import of_run
from fairshift.server.private.asker import Ask
from fairshift.server.private.training import Outcome, part_shares
from fairshift.sites.splits import Part

FOR_DECISIONS = 0.55
"""The share of a part's cost for its decisions. The rest is for the AUROC."""


def collect_privately(plan: Plan, outcome: Outcome) -> Evidence:
    asker = outcome.asker
    asks = [ask for part in (Part.VALIDATION, Part.TEST) for ask in _asks(plan, outcome, part)]
    checked, checked_scores, decided, scores = asker.once("figures", "last", *asks)
    validation = Tallies(
        NoisyTally.of_release(checked.values, checked.spread),
        ranking=Ranking.of_release(checked_scores.values[0], checked_scores.spread),
    )
    each = zip(asker.sites([Part.TEST]), decided.values, strict=True) if asks[2].by_site else ()
    sites = {site: NoisyTally.of_release(own, decided.spread) for site, own in each}
    total = decided.values.sum(0) if sites else decided.values
    tested = NoisyTally.of_release(total, asker.spread(asks[2].share, [Part.TEST]))
    test = Tallies(tested, sites, Ranking.of_release(scores.values[0], scores.spread))
    noisy = NoisyTraining(
        rows=outcome.counts.sum() / part_shares(asker)[Part.TRAIN],
        rarer_rows=outcome.counts.sum(0).min(),
        noise_std=asker.spread(1),
        at_the_ends=outcome.at_the_ends,
    )
    evidence = of_run(plan, asker.setup, [outcome.model], test, validation, noisy)
    return replace(evidence, fitted=[outcome.checked] if outcome.checked else [])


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
