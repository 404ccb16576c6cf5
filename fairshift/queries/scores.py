"""What fitting a rule asks of scored rows."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairshift.criteria import RATE_LABELS, Criterion
from fairshift.metrics.people import headcounts
from fairshift.models.rule import Rule, Scored
from fairshift.packing import Arrays, Record, Shapes
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack, stacked

VALUES_AT_ONCE = 1 << 17
IMPOSSIBLE = "its sums for the rule do not add up"


class ScoreQuery(Query):
    """A query that needs no more of a site than its scored rows."""

    def answer(self, rows: Scored) -> Arrays:
        raise NotImplementedError

    def compute(self, stack: Stack) -> Arrays:
        return stacked([self.answer(stack.scored[own]) for own in stack.by_site()])


class ScoreHistogram(ScoreQuery):
    """A histogram of each cell's scores."""

    kind: Literal["histogram"] = "histogram"
    edges: np.ndarray
    """Bin k holds the scores from edges[k] up to edges[k + 1]."""
    criterion: Criterion
    pieces: np.ndarray | None = None
    """For a lottery: each bin is cut into so many by the rows' draws, with the lowest last."""

    def shapes(self, request: Request) -> Shapes:
        groups, rates = request.groups, len(RATE_LABELS[self.criterion])
        sizes = {"rows": (groups,), "people": (groups, 2), "squares": (rates, groups)}
        return {"histogram": (groups, 2, self._bins), **sizes}

    def answer(self, rows: Scored) -> Arrays:
        """`squares` sums each person's squared weight in a rate, for its effective size."""
        groups, bins = rows.group_count, self._bins
        places = self.edges[1:-1].searchsorted(rows.scores, "right")
        if self.pieces is not None:
            assert rows.draws is not None
            places = (
                self.pieces.cumsum()[places] - 1 - (rows.draws * self.pieces[places]).astype(int)
            )
        places += rows.cells * bins
        masses, owners = rows.mass * RATE_LABELS[self.criterion][:, rows.cells % 2], rows.groups
        if rows.subjects is not None:
            people, person = np.unique(rows.subjects * groups + owners, return_inverse=True)
            masses, owners = [np.bincount(person, mass) for mass in masses], people % groups
        sums = {
            "histogram": np.bincount(places, rows.mass, groups * 2 * bins).reshape(groups, 2, bins),
            "rows": np.bincount(rows.groups[rows.mass > 0], minlength=groups),
            "people": people_behind(rows, self.criterion),
            "squares": np.array([np.bincount(owners, mass**2, groups) for mass in masses]),
        }
        return {name: values.astype(float) for name, values in sums.items()}

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        return None if all((values >= 0).all() for values in sums.values()) else IMPOSSIBLE

    @property
    def _bins(self) -> int:
        return len(self.edges) - 1 if self.pieces is None else int(self.pieces.sum())


def people_behind(rows: Scored, criterion: Criterion) -> np.ndarray:
    """As a tally's `headcounts`."""
    if rows.subjects is None:
        return rows.by_cell(rows.mass > 0)
    present = rows.mass > 0
    with_label, once = headcounts(rows.subjects[present], rows.cells[present], rows.group_count)
    return np.asarray(once if criterion == "dp" else with_label)


class Boundary(Record):
    """Where to measure how the rates answer a change of the rule."""

    rule: Rule
    width: float
    """How far from the rule's boundary a row still counts by half."""
    directions: np.ndarray
    """Changes of the rule, each as its slopes and then its cuts."""


class Candidates(ScoreQuery):
    """What each of several rules would decide."""

    kind: Literal["candidates"] = "candidates"
    rules: list[Rule]
    boundary: Boundary | None = None

    def shapes(self, request: Request) -> Shapes:
        return self._shapes(request.groups)

    def _shapes(self, groups: int) -> Shapes:
        tried = len(self.rules)
        shapes: Shapes = {"cells": (groups, 2), "selected": (tried, groups, 2), "scores": (tried,)}
        if self.boundary:
            size = len(self.boundary.directions)
            shapes |= {"near": (), "response": (groups, 2, size), "curvature": (size, size)}
        return shapes

    def answer(self, rows: Scored) -> Arrays:
        """`scores` sums those of the selected rows."""
        sums = {name: np.zeros(shape) for name, shape in self._shapes(rows.group_count).items()}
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

    def fault(self, sums: Arrays, sites: Sequence[str]) -> str | None:
        refused = sums["cells"] * (1 + 1e-9) - sums["selected"]
        never_negative = [sums["selected"], refused]
        if self.boundary:
            never_negative += [sums["near"], sums["curvature"].diagonal()]
        return None if all((values >= 0).all() for values in never_negative) else IMPOSSIBLE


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
