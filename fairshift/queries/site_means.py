"""Sums of the sites' means of each number in each cell, from which their covariance follows."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from fairshift.encoding.cell_means import CellMeans, ratio
from fairshift.encoding.inputs import is_ordinary
from fairshift.packing import Arrays, Shapes
from fairshift.queries.query import Query, Request
from fairshift.queries.stack import Stack, stacked
from fairshift.sites.loading import SMALLEST_COUNT


class _OfCellMeans(Query):
    """A site contributes a number's mean in a cell only if enough people there have that number.

    The cells are the two labels, and then each (group, label). A label's is made of the cells of
    its groups that the site contributes, so that no subtraction gives a smaller one away.
    """

    wanted: np.ndarray
    """Whether to contribute, by (2 · group + label, number)."""
    ordinary_slots: np.ndarray
    """As `Encoding.ordinary_slots` gives them."""

    @property
    def _shape(self) -> tuple[int, int]:
        return 2 + len(self.wanted), self.wanted.shape[1]

    def _sites(self, stack: Stack) -> Iterator[CellMeans]:
        """For each, arrays by (cell, number)."""
        held, cells = stack.holdings.rows, len(self.wanted)
        floor = max(
            [SMALLEST_COUNT, *(site.source.floor for site in stack.holdings.sites.values())]
        )
        for own in stack.by_site():
            rows = stack.rows[own][stack.cells[own] < cells]
            values, codes = held.features.take(rows)
            assert codes is not None
            places, weights = held.cells[rows], held.weights_of(rows)
            counted = is_ordinary(codes, self.ordinary_slots) & (self.wanted > 0)[places]
            if weights is not None:
                counted &= weights[:, None] > 0
            people = rows if held.subjects is None else held.subjects[rows]
            counted &= (_people(counted, places, people, cells) >= floor)[places]
            shares = counted * (1.0 if weights is None else weights[:, None])
            labels = CellMeans.of(values, shares, places % 2, (1, 2))
            by_cell = CellMeans.of(values, shares, places, (1, cells))
            pairs = zip(vars(labels).values(), vars(by_cell).values(), strict=True)
            yield CellMeans(*(np.concatenate(pair, 1)[0] for pair in pairs))


class Contributors(_OfCellMeans):
    """1 where the site has a mean to contribute."""

    kind: Literal["contributors"] = "contributors"

    def shapes(self, request: Request) -> Shapes:
        return {"contributors": self._shape}

    def compute(self, stack: Stack) -> Arrays:
        return stacked([{"contributors": 1.0 * (own.rows > 0)} for own in self._sites(stack)])


class MeanSums(_OfCellMeans):
    """The rows behind each mean, and the mean times those."""

    kind: Literal["means"] = "means"

    def shapes(self, request: Request) -> Shapes:
        return dict.fromkeys(("rows", "totals"), self._shape)

    def compute(self, stack: Stack) -> Arrays:
        return stacked(
            [{"rows": own.rows, "totals": own.rows * own.means} for own in self._sites(stack)]
        )


class MeanScatter(_OfCellMeans):
    """The outer product of the site's distance from the federation's means, weighted by rows."""

    kind: Literal["scatter"] = "scatter"
    centres: np.ndarray
    """The federation's means, by (cell, number)."""
    rows: np.ndarray
    """The federation's rows behind them."""

    def shapes(self, request: Request) -> Shapes:
        return {"scatter": (*self._shape, self._shape[1]), "degrees": self._shape}

    def compute(self, stack: Stack) -> Arrays:
        return stacked(list(map(self._terms, self._sites(stack))))

    def _terms(self, own: CellMeans) -> Arrays:
        """Σ scatter / Σ degrees estimates the covariance, by the method of moments."""
        distances = np.sqrt(own.rows) * (own.means - self.centres)
        elsewhere = 1 - ratio(own.rows, self.rows)
        noise = elsewhere * ratio(own.variances * own.rows, own.rows - 1)
        scatter = distances[:, :, None] * distances[:, None]
        scatter -= noise[:, None] * np.eye(noise.shape[-1])
        return {"scatter": scatter, "degrees": own.rows * elsewhere}


def _people(counted: np.ndarray, places: np.ndarray, people: np.ndarray, cells: int) -> np.ndarray:
    """How many distinct people have a row that counts, by (cell, number)."""
    found = np.zeros((cells, counted.shape[1]))
    for cell in np.unique(places):
        names, person = np.unique(people[places == cell], return_inverse=True)
        has = np.zeros((len(names), counted.shape[1]), bool)
        np.logical_or.at(has, person, counted[places == cell])
        found[cell] = has.sum(0)
    return found
