"""Metrics that need the scores' distribution. A histogram is (group, label, bin)."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from fairshift.criteria import ratio
from fairshift.metrics.tally import BINS, CENTRES


class ScoreBands(BaseModel):
    """Up to ten bands of scores of about equal size, for a later audit to compare with."""

    cuts: list[float]
    """Each opens a band."""
    shares: list[float]
    rows: int
    """The effective number."""


class CalibrationBand(BaseModel):
    rows: int
    mean_score: float
    positive_rate: float


def metrics(histogram: np.ndarray) -> dict[str, np.ndarray]:
    distances = np.array([_largest_distance(histogram[:, label]) for label in (0, 1)])
    return areas(histogram.sum(0)) | {
        "earth_movers_distance": distances.sum(),
        "earth_movers_distance_opportunity": distances[1],
    }


def areas(by_label: np.ndarray) -> dict[str, np.ndarray]:
    """From (label, bin), for any ascending bins. The scores in one bin count as tied."""
    negatives, positives = by_label
    at_or_above = np.cumsum(by_label[:, ::-1], axis=1)[:, ::-1]
    precision = np.nan_to_num(ratio(at_or_above[1], at_or_above.sum(0)))
    return {
        "auroc": ratio(positives @ placements(negatives), positives.sum()),
        "auprc": ratio(positives @ precision, positives.sum()),
    }


def by_rank(scores: np.ndarray) -> np.ndarray:
    """Stand-ins for scores on any scale, which keep their order and spread over the bins."""
    _, codes, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.take(spread_out(counts), codes)


def spread_out(masses: np.ndarray) -> np.ndarray:
    """The same for ascending scores, from the weight at each."""
    return CENTRES[: len(masses)] if len(masses) <= BINS else placements(masses)


def placements(counts: np.ndarray) -> np.ndarray:
    """For each bin, the share of these rows that score lower, with ties counted half."""
    return ratio(counts.cumsum() - counts / 2, counts.sum())


def _largest_distance(counts: np.ndarray) -> float:
    """The largest Wasserstein-1 distance between two groups' scores."""
    counts = counts[counts.any(1)]
    if len(counts) < 2:
        return np.nan
    below = (counts.cumsum(1) / counts.sum(1, keepdims=True))[:, :-1]
    return max(float((abs(below - one) @ np.diff(CENTRES)).max()) for one in below[:-1])


def coarse_bins(counts: np.ndarray, bands: int) -> np.ndarray:
    """A (bin, band) matrix of 0 and 1 that merges bins into bands of about equal size."""
    band = np.nan_to_num(placements(counts) * bands).astype(int).clip(max=bands - 1)
    merging = np.zeros((BINS, bands))
    merging[np.arange(BINS), band] = 1
    return merging[:, counts @ merging > 0]


def score_bands(starts: np.ndarray, masses: np.ndarray, rows: float) -> ScoreBands:
    """From the mass at each of some ascending scores."""
    starts, masses = starts[masses > 0], masses[masses > 0]
    first = np.unique((placements(masses) * 10).astype(int), return_index=True)[1]
    shares = np.add.reduceat(masses, first) / masses.sum()
    return ScoreBands(cuts=starts[first[1:]].tolist(), shares=shares.tolist(), rows=round(rows))


def calibration(histogram: np.ndarray, groups: Sequence[str]) -> dict[str, list[CalibrationBand]]:
    """Per group, up to ten bands of scores, each with its mean score and share of positives."""
    curves = {}
    for name, counts in zip(groups, histogram, strict=True):
        both = counts.sum(0)
        merging = coarse_bins(both, int(np.clip(both.sum() // 30, 1, 10)))
        bands = zip(both @ merging, (both * CENTRES) @ merging, counts[1] @ merging, strict=True)
        curves[name] = [
            CalibrationBand(
                rows=round(rows), mean_score=scores / rows, positive_rate=positives / rows
            )
            for rows, scores, positives in bands
        ]
    return curves
