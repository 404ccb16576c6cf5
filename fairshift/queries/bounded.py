"""The queries of a run with epsilon.

Each is one array of sums, which adding or removing one person moves by a length of at most 1,
whatever the query holds and whatever the rows do. A row weighs its share of its person.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt
from scipy import special

from fairshift.models.effects import Design, EffectsScorer, Factors, Logits, within
from fairshift.models.rule import Rule, Scored
from fairshift.packing import Arrays, Shapes
from fairshift.queries.query import Query, Request
from fairshift.queries.scores import ScoreQuery
from fairshift.queries.stack import Stack, stacked

SUMS = "sums"
LONGEST = 1 - 1e-6
"""What a row's term is clipped to. The rest is room for the rounding of sums."""


class Ready(Query):
    """Whether the site would answer this run. It reads no row, and costs nothing."""

    kind: Literal["ready"] = "ready"
    l2_sensitivity = 0.0

    def shapes(self, request: Request) -> Shapes:
        return {SUMS: (1,)}


class _OfDesign(Query):
    """The total of each row's factors times its row of the additive model's design."""

    l2_sensitivity = 1.0

    def _clipped_total(
        self, stack: Stack, factors: np.ndarray, centre: np.ndarray, scale: np.ndarray
    ) -> np.ndarray:
        design = _design(stack)
        lengths = design.lengths(centre, scale) * np.linalg.norm(factors, axis=1)
        assert stack.weights is not None and len(stack.sites) == 1
        return design.total(factors * _kept(stack.weights, lengths), centre, scale)[None]


class InputHistograms(_OfDesign):
    """How much of each effect the rows take, which is a histogram of each input."""

    kind: Literal["inputs"] = "inputs"
    scale: Factors

    def shapes(self, request: Request) -> Shapes:
        return {SUMS: self.scale.shape}

    def compute(self, stack: Stack) -> Arrays:
        ones, centre = np.ones((len(stack.rows), 1)), np.zeros(self.scale.shape)
        return {SUMS: self._clipped_total(stack, ones, centre, self.scale)[..., 0]}


class ClippedGradient(_OfDesign):
    """The gradient of the log loss, of the label or of the group."""

    kind: Literal["gradient"] = "gradient"
    of: Literal["label", "group"]
    effects: Logits
    centre: Factors
    scale: Factors
    prices: Logits | None = None
    """By (group, label). A row's loss then also has its price times its soft decision."""
    turning_logit: float = Field(0, ge=-1e4, le=1e4)
    """Where that decision is a half."""

    def shapes(self, request: Request) -> Shapes:
        return {SUMS: self.effects.shape}

    def compute(self, stack: Stack) -> Arrays:
        logits, (groups, labels) = _design(stack).logits(self.effects), np.divmod(stack.cells, 2)
        if self.of == "label":
            errors = (special.expit(logits) - labels[:, None]) / np.sqrt(logits.shape[1])
            if self.prices is not None:
                # A table of another size must not fail for some rows alone.
                prices = np.r_[self.prices.ravel(), 0].take(stack.cells, mode="clip")
                soft = special.expit(logits - self.turning_logit)
                errors += prices[:, None] * soft * (1 - soft)
        else:
            errors = special.softmax(logits, axis=1) - (groups[:, None] == range(logits.shape[1]))
            errors /= np.sqrt(2)
        return {SUMS: self._clipped_total(stack, errors, self.centre, self.scale)}


class _ByCell(ScoreQuery):
    """Sums as (group, label, bin)."""

    l2_sensitivity = 1.0
    cells: tuple[PositiveInt, PositiveInt]
    """How many groups and labels to tell apart. A size of 1 merges them."""

    @property
    def bins(self) -> int:
        raise NotImplementedError

    def shapes(self, request: Request) -> Shapes:
        return {SUMS: (*self.cells, self.bins)}

    def _places(self, rows: Scored) -> np.ndarray:
        return np.ravel_multi_index(np.divmod(rows.cells, 2), self.cells, mode="clip")

    def _count(self, rows: Scored, bins: np.ndarray) -> Arrays:
        shape = *self.cells, self.bins
        counts = np.bincount(self._places(rows) * self.bins + bins, rows.mass, int(np.prod(shape)))
        return {SUMS: counts.reshape(shape).astype(float)}


