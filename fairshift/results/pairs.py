"""Which groups make a gap: those large enough to judge, and the small ones apart."""

from itertools import combinations

import numpy as np

from fairshift.metrics.tally import Tally
from fairshift.results.gaps import GapMeter, refutes
from fairshift.results.verdict import Breaches, Pair

MOST_PAIRS = 10


def breaches(gaps: GapMeter, tally: Tally, small_groups: list[str]) -> Breaches:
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
