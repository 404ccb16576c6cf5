"""A column's numbers on cells that all sites share, so that their histograms can be masked.

A site's own bars cannot be: where they lie says much of its rows. So the server first asks for
coarse cells, and then for fine ones where the total has numbers.
"""

from fractions import Fraction

import numpy as np

from fairshift.encoding.histogram import COARSEST_LEVEL
from fairshift.errors import Refusal
from fairshift.privacy.fixed_point import OUT_OF_RANGE, from_limbs, to_limbs

_POWERS = 2.0 ** np.arange(-32, 65, 4)
COARSE = np.concatenate([-_POWERS[::-1], _POWERS])
"""Edges. Cell k holds the numbers from edge k-1 up to edge k."""
REACH = 8
"""Fine cells cover this many standard deviations on each side of a coarse cell's mean."""
AROUND_ZERO = 64

UNIT = 2**128
"""Sums count in its inverse. They are exact, so that a repeated value comes back as itself."""
SUM_LIMBS = 6
LIMBS = 1, SUM_LIMBS, 10
WORDS = sum(LIMBS)
"""For a cell's rows, its sum, and its sum of squares."""


def to_wide(number: float) -> np.ndarray:
    """A sum of any scale, as words."""
    return to_limbs([int(Fraction(number) * UNIT)], SUM_LIMBS)[0]


def from_wide(words: np.ndarray) -> float:
    return from_limbs(words[None])[0] / UNIT


def to_cells(bars: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """As (cell, word). A bar is its rows, their mean, and their squared deviations from it."""
    if not np.isfinite(bars).all():
        raise Refusal(OUT_OF_RANGE)
    sums: dict[int, list[int]] = {}
    places = edges.searchsorted(bars[:, 1], "right")
    for place, (rows, mean, deviations) in zip(places.tolist(), bars.tolist(), strict=True):
        count, value = int(rows), int(Fraction(mean) * UNIT)
        own = sums.setdefault(place, [0, 0, 0])
        own[0] += count
        own[1] += count * value
        own[2] += count * value**2 + int(Fraction(deviations) * UNIT**2)
    words = np.zeros((len(edges) + 1, WORDS), np.uint64)
    words[list(sums)] = np.hstack(
        [to_limbs([own[at] for own in sums.values()], limbs) for at, limbs in enumerate(LIMBS)]
    )
    return words


def from_cells(words: np.ndarray) -> np.ndarray:
    """A bar for each cell that has rows."""
    parts = np.split(words[words[:, 0] > 0], np.cumsum(LIMBS)[:-1], axis=1)
    bars = [
        (rows, total / (rows * UNIT), (rows * squares - total**2) / (rows * UNIT**2))
        for rows, total, squares in zip(*map(from_limbs, parts), strict=True)
        if rows > 0
    ]
    return np.array(bars, float).reshape(-1, 3)


def fine_edges(bars: np.ndarray, most: int) -> np.ndarray:
    """About `most` edges, from the bars of the coarse cells. They lie on a histogram's own grid."""
    rows, means, deviations = bars.T
    places, reach = COARSE.searchsorted(means, "right"), REACH * np.sqrt(deviations / rows)
    bounds = np.concatenate([[-float(UNIT)], COARSE, [float(UNIT)]])
    edges, spans = [], []
    for place in np.unique(places):
        here, cell = places == place, bounds[place : place + 2]
        span = np.clip([(means - reach)[here].min(), (means + reach)[here].max()], *cell)
        edges.append(cell)
        # It spans a thousand powers of two, and would take all the edges.
        if cell[0] < 0 < cell[1]:
            edges.append(np.linspace(span[0], span[1], AROUND_ZERO))
        else:
            spans.append(span)
    for sign, magnitudes in _on_one_level(np.reshape(spans, (-1, 2)), most):
        edges.append(sign * magnitudes)
    return np.unique(np.concatenate(edges))


def _on_one_level(spans: np.ndarray, most: int) -> list[tuple[float, np.ndarray]]:
    """For each span its sign, and the numbers around it whose last `level` bits are zero."""
    bits = np.sort(abs(spans), axis=1).view(np.int64)
    counts = (np.diff(bits >> level).sum() for level in range(COARSEST_LEVEL))
    level = next(level for level, count in enumerate(counts) if count <= most)
    return [
        (sign, (np.arange(first, last + 2) << level).view(float))
        for sign, (first, last) in zip(np.sign(spans[:, 0]), bits >> level, strict=True)
    ]
