"""What selecting a person with a given score is worth."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from fairshift.metrics.histograms import placements
from fairshift.metrics.tally import CENTRES, EDGES
from fairshift.packing import Arrays
from fairshift.postprocessing.goal import Goal

MOST_BINS = 4096
BANDS, KNOTS = 64, 7
PRECISIONS = {"trend": 0.1, "bends": 10.0, "offsets": 4.0, "tilts": 10.0}
"""Of the normal priors on the calibration's terms, so that a small group follows the others."""
FAR = 1e300
"""The cut for "no one", on a scale that has no end."""


class Bins(NamedTuple):
    edges: np.ndarray
    """The cuts that a histogram can judge exactly, from "everyone" to "no one"."""
    values: np.ndarray
    """A typical score of each bin."""

    @classmethod
    def fixed(cls, threshold: float) -> Self:
        """For probabilities that lie at other sites."""
        edges = np.r_[0, EDGES, np.nextafter(1, 2)]
        return cls(edges, CENTRES)._split_at(threshold)

    @classmethod
    def of(cls, scores: np.ndarray, threshold: float) -> Self:
        """For scores at hand, on any scale: a bin for each value, or quantiles if they are many."""
        ordered = np.sort(scores)
        starts = np.flatnonzero(np.r_[True, ordered[1:] > ordered[:-1]])
        if len(starts) > MOST_BINS:
            # Closer at both ends, for rules that select or refuse few.
            shares = (1 - np.cos(np.linspace(0, np.pi, MOST_BINS, endpoint=False))) / 2
            starts = np.unique(ordered.searchsorted(ordered[(shares * len(ordered)).astype(int)]))
        below, above = ordered[starts[1:] - 1], ordered[starts[1:]]
        between = np.maximum(below / 2 + above / 2, np.nextafter(below, above))
        values = ordered[(starts + np.r_[starts[1:], len(ordered)]) // 2]
        are_shares = min(ordered[0], threshold) >= 0 and max(ordered[-1], threshold) <= 1
        everyone, no_one = (0, np.nextafter(1, 2)) if are_shares else (-FAR, FAR)
        return cls(np.r_[everyone, between, no_one], values)._split_at(threshold)

    def _split_at(self, threshold: float) -> Self:
        if threshold in self.edges:
            return self
        at = int(self.edges.searchsorted(threshold))
        value, just_below = self.values[at - 1], np.nextafter(threshold, -np.inf)
        halves = min(value, just_below), max(value, threshold)
        values = np.r_[self.values[: at - 1], halves, self.values[at:]]
        return type(self)(np.insert(self.edges, at, threshold), values)


class Worth(NamedTuple):
    """The gain from selecting one row of each bin. It never falls as the score rises."""

    common: np.ndarray
    by_group: np.ndarray

    @classmethod
    def of(cls, goal: Goal, bins: Bins, sums: Arrays) -> Self:
        histogram = sums["histogram"]
        if not goal.calibrate:
            common = bins.values - goal.threshold
            return cls(common, np.tile(common, (len(histogram), 1)))
        in_rows = histogram * sums["rows"].sum() / histogram.sum()
        common, by_group = _chances(in_rows, bins.values)
        cost = common[bins.edges.searchsorted(goal.threshold)] if goal.cost is None else goal.cost
        return cls(common - cost, by_group - cost)


def _chances(histogram: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """P(label 1) by bin, and by (group, bin): a logistic curve that bends as far as rows allow.

    Counting labels bin by bin would chase their noise.
    """
    groups, rows = len(histogram), histogram.sum((0, 1))
    ranks = placements(rows).clip(1e-4, 1 - 1e-4)
    trends = [logit(ranks) / 2]
    if values[0] >= -1e-9 and values[-1] <= 1:
        trends.append(logit(values.clip(1e-6, 1 - 1e-6)) / 2)
    hats = [np.interp(ranks, np.linspace(0, 1, KNOTS), one) for one in np.eye(KNOTS)]
    shared = np.column_stack([np.ones(len(values)), *trends, *hats])
    own = shared[:, :2]
    precisions = np.r_[
        [PRECISIONS["trend"]] * (1 + len(trends)),
        [PRECISIONS["bends"]] * KNOTS,
        [PRECISIONS["offsets"], PRECISIONS["tilts"]] * groups,
    ]

    # Fitting on bands of bins costs the same whatever the number of bins.
    starts = np.unique((ranks * BANDS).astype(int), return_index=True)[1]
    counts = np.add.reduceat(histogram, starts, axis=-1)
    band_rows = np.add.reduceat(rows, starts).clip(1e-12)[:, None]
    banded = np.add.reduceat(shared * rows[:, None], starts) / band_rows
    design = np.hstack([np.tile(banded, (groups, 1)), np.kron(np.eye(groups), banded[:, :2])])
    fitted = _logistic(design, counts[:, 1].ravel(), counts.sum(1).ravel(), precisions)
    for_all, for_each = np.split(fitted, [shared.shape[1]])
    logits = shared @ for_all + for_each.reshape(groups, 2) @ own.T

    size = shared.shape[1]
    pooled = _logistic(banded, counts[:, 1].sum(0), counts.sum((0, 1)), precisions[:size])
    return _rising(shared @ pooled), _rising(logits)


def _logistic(
    design: np.ndarray, positives: np.ndarray, rows: np.ndarray, precisions: np.ndarray
) -> np.ndarray:
    """Ridge logistic regression by Newton's method, with steps of bounded size."""
    weights = np.zeros(design.shape[1])
    for _ in range(40):
        chances = expit(design @ weights)
        gradient = design.T @ (positives - rows * chances) - precisions * weights
        curvature = (design.T * (rows * chances * (1 - chances))) @ design + np.diag(precisions)
        step = np.linalg.solve(curvature, gradient)
        weights += step / max(1, abs(step).max() / 2)
        if abs(step).max() < 1e-5:
            break
    return weights


def _rising(logits: np.ndarray) -> np.ndarray:
    """Strictly, so that a flat stretch is still cut in the order of the scores."""
    rise = np.linspace(0, 1e-9, logits.shape[-1])
    return np.maximum.accumulate(expit(logits), axis=-1) + rise
