"""Which rows make each batch. A site's draws depend on the seed, the round and its name alone."""

from typing import NamedTuple

import numpy as np

from fairshift import seeds
from fairshift.encoding.weights import TICKS
from fairshift.settings import Settings


class TrainingRows(NamedTuple):
    """Sites that train together. Each one's training rows are contiguous, and sorted by cell."""

    sites: list[str]
    starts: np.ndarray
    counts: np.ndarray
    """(site, group, label), with each row at its weight."""
    line: np.ndarray | None = None
    """Where rows have weights: a draw picks a tick of this line, and so a row by its weight."""


def draw_batches(
    stack: TrainingRows, settings: Settings, round_number: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, their cells and their importance, each as (step, site, row), with replacement."""
    steps, sites, size = settings.local_steps, len(stack.sites), settings.batch_size
    keys = [seeds.derive(settings.seed, "batches", round_number, site) for site in stack.sites]
    draws = seeds.uniform(keys, steps * size).reshape(sites, steps, size).swapaxes(0, 1)
    cell_rows = stack.counts.reshape(sites, -1)
    if stack.line is not None:
        cell_rows = (cell_rows * TICKS).astype(np.int64)
    site_rows, cell_ends = cell_rows.sum(1, keepdims=True), cell_rows.cumsum(1)
    if settings.batches == "uniform":
        places = (draws * site_rows).astype(np.int64, order="C")
        ends_passed = (places >= end[:, None] for end in cell_ends.T[:-1])
        cells, importance = sum(ends_passed, np.zeros_like(places)), np.ones(places.shape)
    else:
        # The cells that a site has take turns.
        site, present = np.arange(sites)[:, None], (cell_rows > 0).sum(1, keepdims=True)
        present_first = np.argsort(cell_rows == 0, axis=1, kind="stable")
        turns = np.arange(steps * size).reshape(steps, 1, size) % present
        cells = present_first[site, turns]
        rows_of_cell, last_of_cell = cell_rows[site, cells], cell_ends[site, cells] - 1
        places = last_of_cell - (draws * rows_of_cell).astype(np.int64)
        importance = rows_of_cell * present / site_rows
    if stack.line is None:
        return stack.starts[:, None] + places, cells, importance
    ticks = stack.line[stack.starts, None] + places
    return stack.line.searchsorted(ticks, "right") - 1, cells, importance
