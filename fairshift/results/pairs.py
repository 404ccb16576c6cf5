"""Which groups make a gap: those large enough to judge, and the small ones apart."""

from itertools import combinations
from typing import Any

import numpy as np

from fairshift.criteria import Budget
from fairshift.metrics.figures import figures, small_groups
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge, Verdict, outcome

MOST_PAIRS, MOST_PAIRS_SAID = 10, 3
_FIGURES = [Budget.parse(f"{kind}=1") for kind in ("dp", "ratio", "eopp", "eo")]


def among_large_groups(
    tally: Tally, groups: list[str], *, adverse: bool, min_group: int, labelled: bool
) -> dict[str, Any]:
    """Each gap, and the impact ratio, without the groups that are too small for it.

    A figure is absent if none is, or if fewer than two would be left.
    """
    found = {}
    for budget in _FIGURES:
        small = small_groups(tally, groups, budget.criterion, min_group)
        if small and (labelled or budget.criterion == "dp"):
            kept = Tally(sums=tally.sums * ~np.isin(groups, small)[:, None, None])
            own = figures(kept, groups, adverse=adverse)
            if own[budget.figure] is not None:
                found[budget.figure] = {
                    "value": own[budget.figure],
                    "interval": own["intervals"][budget.figure],
                    "without": small,
                }
    return found


def breaches(judge: Judge, tally: Tally, verdict: Verdict) -> dict[str, Any]:
    """The pairs of large groups that miss the limit, and each small group's widest pair."""
    positions = np.arange(len(judge.groups))
    large = ~np.isin(judge.groups, verdict["small_groups"])
    gaps = {
        pair: gap
        for pair in combinations(positions.tolist(), 2)
        if not np.isnan(gap := judge.gap(tally, np.isin(positions, pair)))
    }
    widest_first = sorted(gaps, key=lambda pair: -gaps[pair])
    compared = [pair for pair in widest_first if large[list(pair)].all()]
    over = [pair for pair in compared if not judge.budget.allows(gaps[pair])]

    def judged(pair: list[int]) -> dict[str, Any]:
        found = judge.judge(tally, np.isin(positions, pair))
        own = {key: found[key] for key in ("gap", "ratio", "interval", "met") if key in found}
        return {"groups": [judge.groups[at] for at in pair]} | own

    rates = tally.rates(judge.budget.criterion).sum(0)
    pairs = [judged(sorted(pair, key=lambda at: -rates[at])) for pair in over[:MOST_PAIRS]]
    small = []
    for at in positions[~large].tolist():
        others = [sum(pair) - at for pair in widest_first if at in pair]
        if others := [other for other in others if large[other]] or others:
            small.append(judged([at, others[0]]))
    return {
        "among_large": judge.judge(tally, large) if large.sum() > 1 else None,
        "compared": len(compared),
        "over": len(over),
        "pairs": [pair | {"refuted": judge.refutes(pair, len(compared))} for pair in pairs],
        "small": small,
    }


def summary(judge: Judge, verdict: Verdict) -> str:
    """Leads with the groups that are large enough to judge, though the verdict may count all."""
    found, whole = verdict["breaches"], verdict["test"]
    if len(judge.groups) < 3 or not (large := found["among_large"]) or large["gap"] is None:
        return str(verdict["summary"])
    figure = "ratio" if "ratio" in whole else "gap"
    only_small = large["met"] and not whole["met"]
    sentences = [
        f"{judge.subject} was {outcome(whole)}"
        + ", but only because of groups too small to judge" * only_small
        + ".",
        "Among the groups large enough to judge, the" if verdict["small_groups"] else "The",
        f"{figure} is {judge.describe(large, in_full=True)}.",
    ]
    if pairs := found["pairs"][:MOST_PAIRS_SAID]:
        named = [f"{' and '.join(one['groups'])} ({judge.shown(one['gap'])})" for one in pairs]
        rest = found["over"] - len(pairs)
        sentences.append(f"Pairs that miss it: {'; '.join(named)}{f'; {rest} more' * bool(rest)}.")
    elif not large["met"]:
        sentences.append("No one pair misses it: its two rates differ most between other groups.")
    if small := judge.too_small(verdict).strip():
        sentences.append(small)
    if whole["gap"] is not None and judge.shown(whole["gap"]) != judge.shown(large["gap"]):
        sentences.append(f"With the small groups that count, it is {judge.shown(whole['gap'])}.")
    return " ".join(sentences)
