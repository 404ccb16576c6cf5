"""Rows laid end to end on a line, each as long as it weighs.

Lengths are whole ticks, so that they add up exactly, in any order and on any node.
"""

import numpy as np

TICKS = 1 << 16
"""The length of a row of average weight."""


def line(weights: np.ndarray) -> np.ndarray:
    """The tick at which each row starts, and then the end of the last."""
    return np.r_[0, np.ceil(weights * TICKS).astype(np.int64).cumsum()]


def lengths(line: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of consecutive runs of rows, given how many rows each has."""
    return np.diff(line[np.r_[0, counts.cumsum()]]).reshape(counts.shape)
