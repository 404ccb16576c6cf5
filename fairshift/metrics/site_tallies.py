"""Many sites' tallies. Their histograms are mostly empty, so only the filled bins are held."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from fairshift.metrics.tally import BINS, Tally


class SiteTallies(Mapping[str, Tally]):
    def __init__(self, held: Mapping[str, tuple[np.ndarray, ...]] | None = None) -> None:
        self._held = dict(held or {})

    def add(self, site: str, tally: Tally) -> None:
        whole = self[site] + tally if site in self._held else tally
        self._held[site] = (whole.sums.copy(),)
        if whole.histogram is not None:
            filled = np.flatnonzero(whole.histogram)
            self._held[site] += filled, whole.histogram.take(filled)

    def of(self, sites: Iterable[str]) -> Self:
        return type(self)({site: self._held[site] for site in sites})

    def __getitem__(self, site: str) -> Tally:
        if len(self._held[site]) == 1:
            return Tally(sums=self._held[site][0])
        sums, filled, masses = self._held[site]
        histogram = np.zeros((*sums.shape[:-1], BINS), masses.dtype)
        histogram.put(filled, masses)
        return Tally(sums=sums, histogram=histogram)

    def __contains__(self, site: object) -> bool:
        return site in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)
