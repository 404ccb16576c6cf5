"""How far the scores move between sites, and what that allows the mean distance to do."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from pydantic import BaseModel

from fairshift.criteria import ratio
from fairshift.metrics.histograms import coarse_bins
from fairshift.metrics.rates import score_gaps
from fairshift.metrics.tally import CENTRES

BANDS = 8
MOST_SITES = 50


class SitePair(BaseModel):
    sites: tuple[str, str]
    distances: dict[str, list[float | None]]
    """By group and label."""
    bound: float | None


class Shift(BaseModel):
    bands: int
    mean_distance: dict[str, float | None]
    """By site, over the same bands."""
    pairs: list[SitePair]


def shift(
    histograms: np.ndarray,
    sites: Sequence[str],
    groups: Sequence[str],
    *,
    probabilities: bool = True,
) -> Shift:
    """Per pair of sites and cell, the Jensen-Shannon distance d between their scores.

    By Lemma 15 of Pham, Zhang and Zhang (2023), the two sites' mean distances differ by at most
    √2 · Σ d over the cells. Scores are merged into a few bands first: with fine bins, any two
    small samples look disjoint. The distances need only the scores' order, and the rest needs
    `probabilities`.
    """
    pooled = histograms.sum(axis=(0, 1, 2))
    merging = coarse_bins(pooled, BANDS)
    band_scores = (pooled * CENTRES) @ merging / (pooled @ merging)
    counts = histograms @ merging
    shares = ratio(counts, counts.sum(-1, keepdims=True))
    unit = 1 if probabilities else np.nan
    mean_distances = unit * score_gaps(shares @ band_scores)["mean_distance"]
    pairs = []
    for one, other in combinations(range(len(sites)), 2):
        distances = jensen_shannon(shares[one], shares[other])
        cells = [[_plain(value) for value in by_label] for by_label in distances]
        pairs.append(
            SitePair(
                sites=(sites[one], sites[other]),
                distances=dict(zip(groups, cells, strict=True)),
                bound=_plain(unit * np.sqrt(2) * distances.sum()),
            )
        )
    by_site = dict(zip(sites, map(_plain, mean_distances), strict=True))
    return Shift(bands=merging.shape[1], mean_distance=by_site, pairs=pairs)


def jensen_shannon(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    def entropy(shares: np.ndarray) -> np.ndarray:
        return -(shares * np.log(np.where(shares > 0, shares, 1))).sum(-1)

    divergence = entropy((one + other) / 2) - (entropy(one) + entropy(other)) / 2
    return np.sqrt(divergence.clip(0))


def _plain(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
