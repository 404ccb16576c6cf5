"""What a run's verdict says of its sites, where the decisions are made."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairshift.errors import listing
from fairshift.metrics.noisy import NoisyTally
from fairshift.metrics.summary import MOST_SITES_WITH_INTERVALS
from fairshift.metrics.tally import Tally
from fairshift.metrics.verdict import Judge, Verdict, outcome

_CAUSES = {
    "one_group": "has rows of one group only",
    "one_label": "has one value of the label only",
    "small_groups": "lacks two groups of {min_group} rows",
    "no_negatives": "lacks two groups with negative rows",
    "no_positives": "lacks two groups with positive rows",
    "fitting_rows": "has too few of the rows that rules are fitted on",
    "test_rows": "has too few test rows",
    "noise": "has too few rows for the noise",
}
"""Why a site has no verdict, or no rule of its own, by the `cause` that is stored."""
_ADAPT = "A site that the rule has not seen gets no promise: fit one there with `fairshift adapt`."


class SiteRows(NamedTuple):
    counts: np.ndarray
    """By (group, label), of the rows that decide which groups count here."""
    tested: Tally
    """Its test rows; or its validation rows, if other sites are held out."""
    fitted: Sequence[Tally] = ()
    """For each fit in which it has a rule of its own, the rows behind that rule."""
    held_out: bool = False


def judge_sites(
    judge: Judge, sites: Mapping[str, SiteRows], *, each_site: bool = False
) -> dict[str, Verdict]:
    """`met` is of the rows behind a site's own rule, or else of its test rows. It may be None."""
    few, verdicts = len(sites) <= MOST_SITES_WITH_INTERVALS, {}
    for name, site in sites.items():
        tested = judge.judge(site.tested, judge.counted(site.counts), with_interval=few)
        chosen = judge.least_fair(site.fitted, with_interval=False) if site.fitted else None
        chosen = chosen if chosen and chosen["gap"] is not None else None
        deciding = chosen or tested
        lacks_rule = each_site and not (chosen or site.held_out)
        is_lacking = lacks_rule or deciding["gap"] is None
        verdicts[name] = {
            "own_rule": bool(chosen),
            "held_out": site.held_out,
            "met": None if deciding["gap"] is None else deciding["met"],
            "refuted": judge.refutes(tested, len(sites)),
            "selection": chosen,
            "test": tested,
            "cause": _cause(judge, site, lacks_rule=lacks_rule) if is_lacking else None,
        }
    return verdicts


def _cause(judge: Judge, site: SiteRows, *, lacks_rule: bool) -> str:
    if isinstance(site.tested, NoisyTally):
        return "noise"
    large = site.counts[judge.counted(site.counts)]
    labels = {"dp": [], "eopp": [1], "eo": [1, 0]}[judge.budget.criterion]
    lacking = [label for label in labels if np.count_nonzero(large[:, label]) < 2]
    if np.count_nonzero(site.counts.sum(1)) < 2:
        return "one_group"
    if not site.counts.sum(0)[labels].all():
        return "one_label"
    if len(large) < 2:
        return "small_groups"
    if lacking:
        return "no_positives" if lacking[0] else "no_negatives"
    return "fitting_rows" if lacks_rule else "test_rows"


def lack_of(site: Verdict, min_group: int | str = "--min-group") -> str:
    """What follows the site's name in a sentence. Formats 1 and 2 stored no cause."""
    return _CAUSES.get(site.get("cause", ""), "has too little to compare").format(
        min_group=min_group
    )


def without_rules(sites: Mapping[str, Verdict], min_group: int | str = "--min-group") -> str:
    """The sites that trained and have no rule of their own, gathered by the cause."""
    by_lack: dict[str, list[str]] = {}
    for name, site in sites.items():
        if not (site["own_rule"] or site["held_out"]):
            by_lack.setdefault(lack_of(site, min_group), []).append(name)
    return "; ".join(
        f"{listing(names)}, {'each of which' if names[1:] else 'which'} {lack}"
        for lack, names in by_lack.items()
    )


def no_promise(judge: Judge, sites: Mapping[str, Verdict]) -> str:
    named = without_rules(sites, judge.min_group)
    return f"These sites get no promise on the budget: {named}." if named else ""


def site_headline(site: Verdict) -> str:
    if site["met"] is None:
        return f"not judged: it {lack_of(site)}"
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
        finding = "NOT met at each site: none has a rule of its own."
    opening = f"{judge.subject} was {finding}"
    if refuting and result == "met":
        opening = f"{judge.subject} does NOT hold on the test rows of {listing(refuting)}."
        opening += f" It was {finding}"
    sentences = [opening, _spread(judge, sites), no_promise(judge, sites)]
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
