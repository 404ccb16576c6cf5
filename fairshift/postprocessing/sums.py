"""All that fitting a rule asks of rows. Every answer is a sum, so sites' answers add up."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fairshift.criteria import RATE_LABELS, Criterion
from fairshift.models.rule import Rule
from fairshift.packing import Arrays, Record

Shapes = dict[str, tuple[int, ...]]
VALUES_AT_ONCE = 1 << 17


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

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        names = "scores", "cells", "memberships", "weights", "subjects"
        present = {name: value for name in names if (value := getattr(self, name)) is not None}
        return replace(self, **{name: value[rows] for name, value in present.items()})

    @cached_property
    def groups(self) -> np.ndarray:
        return self.cells // 2

    @cached_property
    def mass(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def decided(self, rule: Rule) -> np.ndarray:
        return rule.decide(self.scores, self.groups, self.memberships)

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        """Sums, as (group, label)."""
        return np.bincount(self.cells, values, 2 * self.group_count).reshape(-1, 2)


class ScoreHistogram(Record):
    """Asks how the scores are spread in each cell."""

    kind: Literal["census"] = "census"
    edges: np.ndarray
    """Bin k holds the scores from edges[k] up to edges[k + 1]."""
    criterion: Criterion

    def shapes(self, groups: int) -> Shapes:
        rates, bins = len(RATE_LABELS[self.criterion]), len(self.edges) - 1
        return {"histogram": (groups, 2, bins), "rows": (groups,), "squares": (rates, groups)}

    def answer(self, rows: Scored) -> Arrays:
        """`squares` sums each person's squared weight in a rate, for its effective size."""
        groups, bins = rows.group_count, len(self.edges) - 1
        places = rows.cells * bins + self.edges[1:-1].searchsorted(rows.scores, "right")
        masses, owners = rows.mass * RATE_LABELS[self.criterion][:, rows.cells % 2], rows.groups
        if rows.subjects is not None:
            people, person = np.unique(rows.subjects * groups + owners, return_inverse=True)
            masses, owners = [np.bincount(person, mass) for mass in masses], people % groups
        sums = {
            "histogram": np.bincount(places, rows.mass, groups * 2 * bins).reshape(groups, 2, bins),
            "rows": np.bincount(rows.groups[rows.mass > 0], minlength=groups),
            "squares": np.array([np.bincount(owners, mass**2, groups) for mass in masses]),
        }
        return {name: values.astype(float) for name, values in sums.items()}

    def is_possible(self, sums: Arrays) -> bool:
        return all((values >= 0).all() for values in sums.values())


class Boundary(Record):
    """Where to measure how the rates answer a change of the rule."""

    rule: Rule
    width: float
    """How far from the rule's boundary a row still counts by half."""
    directions: np.ndarray
    """Changes of the rule, each as its slopes and then its cuts."""


class Candidates(Record):
    """Asks what each of several rules would decide."""

    kind: Literal["trial"] = "trial"
    rules: list[Rule]
    boundary: Boundary | None = None

    def shapes(self, groups: int) -> Shapes:
        tried = len(self.rules)
        shapes: Shapes = {"cells": (groups, 2), "selected": (tried, groups, 2), "scores": (tried,)}
        if self.boundary:
            size = len(self.boundary.directions)
            shapes |= {"near": (), "response": (groups, 2, size), "curvature": (size, size)}
        return shapes

    def answer(self, rows: Scored) -> Arrays:
        """`scores` sums those of the selected rows."""
        sums = {name: np.zeros(shape) for name, shape in self.shapes(rows.group_count).items()}
        size = VALUES_AT_ONCE // max(rows.group_count, 8)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            in_cell = np.zeros((len(some), 2 * rows.group_count))
            in_cell[np.arange(len(some)), some.cells] = some.mass
            decisions = np.array([some.decided(rule) for rule in self.rules], float)
            terms = {
                "cells": some.by_cell(some.mass),
                "selected": decisions @ in_cell,
                "scores": decisions @ (some.mass * some.scores),
            }
            if self.boundary:
                terms |= _near_boundary(self.boundary, some, in_cell)
            for name, term in terms.items():
                sums[name] += term.reshape(sums[name].shape)
        return sums

    def is_possible(self, sums: Arrays) -> bool:
        refused = sums["cells"] * (1 + 1e-9) - sums["selected"]
        never_negative = [sums["selected"], refused]
        if self.boundary:
            never_negative += [sums["near"], sums["curvature"].diagonal()]
        return all((values >= 0).all() for values in never_negative)


def _near_boundary(boundary: Boundary, rows: Scored, in_cell: np.ndarray) -> Arrays:
    """Derivatives of softened decisions. The kernel's long tails let every group be heard."""
    assert rows.memberships is not None
    distances = boundary.rule.margins(rows.scores, rows.memberships) / boundary.width
    nearness = 1 / (1 + distances**2)
    density = nearness[:, None] / (np.pi * boundary.width)
    by_parameter = np.hstack([rows.scores[:, None] * rows.memberships, -rows.memberships])
    moves = by_parameter @ boundary.directions.T
    return {
        "near": nearness @ rows.mass,
        "response": in_cell.T @ (density * moves),
        "curvature": (rows.mass[:, None] * moves).T @ (density * moves),
    }
