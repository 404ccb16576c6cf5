"""A column's numbers on cells that all sites share, so that their sums can be masked."""

from fractions import Fraction

import numpy as np

from fairshift.errors import Refusal
from fairshift.privacy.fixed_point import OUT_OF_RANGE, from_limbs, to_limbs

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
