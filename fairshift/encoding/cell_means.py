"""Each site's mean of each number in each cell, less the differences that are sampling noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

SWEEPS = 20
"""Of backfitting. One is enough where the cells have the same shares at every site."""


@dataclass(frozen=True)
class CellMeans:
    """Arrays by (site, cell, number). A place with no rows holds 0 in each."""

    rows: np.ndarray
    """Kish's effective count, where rows have weights."""
    means: np.ndarray
    variances: np.ndarray
    """About the place's own mean."""

    @classmethod
    def of(
        cls, values: np.ndarray, weights: np.ndarray, places: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        """`values` and `weights` are by (row, number), and a blank weighs 0.

        A row's place is site · cells + cell, and `shape` is (sites, cells).
        """
        found = np.zeros((3, np.prod(shape), values.shape[-1]))
        for place in np.unique(places):
            own, weight = values[places == place], weights[places == place].astype(float)
            total = weight.sum(0)
            mean = ratio((weight * own).sum(0), total)
            variance = ratio((weight * (own - mean) ** 2).sum(0), total)
            found[:, place] = ratio(total**2, (weight**2).sum(0)), mean, variance
        return cls(*found.reshape(3, *shape, -1))

    def shrunk(self) -> np.ndarray:
        """The empirical Bayes means: a cell's level + a site's offset + their interaction.

        Of the last two, each keeps the share that is not noise. So a small cell follows its
        site, and sites that differ by chance alone get nearly the same means.
        """
        rows, filled = self.rows, self.rows > 0
        offsets = np.zeros_like(self.means[:, :1])
        for _ in range(SWEEPS):
            levels = _average(self.means - offsets, rows, axis=0)
            offsets = _average(self.means - levels, rows, axis=1)
        places, sites, cells = filled.sum((0, 1)), filled.any(1).sum(0), filled.any(0).sum(0)
        noise = ratio((rows * self.variances).sum((0, 1)), rows.sum((0, 1)) - places)
        interactions = self.means - levels - offsets
        return (
            levels
            + _signal(offsets, rows.sum(1, keepdims=True), noise, sites - 1)
            + _signal(interactions, rows, noise, places - sites - cells + 1)
        )


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by."""
    return np.where(below > 0, above / np.where(below > 0, below, 1), 0)


def _average(values: np.ndarray, rows: np.ndarray, axis: int) -> np.ndarray:
    return ratio((rows * values).sum(axis, keepdims=True), rows.sum(axis, keepdims=True))


def _signal(
    effects: np.ndarray, rows: np.ndarray, noise: np.ndarray, freedom: np.ndarray
) -> np.ndarray:
    """Each effect times τ² / (τ² + noise / rows), with τ² from an analysis of variance."""
    mean_square = ratio((rows * effects**2).sum((0, 1)), freedom)
    usual_rows = ratio(rows.sum((0, 1)), (rows > 0).sum((0, 1)))
    between = ratio((mean_square - noise).clip(min=0), usual_rows)
    return effects * ratio(rows * between, rows * between + noise)
