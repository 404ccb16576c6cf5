"""The translator that needs no training: it matches each number's mean and standard deviation."""

import numpy as np

from fairshift.central.translators.task import Task, Translator
from fairshift.encoding.cell_means import CellMeans
from fairshift.encoding.inputs import CLIP, is_ordinary
from fairshift.models.layers import Inputs

SMALLEST_DEVIATION = 1e-3
"""Of a standardised number. A site where it varies less has no spread to stretch."""


class Moments(Translator):
    """x → μ(target, cell) + (x − μ(source, cell)) · σ(target) / σ(source), for each number.

    Categories stay as they are. So does a blank, and a number that the target never records.
    """

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        sources, sites = task.sources, len(task.sources.names)
        values, _, ordinary = self._rows(np.arange(len(task.cells)))
        weights = ordinary if sources.weights is None else ordinary * sources.weights[:, None]
        places = sources.domains * task.cell_count + task.cells
        cells = CellMeans.of(values, weights, places, (sites, task.cell_count))
        self.means, self.recorded = cells.shrunk(), cells.rows.sum(1) > 0
        # A variance is a mean of squares, and its noise is taken out in the same way.
        squares = (values - self.means.astype(values.dtype)[sources.domains, task.cells]) ** 2
        variances = CellMeans.of(squares, weights, sources.domains, (sites, 1)).shrunk()
        self.deviations = np.sqrt(variances[:, 0].clip(min=SMALLEST_DEVIATION**2))

    def forward(self, positions: np.ndarray, step: float | None = None) -> Inputs:
        origins, cells = self.task.sources.domains[positions], self.task.cells[positions]
        targets = self.task.targets_at(positions, step)
        values, codes, ordinary = self._rows(positions)
        standard = (values - self.means[origins, cells]) / self.deviations[origins]
        moved = self.means[targets, cells] + standard * self.deviations[targets]
        movable = ordinary & self.recorded[targets]
        return self.inputs(np.where(movable, moved.clip(-CLIP, CLIP), values), codes)

    def _rows(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sources = self.task.sources
        values, codes = sources.features.take(sources.rows[positions])
        assert codes is not None
        return values, codes, is_ordinary(codes, sources.encoding.ordinary_slots)
