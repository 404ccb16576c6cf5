"""A site's own rule. It is fitted where the rows are, and only its few numbers leave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from fairshift.criteria import Budget
from fairshift.models.rule import Lot, Rule, Scored
from fairshift.packing import Arrays, Shapes
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import FittedRule, fit_rule
from fairshift.queries.query import Query, Request
from fairshift.queries.scores import IMPOSSIBLE, ScoreQuery
from fairshift.queries.stack import Stack
from fairshift.queries.tallies import TallyQuery
from fairshift.sites.splits import Part

FARTHEST = 1e29
"""For a cut that selects everyone or no one. A larger number would be taken for a fault."""


class OwnRule(ScoreQuery):
    """Asks each site to fit one. The answers are no terms of a sum, and must be kept apart."""

    kind: Literal["own"] = "own"
    goal: Goal
    """Without its budget, whose kind would be lost on the way."""
    budget: str | None
    adverse: bool
    heads: int
    """How many groups the model estimates."""

    @classmethod
    def of(cls, goal: Goal, heads: int) -> Self:
        budget = goal.budget
        return cls(
            goal=replace(goal, budget=None),
            budget=budget and str(budget),
            adverse=bool(budget and budget.is_adverse),
            heads=heads,
        )

    @property
    def whole_goal(self) -> Goal:
        budget = Budget.parse(self.budget).turned(self.adverse) if self.budget else None
        return replace(self.goal, budget=budget)

    def shapes(self, request: Request) -> Shapes:
        return self._shapes(request.groups)

    def _shapes(self, groups: int) -> Shapes:
        """An `outcome` is 1 + the number of cuts, or 0 for no rule; the number of slopes; the
        threshold; whether the confidence holds; and the rows that it would need.

        Each of the `lots` is as in a `Lot`, or zeros for none.
        """
        shapes: Shapes = {"rule": (2, groups), "steering": (groups,), "outcome": (5,)}
        return shapes | ({"lots": (groups + 1, 3)} if self.goal.lottery else {})

    def answer(self, rows: Scored) -> Arrays:
        sums = {name: np.zeros(shape) for name, shape in self._shapes(rows.group_count).items()}
        if np.count_nonzero(rows.mass) < max(self.goal.min_group, 1):
            return sums
        fitted = fit_rule(rows, self.whole_goal)
        if self.budget and not fitted.steering:
            if not self.goal.select:
                return sums
            fitted.rule = fitted.unlimited  # It has no gap to limit, and still its capacity.
        rule, confidence = fitted.rule, (bool(fitted.confident), fitted.rows_needed or 0)
        sums["rule"][0, : len(rule.cuts)] = np.clip(rule.cuts, -FARTHEST, FARTHEST)
        for at, lot in enumerate(rule.lots):
            sums["lots"][at] = (lot.score, lot.below, lot.share) if lot else 0
        sums["rule"][1, : len(rule.slopes)] = rule.slopes
        sums["steering"][fitted.steering] = 1
        threshold = np.clip(rule.threshold, -FARTHEST, FARTHEST)
        sums["outcome"][:] = 1 + len(rule.cuts), len(rule.slopes), threshold, *confidence
        return sums

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        cuts, slopes = sums["outcome"][..., 0] - 1, sums["outcome"][..., 1]
        counts = np.arange(-1, sums["rule"].shape[-1] + 1)
        fitting = (slopes == 0) | (slopes == self.heads) & (slopes == cuts)
        return None if (np.isin(cuts, counts) & fitting).all() else IMPOSSIBLE

    def read(self, sums: Arrays, shared: FittedRule) -> FittedRule | None:
        """None for a site with too few rows."""
        cuts_and_one, slopes, threshold, confident, rows_needed = sums["outcome"].tolist()
        cuts = cuts_and_one - 1
        if cuts < 0:
            return None
        own_cuts, own_slopes = sums["rule"][0, : int(cuts)], sums["rule"][1, : int(slopes)]
        rule = Rule(threshold=threshold, cuts=own_cuts.tolist(), slopes=own_slopes.tolist())
        if self.goal.lottery and sums["lots"].any():
            rule.lots = [
                Lot(score=score, below=below, share=share) if share else None
                for score, below, share in sums["lots"][: int(cuts_and_one)].tolist()
            ]
        own = {
            "rule": rule,
            "by_lot": None,
            "steering": np.flatnonzero(sums["steering"]).tolist(),
            "confident": bool(confident) if self.goal.confidence else None,
            "rows_needed": int(rows_needed) or None,
        }
        return shared.model_copy(update=own)


class OwnRuleTally(Query):
    """What the sites' own rules decide, where those rules may not leave.

    Each site fits its rule and tallies by it. One row can move a rule, so this has no bound.
    """

    kind: Literal["own_tallies"] = "own_tallies"
    own: OwnRule
    shared: FittedRule
    """For a site that has too few rows."""
    fitted_on: list[Part]
    probabilities: bool
    """Other scores are all tallied alike, since only their decisions are wanted."""

    def shapes(self, request: Request) -> Shapes:
        return self._by_shared_rule.shapes(request)

    def compute(self, stack: Stack) -> Arrays:
        seen = replace(stack, request=stack.request.model_copy(update={"parts": self.fitted_on}))
        query = self._by_shared_rule
        for site, rows in zip(seen.sites, seen.by_site(), strict=True):
            if fitted := self.own.read(self.own.answer(seen.scored[rows]), self.shared):
                query.site_rules[site] = fitted.rule
        return query.compute(stack)

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        return self._by_shared_rule.fault(sums, sites)

    @property
    def _by_shared_rule(self) -> TallyQuery:
        ranks = None if self.probabilities else (np.zeros(1), np.full(1, 0.5))
        return TallyQuery(rule=self.shared.rule, ranks=ranks)