class ScoreCounts(_ByCell):
    """A coarse histogram of the scores."""

    kind: Literal["score_counts"] = "score_counts"
    edges: Logits
    """Logits, as (group, edge)."""

    @property
    def bins(self) -> int:
        return self.edges.shape[1] + 1

    def answer(self, rows: Scored) -> Arrays:
        groups, bins = self._places(rows) // self.cells[1], np.zeros(len(rows), int)
        for group, edges in zip(range(self.cells[0]), special.expit(self.edges), strict=True):
            # A search of edges that are out of order would depend on the row before.
            own = groups == group
            bins[own] = np.sort(edges).searchsorted(rows.scores[own], "right")
        return self._count(rows, bins)


class DecisionCounts(_ByCell):
    """How many a rule refuses, and how many it selects."""

    kind: Literal["decisions"] = "decisions"
    rule: Rule

    @property
    def bins(self) -> int:
        return 2

    def answer(self, rows: Scored) -> Arrays:
        return self._count(rows, rows.decided(self.rule).astype(int))


class GivenDecisions(_ByCell):
    """The same of the decisions that came with the rows."""

    kind: Literal["given_decisions"] = "given_decisions"

    @property
    def bins(self) -> int:
        return 2

    def compute(self, stack: Stack) -> Arrays:
        decisions = stack.holdings.rows.decisions
        assert decisions is not None and len(stack.sites) == 1
        return stacked([self._count(stack.scored, decisions[stack.rows].astype(int))])


class TurningPoints(_ByCell):
    """Where each decision turns, on the straight way between two rules that estimate the group.

    The bins are the `steps` of the way and then "never": first for the rows that `start` refuses,
    and then for those that it selects.
    """

    kind: Literal["turns"] = "turns"
    start: Rule
    end: Rule
    steps: int = Field(ge=1)

    @property
    def bins(self) -> int:
        return 2 * (self.steps + 1)

    def answer(self, rows: Scored) -> Arrays:
        assert rows.memberships is not None
        with np.errstate(all="ignore"):
            first = self.start.margins(rows.scores, rows.memberships)
            last = self.end.margins(rows.scores, rows.memberships)
            way = np.nan_to_num(first / (first - last)).clip(0, 1)
        step = np.minimum(way * self.steps, self.steps - 1).astype(int)
        step[(first >= 0) == (last >= 0)] = self.steps
        return self._count(rows, (first >= 0) * (self.steps + 1) + step)


class Response(_ByCell):
    """How many more a rule would select for a change in each of some directions.

    The sums are those of `Candidates`' `response`, times π and the width.
    """

    kind: Literal["response"] = "response"
    rule: Rule
    width: float = Field(gt=0)
    directions: Annotated[np.ndarray, within(10, 2)]

    @property
    def bins(self) -> int:
        return len(self.directions)

    def answer(self, rows: Scored) -> Arrays:
        scores, chances = rows.scores, rows.memberships
        assert chances is not None
        moves = np.hstack([scores[:, None] * chances, -chances]) @ self.directions.T
        with np.errstate(all="ignore"):
            distances = self.rule.margins(scores, chances) / self.width
            moves *= np.nan_to_num(1 / (1 + distances**2))[:, None]
        moves *= _kept(rows.mass, np.linalg.norm(moves, axis=1))
        sums = np.zeros((np.prod(self.cells), self.bins))
        np.add.at(sums, self._places(rows), moves)
        return {SUMS: sums.reshape(*self.cells, self.bins)}


def _design(stack: Stack) -> Design:
    scorer = stack.holdings.scorer
    assert isinstance(scorer, EffectsScorer)
    return scorer.design(stack.holdings.rows.features, stack.rows)


def _kept(shares: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The share of each row's term that is left by clipping, as (row, 1)."""
    return (shares * LONGEST / np.maximum(lengths, 1))[:, None]
