"""Counts that carry Gaussian noise, and the counts that could lie behind them."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fairshift.metrics.histograms import placements
from fairshift.metrics.tally import Tally

DRAWS = 2000
CLEAR = 3.0
"""Rows stand clear of the noise if they are this many standard deviations of their count."""
_PIECES = 8


def without_negatives(counts: np.ndarray, total: float) -> np.ndarray:
    """The nearest counts that are not negative, and add up to `total`."""
    descending = np.sort(counts, axis=None)[::-1]
    levels = (descending.cumsum() - total) / np.arange(1, counts.size + 1)
    return (counts - levels.max()).clip(0)


def rebinned(counts: np.ndarray, edges: np.ndarray, finer: np.ndarray) -> np.ndarray:
    """A histogram on other edges, by a smooth curve through its running total."""
    from scipy.interpolate import PchipInterpolator  # Slow to import, and few runs need it.

    below = PchipInterpolator(edges, np.r_[0, counts.cumsum()])
    return np.diff(below(finer.clip(edges[0], edges[-1]))).clip(0)


class NoisyTally(Tally):
    """A tally from noisy counts. Its sums are the nearest possible; a suppressed group has none."""

    released: np.ndarray
    """By (group, label), the refused and the selected. With one label, both are merged in it."""
    noise_std: np.ndarray
    """By group, that of each released count."""

    @classmethod
    def of_release(cls, released: np.ndarray, noise_std: float | np.ndarray) -> Self:
        totals, noise_std = released.sum((1, 2)), np.full(len(released), noise_std)
        clear = totals >= CLEAR * noise_std * np.sqrt(released[0].size)
        clear[totals.argmax()] = True
        counts = np.zeros((len(released), 2, 2))
        for group in np.flatnonzero(clear):
            nearest = without_negatives(released[group], max(totals[group], released[0].size))
            counts[group, : len(nearest)] = nearest.round()
        sums = Tally.of_decisions(counts.sum(-1), counts[..., 1]).sums
        return cls(sums=sums, released=released, noise_std=noise_std)

    def __add__(self, other: Self) -> Self:
        noise_std = np.hypot(self.noise_std, other.noise_std)
        return self.of_release(self.released + other.released, noise_std)

    def merged(self, members: Sequence[list[int]]) -> Self:
        released = np.stack([self.released[own].sum(0) for own in members])
        noise_std = np.array([np.linalg.norm(self.noise_std[own]) for own in members])
        return self.of_release(released, noise_std)

    @property
    def total_noise_std(self) -> float:
        """That of the count of all its rows."""
        return float(np.linalg.norm(self.noise_std) * np.sqrt(self.released[0].size))

    @property
    def is_suppressed(self) -> bool:
        return bool(self.released.sum() < CLEAR * self.total_noise_std)

    def drawn_noise(self, random: np.random.Generator) -> np.ndarray:
        """Noise like that of the release, as (draw, group, label, decision)."""
        return self.noise_std[:, None, None] * random.standard_normal((DRAWS, *self.released.shape))

    def plausible_counts(self) -> np.ndarray:
        """The noise taken back, and then the chance of sampling, as `drawn_noise`."""
        random = np.random.default_rng(0)
        counts = (self.released + self.drawn_noise(random)).clip(0)
        drawn = np.full((DRAWS, len(self.released), 2, 2), 1e-9)
        drawn[:, :, : self.released.shape[1]] += random.gamma(counts + 0.5)
        return drawn


def noisy_auroc(histogram: np.ndarray, noise_std: float) -> tuple[float, np.ndarray]:
    """With its interval. The order within a bin is unknown, so that spans chance and the trend."""
    edges = np.arange(histogram.shape[1] + 1.0)
    finer = np.linspace(0, edges[-1], _PIECES * len(edges))
    counts = np.array([without_negatives(own, max(own.sum(), 1)) for own in histogram])
    negatives, positives = (rebinned(own, edges, finer) for own in counts)
    area = positives @ placements(negatives) / positives.sum()
    within = area - counts[1] @ placements(counts[0]) / counts[1].sum()
    # Cutting each draw off at 0 would fill the empty bins, and pull the area towards a half.
    random = np.random.default_rng(0)
    sampled = np.sqrt(counts + 1 / len(edges) + noise_std**2)
    drawn = histogram + sampled * random.standard_normal((DRAWS, *histogram.shape))
    shares = drawn / drawn.sum(-1, keepdims=True).clip(1e-9)
    areas = (shares[:, 1] * (shares[:, 0].cumsum(-1) - shares[:, 0] / 2)).sum(-1)
    return float(area), around(area, np.r_[areas, areas + 2 * within]).clip(0, 1)


def around(estimate: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """The middle 95% of the draws, stretched to hold the estimate."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.array([np.minimum(low, estimate), np.maximum(high, estimate)])
