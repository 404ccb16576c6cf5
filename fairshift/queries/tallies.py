"""What a scorer and a rule decide, as the sums from which every metric comes."""

import math
from collections.abc import Collection, Sequence
from typing import Literal, Self

import numpy as np

from fairshift.metrics.people import PERSON_SUMS
from fairshift.metrics.tally import BINS, SUMS, Tally
from fairshift.models.rule import Rule, decide_by_site
from fairshift.packing import Arrays, Shapes
from fairshift.queries.query import Query, Request, of_sites
from fairshift.queries.stack import Stack

UNSOUND = "its tally does not add up"


class TallyQuery(Query):
    """The arrays of a `Tally`, as (part, group, label)."""

    kind: Literal["tallies"] = "tallies"
    rule: Rule | None
    """With None, the rows come with their decisions."""
    site_rules: dict[str, Rule] = {}
    """Each takes the place of `rule` at its site."""
    histograms: bool = False
    people: bool = False
    ranks: tuple[np.ndarray, np.ndarray] | None = None
    """For scores that are no probabilities: some in order, and what is tallied from each on."""

    def shapes(self, request: Request) -> Shapes:
        cells = len(request.parts), request.groups, 2
        sizes = {"sums": SUMS}
        if self.histograms:
            sizes["histogram"] = BINS
        if self.people:
            sizes["people"] = PERSON_SUMS
        return {name: (*cells, size) for name, size in sizes.items()}

    def compute(self, stack: Stack) -> Arrays:
        request, scores = stack.request, stack.scores
        if self.ranks:
            scores = self.ranks[1][self.ranks[0][1:].searchsorted(scores, "right")]
        return Tally.of(
            scores,
            self.decisions(stack),
            stack.places * 2 * request.groups + stack.cells,
            (len(request.sites), len(request.parts), request.groups),
            histogram=self.histograms,
            weights=stack.weights,
            subjects=stack.subjects if self.people else None,
        ).arrays

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        """No sum is negative, and no cell has more decisions or scores than rows."""
        cells = sums["sums"]
        sound = (cells >= 0).all(-1) & (cells[..., 1:3] <= cells[..., :1]).all(-1)
        if self.histograms:
            # Weights are added in another order for the histogram.
            whole = np.isclose(sums["histogram"].sum(-1), cells[..., 0], rtol=1e-9, atol=0.1)
            sound &= (sums["histogram"].min(-1) >= 0) & whole
        if self.people:
            sound &= sums["people"].min(-1) >= 0
        return None if sound.all() else UNSOUND

    def narrowed(self, sites: Collection[str]) -> Self:
        if not self.site_rules:
            return self
        return self.model_copy(update={"site_rules": of_sites(self.site_rules, sites)})

    def decisions(self, stack: Stack) -> np.ndarray:
        if self.rule is None:
            assert stack.holdings.rows.decisions is not None
            return stack.holdings.rows.decisions[stack.rows]
        estimates = any(rule.estimates_group for rule in (self.rule, *self.site_rules.values()))
        rows = stack.scores, stack.cells // 2, stack.memberships if estimates else None, stack.draws
        if not self.site_rules:
            return self.rule.decide(*rows)
        rules = [self.site_rules.get(site, self.rule) for site in stack.sites]
        return decide_by_site(rules, stack.owners, *rows)


class ChangeQuery(Query):
    """How two ways of deciding differ, by (group, label, earlier decision, later decision)."""

    kind: Literal["changes"] = "changes"
    before: TallyQuery
    after: TallyQuery

    def shapes(self, request: Request) -> Shapes:
        return dict.fromkeys(["masses", "counts"], (request.groups, 2, 2, 2))

    def compute(self, stack: Stack) -> Arrays:
        shape = len(stack.sites), stack.request.groups, 2, 2, 2
        cells = stack.owners * 2 * stack.request.groups + stack.cells
        places = 4 * cells + 2 * self.before.decisions(stack) + self.after.decisions(stack)
        return {
            name: np.bincount(places, weights, math.prod(shape)).reshape(shape).astype(float)
            for name, weights in (("masses", stack.weights), ("counts", None))
        }

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        return None if all((one >= 0).all() for one in sums.values()) else UNSOUND

    def narrowed(self, sites: Collection[str]) -> Self:
        return self.model_copy(update={"after": self.after.narrowed(sites)})


def tally_of(sums: Arrays) -> Tally:
    return Tally(sums=sums["sums"], histogram=sums.get("histogram"), people=sums.get("people"))
