"""What the sites' own rules decide, where those rules may not leave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from fairshift.packing import Arrays, Shapes
from fairshift.postprocessing.own import OwnRule
from fairshift.postprocessing.search import FittedRule
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack
from fairshift.queries.tallies import TallyQuery
from fairshift.sites.splits import Part


class OwnRuleTally(Query):
    """Each site fits its rule and tallies by it. One row can move a rule, so this has no bound."""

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
