"""The one verdict. `_tests` is the table of docs/methods.md: the first that applies wins."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fairshift.results.context import Kind
from fairshift.results.gaps import refutes, widened
from fairshift.results.rules import RuleSummary
from fairshift.results.verdict import IN_WORDS, Findings, Gap, LeftOut, Reason, Status, Verdict

TOO_WIDE = 2
"""An interval that passes so many times the limit shows too little."""
CLEAR_OF_NOISE = 2
"""Noise passes this many times `Findings.noise` in about 1 of 100 releases."""
LEAST_ROOM = 0.2
"""The share of the limit by which more rows are to tell a gap from it."""


@dataclass(frozen=True)
class Claim:
    """Some rows for which the limit is claimed: all of them, or one site's."""

    site: str | None
    held_out: Gap
    fitted: Gap | None
    left_out: list[LeftOut]
    at_chance: bool
    places: int = 1
    """How many sites it is one of."""

    @property
    def near_constant(self) -> bool:
        return self.held_out.near_constant or bool(self.fitted and self.fitted.near_constant)

    @property
    def off_capacity(self) -> bool:
        return self.held_out.off_capacity or bool(self.fitted and self.fitted.off_capacity)

    @property
    def is_over(self) -> bool:
        return bool(self.fitted and self.fitted.gap is not None and not self.fitted.met)

    @property
    def is_degenerate(self) -> bool:
        off_capacity = bool(self.fitted and self.fitted.off_capacity)
        return self.near_constant or self.at_chance or off_capacity

    @property
    def highest(self) -> float:
        """The widest gap that the held-out rows leave possible."""
        ends = widened(self.held_out, self.places)
        return ends[1] if ends else math.inf


def judge(found: Findings, kind: Kind, rule: RuleSummary | None) -> Verdict:
    """The verdict on a run, an audit, a repair or an adaptation."""
    status, reason, claims = next(one for one in _tests(found, kind, rule) if one[2])
    by_interval = reason in ("too_wide", "not_for_new_rows")
    claims.sort(key=lambda one: -(one.highest if by_interval else one.held_out.gap or 0))
    claims.sort(key=lambda one: one.site is not None)
    # One held-out site is all the test rows, and is better named.
    named = [claim for claim in claims if claim.site is not None]
    alone = named and named[0].held_out.gap == claims[0].held_out.gap
    verdict = Verdict(
        **{name: getattr(found, name) for name in found.model_fields_set},
        status=status,
        reason=reason,
        where=[str(claim.site) for claim in named] if alone and status != "met" else [],
        rows_needed=_rows_needed(claims[0], reason, found.budget.gap),
        met=found.test.met,
        summary=IN_WORDS,
    )
    if kind != "audit":
        holds, (whole, sites) = _holds(found), _claims(found, kind)
        degenerate = any(claim.is_degenerate for claim in (whole, *sites))
        verdict.met = holds and not (degenerate or _is_too_noisy(found))
        verdict.refuted = kind == "run" and holds and _is_refuted(found)
    return verdict


