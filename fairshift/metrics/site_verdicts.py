"""What a run's verdict says of its sites, where the decisions are made."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairshift.errors import listing
from fairshift.metrics.summary import MOST_SITES_WITH_INTERVALS
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge, Verdict, outcome

_ADAPT = "A site that the rule has not seen gets no promise: fit one there with `fairshift adapt`."


class SiteRows(NamedTuple):
    counts: np.ndarray
    """By (group, label), of the rows that decide which groups count here."""
    tested: Tally
    """Its test rows; or its validation rows, if other sites are held out."""
    fitted: Sequence[Tally] = ()
    """For each fit in which it has a rule of its own, the rows behind that rule."""
    held_out: bool = False


def judge_sites(judge: Judge, sites: Mapping[str, SiteRows]) -> dict[str, Verdict]:
    """`met` is of the rows behind a site's own rule, or else of its test rows. It may be None."""
    few, verdicts = len(sites) <= MOST_SITES_WITH_INTERVALS, {}
    for name, site in sites.items():
        tested = judge.judge(site.tested, judge.counted(site.counts), with_interval=few)
        chosen = judge.least_fair(site.fitted, with_interval=False) if site.fitted else None
        chosen = chosen if chosen and chosen["gap"] is not None else None
        deciding = chosen or tested
        verdicts[name] = {
            "own_rule": bool(chosen),
            "held_out": site.held_out,
            "met": None if deciding["gap"] is None else deciding["met"],
            "refuted": judge.refutes(tested, len(sites)),
            "selection": chosen,
            "test": tested,
        }
    return verdicts


def site_headline(site: Verdict) -> str:
    if site["met"] is None:
        return "lacks two groups to judge"
    if site["refuted"]:
        return "refuted by its test rows" if site["met"] else "not met"
    if site["met"]:
        return "met" if site["test"]["met"] else "met in training, but not on its test rows"
    return "not met" if site["own_rule"] else "not met, which may be chance"


def under_one_rule(judge: Judge, verdict: Verdict, sites: dict[str, Verdict]) -> Verdict:
    """Adds how far the sites lie apart. A held-out site can refute the whole."""
    clearly = [name for name, site in sites.items() if site["refuted"]]
    unseen = [name for name in clearly if sites[name]["held_out"]]
    sentences = [verdict["summary"], _spread(judge, sites)]
    if unseen and verdict["met"] and not verdict["refuted"]:
        sentences.insert(0, f"{judge.subject} does NOT hold at the held-out {listing(unseen)}.")
    if len(clearly) > len(unseen):
        sentences.append(
            f"It clearly misses the budget at {listing(clearly)}; --each-site gives every site a "
            "rule of its own."
        )
    sentences += [_ADAPT] * any(site["held_out"] for site in sites.values())
    return verdict | {
        "refuted": verdict["refuted"] or bool(unseen and verdict["met"]),
        "sites": sites,
        "summary": " ".join(filter(None, sentences)),
    }


def under_own_rules(judge: Judge, verdict: Verdict, sites: dict[str, Verdict]) -> Verdict:
    """The sites' verdicts replace that of the pooled rows, which no rule was asked to meet."""
    own = [name for name, site in sites.items() if site["own_rule"]]
    leaning = [name for name, site in sites.items() if not (site["own_rule"] or site["held_out"])]
    missed = [name for name in own if not sites[name]["met"]]
    refuting = [name for name, site in sites.items() if site["refuted"]]
    whole = {
        "met": bool(own) and not missed,
        "near_constant": verdict["selection"]["near_constant"],
    }
    result = outcome(whole, verdict["no_better_than_chance"])
    where = (
        f"at {listing(missed)}" if missed else f"at {len(own):,} of {len(own + leaning):,} sites"
    )
    finding = f"{result} {where}, by a site's own rule on the rows that fitted it."
    if not own:
        finding = "NOT met at each site: none has rows enough for a rule of its own."
    opening = f"{judge.subject} was {finding}"
    if refuting and result == "met":
        opening = f"{judge.subject} does NOT hold on the test rows of {listing(refuting)}."
        opening += f" It was {finding}"
    sentences = [opening, _spread(judge, sites)]
    if leaning and own:
        sentences.append(
            f"Without two groups of {judge.min_group} rows, these sites get no promise on the "
            f"budget: {listing(leaning)}."
        )
    sentences += [_ADAPT] * any(site["held_out"] for site in sites.values())
    return verdict | {
        "each_site": True,
        "met": result == "met",
        "refuted": bool(refuting) and whole["met"],
        "sites": sites,
        "unjudged_sites": leaning,
        "summary": " ".join(filter(None, sentences)) + judge.too_small(verdict),
    }


def _spread(judge: Judge, sites: dict[str, Verdict]) -> str:
    gaps = [site["test"]["gap"] for site in sites.values() if site["test"]["gap"] is not None]
    if len(gaps) < 2:
        return ""
    ends = " to ".join(sorted(map(judge.shown, (min(gaps), max(gaps)))))
    held_out = any(site["held_out"] for site in sites.values())
    return (
        f"Within single sites, on {'held-out or validation' if held_out else 'test'} rows, it "
        f"runs from {ends}, with a mean of {judge.shown(float(np.mean(gaps)))}."
    )
