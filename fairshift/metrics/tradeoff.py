"""Error against unfairness: Pareto fronts, and the area that each leaves undominated."""

from collections.abc import Mapping

import numpy as np


def pareto_front(points: np.ndarray) -> np.ndarray:
    """The (error, unfairness) points that no other beats on both, by rising error."""
    ordered = points[np.lexsort(points.T[::-1])]
    best_before = np.minimum.accumulate(np.r_[np.inf, ordered[:-1, 1]])
    return ordered[ordered[:, 1] < best_before]


def undominated_area(points: np.ndarray) -> float:
    """The part of the unit square that the front's staircase does not dominate."""
    errors, unfairness = pareto_front(points).T
    return float(1 - np.diff(np.r_[errors, 1]) @ (1 - unfairness))


def areas(curves: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Smaller is better. The axes span these curves, so areas compare only within one call.

    A point with an undefined metric dominates nothing.
    """
    curves = {name: points[np.isfinite(points).all(1)] for name, points in curves.items()}
    every = np.concatenate(list(curves.values()))
    if not len(every):
        return dict.fromkeys(curves, 1.0)
    low, span = every.min(0), np.ptp(every, axis=0)
    span = np.where(span > 0, span, 1)
    return {name: undominated_area((points - low) / span) for name, points in curves.items()}