def _tests(
    found: Findings, kind: Kind, rule: RuleSummary | None
) -> Iterator[tuple[Status, Reason, list[Claim]]]:
    """Each status and reason, with the claims to which it applies."""
    budget, (whole, sites) = found.budget, _claims(found, kind)
    # Under the sites' own rules, no rule was asked to limit the pooled rows' gap.
    claims = sites if found.each_site else [whole, *sites]

    def where(applies: Callable[[Claim], object], among: list[Claim] = claims) -> list[Claim]:
        return [claim for claim in among if applies(claim)]

    over_by_noise = kind == "audit" and _is_over_by_noise(found)
    if not over_by_noise:
        yield "missed", "over_limit", where(lambda one: one.is_over)
    yield "missed", "no_better_than_chance", where(lambda one: one.at_chance, [whole, *sites])
    yield "missed", "near_constant", where(lambda one: one.near_constant, [whole, *sites])
    yield "missed", "refuted", where(lambda one: refutes(one.held_out, budget, one.places))
    yield "missed", "off_capacity", where(lambda one: one.off_capacity, [whole, *sites])
    if kind != "audit" and not _holds(found):
        yield "missed", "not_applied", [whole]

    uncovered = where(lambda one: not all(group.within for group in one.left_out))
    for name in found.unjudged_sites:
        if not found.sites[name].test.met:
            uncovered.append(_claim_at(found, name))
    if found.each_site or found.test.gap is not None:
        yield "partial", "left_out", uncovered

    yield (
        "inconclusive",
        "undefined",
        where(lambda one: one.held_out.gap is None or one.held_out.unmeasured),
    )
    if over_by_noise or _is_too_noisy(found):
        yield "inconclusive", "too_noisy", [whole]
    yield "inconclusive", "over_by_chance", where(lambda one: not one.held_out.met)
    if kind in ("run", "audit") or not rule:
        yield "inconclusive", "too_wide", where(lambda one: one.highest > TOO_WIDE * budget.gap)
    elif rule.on_training_rows or rule.confident is False:
        yield "inconclusive", "not_for_new_rows", [whole]
    elif not rule.confident:
        # These rows fitted the rule, so the gap and its sampling error must fit in the limit.
        yield "inconclusive", "not_for_new_rows", where(lambda one: one.highest > budget.gap)
    yield "met", "within_limit", [whole]


def _claims(found: Findings, kind: Kind) -> tuple[Claim, list[Claim]]:
    """That of all the rows, and those of the sites that have their own rule or were held out."""
    fitted = found.test if kind == "audit" else found.selection
    whole = Claim(None, found.test, fitted, found.left_out, found.no_better_than_chance)
    names = [name for name, site in found.sites.items() if site.own_rule or site.held_out]
    return whole, [_claim_at(found, name) for name in names]


def _claim_at(found: Findings, name: str) -> Claim:
    site, places = found.sites[name], len(found.sites)
    return Claim(name, site.test, site.selection, site.left_out, site.no_better_than_chance, places)


def _holds(found: Findings) -> bool:
    """Whether the limit was applied, and holds on the rows that fitted the rules."""
    if not found.each_site:
        return bool(found.selection and found.selection.met)
    own = [site.met for site in found.sites.values() if site.own_rule]
    return bool(own) and all(own)


def _is_refuted(found: Findings) -> bool:
    if found.each_site:
        return any(site.refuted for site in found.sites.values())
    unseen = any(site.refuted and site.held_out for site in found.sites.values())
    return unseen or refutes(found.test, found.budget)


def _is_too_noisy(found: Findings) -> bool:
    return found.noise is not None and found.noise > found.budget.gap


def _is_over_by_noise(found: Findings) -> bool:
    """Whether the gap is over the limit by no more than privacy noise could explain."""
    gap = found.test
    if found.noise is None or gap.gap is None or gap.met or refutes(gap, found.budget):
        return False
    return gap.gap <= found.budget.gap + CLEAR_OF_NOISE * found.noise


def _rows_needed(claim: Claim, reason: Reason, limit: float) -> int | None:
    """To two digits. An interval narrows with the square root of the rows."""
    gap, rows = claim.held_out.gap, claim.held_out.rows
    if gap is None or not rows or not limit or math.isinf(claim.highest):
        return None
    rooms = {
        "over_by_chance": gap - limit,
        "too_wide": TOO_WIDE * limit - gap,
        "not_for_new_rows": (1 - LEAST_ROOM) * limit,  # As a confidence would use it.
    }
    if reason not in rooms:
        return None
    needed = rows * ((claim.highest - gap) / max(rooms[reason], LEAST_ROOM * limit)) ** 2
    if needed <= rows:
        return None
    step = 10 ** max(int(math.log10(needed)) - 1, 0)
    return int(step * math.ceil(needed / step))
