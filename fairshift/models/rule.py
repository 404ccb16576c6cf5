"""The decision rule, as it is sent and stored, and the scored rows that it decides."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from fairshift.packing import Record


class Lot(Record):
    """A tie that is split: of the scores from a cut up to `below`, only a share is selected."""

    score: FiniteFloat
    """The one that is tied. The band around it takes in a network's rounding."""
    below: FiniteFloat
    share: float = Field(gt=0, lt=1)
    """A row is selected if its draw, a number from 0 up to 1, is under this."""


class Rule(Record):
    """Select a person if Σ_g P(g | person) · (slope_g · score − cut_g) >= 0.

    The best decisions within linear limits on the groups' rates have this form (Menon and
    Williamson, 2018). Where the group is known, it is a threshold for each group.
    """

    threshold: FiniteFloat
    """For a group that has no cut. Without cuts, for everyone."""
    cuts: list[FiniteFloat] = []
    slopes: list[FiniteFloat] = []
    """Only where the group is estimated."""
    lots: list[Lot | None] = []
    """Only with a lottery: one for each cut, and last that of the threshold."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.slopes and len(self.slopes) != len(self.cuts):
            raise ValueError("each slope needs a cut")
        if self.lots and (self.slopes or len(self.lots) != len(self.cuts) + 1):
            raise ValueError("each lot needs a cut of a known group")
        return self

    @property
    def estimates_group(self) -> bool:
        return bool(self.slopes)

    @property
    def needs_group(self) -> bool:
        return bool(self.cuts) and not self.slopes

    def decide(
        self,
        scores: np.ndarray,
        groups: np.ndarray | None = None,
        memberships: np.ndarray | None = None,
        draws: np.ndarray | None = None,
    ) -> np.ndarray:
        """`groups` are positions in `cuts`, with -1 or any later number for another group.

        `memberships` are the groups' estimated probabilities, as (row, group).
        """
        if self.estimates_group:
            assert memberships is not None
            return self.margins(scores, memberships) >= 0
        own = np.array(-1)
        if self.cuts:
            assert groups is not None
            own = groups.clip(-1, len(self.cuts))
        selected = scores >= np.r_[self.cuts, self.threshold][own]
        if not self.lots:
            return selected
        assert draws is not None
        below, share = np.array([(lot.below, lot.share) if lot else (0, 1) for lot in self.lots]).T
        return selected & ((scores >= below[own]) | (draws < share[own]))

    def of_group(self, at: int) -> tuple[float, Lot | None]:
        """A known group's cut and lot. At -1, or past the cuts, those of any other group."""
        at = min(at, len(self.cuts))
        return [*self.cuts, self.threshold][at], self.lots[at] if self.lots else None

    @classmethod
    def of_groups(cls, cuts: Sequence[tuple[float, Lot | None]]) -> Self:
        """From each known group's cut and lot, and last those of any other group."""
        (*own, threshold), lots = zip(*cuts, strict=True)
        return cls(threshold=threshold, cuts=own, lots=list(lots) if any(lots) else [])

    def margins(self, scores: np.ndarray, memberships: np.ndarray) -> np.ndarray:
        return scores * (memberships @ self.slopes) - memberships @ self.cuts

    def at(self, threshold: float) -> Self:
        """The same differences between groups, around another threshold."""
        cuts = [cut - self.threshold + threshold for cut in self.cuts]
        if threshold == self.threshold and self.lots:
            return self
        # A lot belongs to the tie at its cut, and means nothing at another score.
        return type(self)(threshold=threshold, cuts=cuts, slopes=self.slopes)


@dataclass(frozen=True)
class Scored:
    """Rows, as a rule sees them."""

    scores: np.ndarray
    cells: np.ndarray
    """2 · group + label. Rows without labels have the label 0."""
    group_count: int
    memberships: np.ndarray | None = None
    """The estimated probabilities of the first groups, as (row, group)."""
    weights: np.ndarray | None = None
    subjects: np.ndarray | None = None
    """Equal whole numbers for the rows of one person."""
    draws: np.ndarray | None = None
    """Each row's number in a lottery, from 0 up to 1."""

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        names = "scores", "cells", "memberships", "weights", "subjects", "draws"
        present = {name: value for name in names if (value := getattr(self, name)) is not None}
        return replace(self, **{name: value[rows] for name, value in present.items()})

    @cached_property
    def groups(self) -> np.ndarray:
        return self.cells // 2

    @cached_property
    def mass(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def decided(self, rule: Rule) -> np.ndarray:
        return rule.decide(self.scores, self.groups, self.memberships, self.draws)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sums, as (group, label)."""
        return np.bincount(self.cells, values, 2 * self.group_count).reshape(-1, 2)


def decide_by_site(
    rules: Sequence[Rule],
    owners: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray | None,
    memberships: np.ndarray | None,
    draws: np.ndarray | None = None,
) -> np.ndarray:
    """Each row by the rule at its position in `owners`."""
    decisions, order = np.zeros(len(scores), bool), owners.argsort(kind="stable")
    starts = owners[order].searchsorted(np.arange(1, len(rules)))
    for rule, rows in zip(rules, np.split(order, starts), strict=True):
        own = (None if one is None else one[rows] for one in (groups, memberships, draws))
        decisions[rows] = rule.decide(scores[rows], *own)
    return decisions
