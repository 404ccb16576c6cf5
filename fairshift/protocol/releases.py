"""All that a private run can ask of rows.

Each is one array of sums, which adding or removing one person moves by a length of at most 1,
whatever the question holds and whatever the rows do.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, PositiveInt
from scipy import special

from fairshift.models.effects import Design
from fairshift.models.rule import Rule
from fairshift.packing import Record

LONGEST = 1 - 1e-6
"""What a row's term is clipped to. The rest is room for the rounding of sums."""


def _within(limit: float, dimensions: int) -> AfterValidator:
    """With other dimensions, an array could broadcast against some numbers of rows alone."""

    def check(values: np.ndarray) -> np.ndarray:
        if values.ndim != dimensions or values.dtype != np.float64:
            raise ValueError(f"must be 64-bit numbers in {dimensions} dimensions")
        if not (abs(values) <= limit).all():
            raise ValueError(f"must be within {limit:g} of 0")
        return values

    return AfterValidator(check)


Logits = Annotated[np.ndarray, _within(1e4, 2)]
Factors = Annotated[np.ndarray, _within(10, 1)]


@dataclass(frozen=True)
class People:
    """The rows that a question is about. Each person weighs 1, however many rows they have."""

    design: Design
    cells: np.ndarray
    shares: np.ndarray
    """Of each row in its person. A person's add up to 1."""

    def places(self, cells: tuple[int, int]) -> np.ndarray:
        """Each row's, in an array of so many groups and labels. A size of 1 merges them."""
        return np.ravel_multi_index(np.divmod(self.cells, 2), cells, mode="clip")

    def count(self, bins: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """As (group, label, bin)."""
        groups, labels, size = shape
        places = self.places((groups, labels)) * size + bins
        return np.bincount(places, self.shares, groups * labels * size).reshape(shape) * 1.0


class Scorer(Record):
    label: Logits
    """As (effect, 1)."""
    group: Logits | None = None
    """As (effect, group), if a rule estimates the group."""

    def scores(self, rows: People) -> np.ndarray:
        return np.asarray(special.expit(rows.design.logits(self.label)[:, 0]))

    def memberships(self, rows: People) -> np.ndarray:
        assert self.group is not None
        return np.asarray(special.softmax(rows.design.logits(self.group), axis=1))

    def margins(self, rows: People, rule: Rule) -> np.ndarray:
        """At least 0 for the rows that the rule selects."""
        if rule.estimates_group:
            return rule.margins(self.scores(rows), self.memberships(rows))
        return rule.decide(self.scores(rows), rows.cells // 2) - 0.5


class Ready(Record):
    """Asks only whether the site would answer this run. It reads no row, and costs nothing."""

    kind: Literal["ready"] = "ready"

    @property
    def shape(self) -> tuple[int, ...]:
        return (1,)


class Spread(Record):
    """Asks how much of each effect the rows take, which tells how each input is spread."""

    kind: Literal["spread"] = "spread"
    scale: Factors

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scale.shape

    def sums(self, rows: People) -> np.ndarray:
        ones = np.ones((len(rows.cells), 1))
        return _clipped_total(rows, ones, np.zeros(self.shape), self.scale)[:, 0]


class Gradient(Record):
    """Asks for the gradient of the log loss, of the label or of the group."""

    kind: Literal["gradient"] = "gradient"
    of: Literal["label", "group"]
    effects: Logits
    centre: Factors
    scale: Factors

    @property
    def shape(self) -> tuple[int, ...]:
        return self.effects.shape

    def sums(self, rows: People) -> np.ndarray:
        logits, (groups, labels) = rows.design.logits(self.effects), np.divmod(rows.cells, 2)
        if self.of == "label":
            errors = (special.expit(logits) - labels[:, None]) / np.sqrt(logits.shape[1])
        else:
            errors = special.softmax(logits, axis=1) - (groups[:, None] == range(logits.shape[1]))
            errors /= np.sqrt(2)
        return _clipped_total(rows, errors, self.centre, self.scale)


class _Count(Record):
    scorer: Scorer
    cells: tuple[PositiveInt, PositiveInt]
    """How many groups and labels to tell apart."""


class Scores(_Count):
    """Asks for a histogram of the logits."""

    kind: Literal["scores"] = "scores"
    edges: Logits
    """As (group, edge)."""

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.cells, self.edges.shape[1] + 1

    def sums(self, rows: People) -> np.ndarray:
        logits = rows.design.logits(self.scorer.label)[:, 0]
        groups, bins = rows.places((self.cells[0], 1)), np.zeros(len(logits), int)
        for group, edges in zip(range(self.cells[0]), self.edges, strict=True):
            # A search of edges that are out of order would depend on the row before.
            bins[groups == group] = np.sort(edges).searchsorted(logits[groups == group], "right")
        return rows.count(bins, self.shape)


class Decisions(_Count):
    """Asks how many a rule refuses, and how many it selects."""

    kind: Literal["decisions"] = "decisions"
    rule: Rule

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.cells, 2

    def sums(self, rows: People) -> np.ndarray:
        return rows.count((self.scorer.margins(rows, self.rule) >= 0).astype(int), self.shape)


class Turns(_Count):
    """Asks where, on the straight way from one rule to another, each decision turns.

    The bins are the `steps` of the way and then "never": first for the rows that `start` refuses,
    and then for those that it selects.
    """

    kind: Literal["turns"] = "turns"
    start: Rule
    end: Rule
    steps: int = Field(ge=1)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.cells, 2 * (self.steps + 1)

    def sums(self, rows: People) -> np.ndarray:
        with np.errstate(all="ignore"):
            first, last = (self.scorer.margins(rows, rule) for rule in (self.start, self.end))
            way = np.nan_to_num(first / (first - last)).clip(0, 1)
        step = np.minimum(way * self.steps, self.steps - 1).astype(int)
        step[(first >= 0) == (last >= 0)] = self.steps
        return rows.count((first >= 0) * (self.steps + 1) + step, self.shape)


class Response(_Count):
    """Asks how many more a rule would select for a change in each of some directions.

    The sums are those of `Trial`'s `response`, times π and the width.
    """

    kind: Literal["response"] = "response"
    rule: Rule
    width: float = Field(gt=0)
    directions: Annotated[np.ndarray, _within(10, 2)]

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.cells, len(self.directions)

    def sums(self, rows: People) -> np.ndarray:
        scores, chances = self.scorer.scores(rows), self.scorer.memberships(rows)
        moves = np.hstack([scores[:, None] * chances, -chances]) @ self.directions.T
        with np.errstate(all="ignore"):
            distances = self.rule.margins(scores, chances) / self.width
            moves *= np.nan_to_num(1 / (1 + distances**2))[:, None]
        moves *= _kept(rows, np.linalg.norm(moves, axis=1))
        sums = np.zeros((np.prod(self.cells), len(self.directions)))
        np.add.at(sums, rows.places(self.cells), moves)
        return sums.reshape(self.shape)


Wanted = Ready | Spread | Gradient | Scores | Decisions | Turns | Response


class Release(Record):
    run: str = Field(pattern="^[ -~]{1,64}$")
    """Its name in the sites' ledgers."""
    step: str = Field(max_length=64)
    cost: float = Field(ge=0, allow_inf_nan=False)
    """μ²: the noise of `honest_sites` sites together has the variance 1 / cost."""
    wanted: Annotated[Wanted, Field(discriminator="kind")]


def _clipped_total(
    rows: People, errors: np.ndarray, centre: np.ndarray, scale: np.ndarray
) -> np.ndarray:
    lengths = rows.design.lengths(centre, scale) * np.linalg.norm(errors, axis=1)
    return rows.design.total(errors * _kept(rows, lengths), centre, scale)


def _kept(rows: People, lengths: np.ndarray) -> np.ndarray:
    """The share of each row's term that is left by clipping, as (row, 1)."""
    return (rows.shares * LONGEST / np.maximum(lengths, 1))[:, None]
