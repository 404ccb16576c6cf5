"""Many sites' tallies. Their histograms are mostly empty, so only the filled bins are held."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Self

import numpy as np

from fairshift.metrics.tally import BINS, Tally
from fairshift.packing import Arrays

_Held = tuple[Arrays, tuple[np.ndarray, np.ndarray] | None]
"""A tally's other arrays; and the places and masses of its histogram's filled bins."""


class SiteTallies(Mapping[str, Tally]):
    def __init__(self, held: Mapping[str, _Held] | None = None) -> None:
        self._held = dict(held or {})

    def add(self, site: str, tally: Tally) -> None:
        whole = self[site] + tally if site in self._held else tally
        dense = {name: array.copy() for name, array in whole.arrays.items() if name != "histogram"}
        bins = None
        if whole.histogram is not None:
            filled = np.flatnonzero(whole.histogram)
            bins = filled, whole.histogram.take(filled)
        self._held[site] = dense, bins

    def of(self, sites: Iterable[str]) -> Self:
        return type(self)({site: self._held[site] for site in sites})

    def __getitem__(self, site: str) -> Tally:
        dense, bins = self._held[site]
        tally = Tally(**dense)
        if bins:
            filled, masses = bins
            tally.histogram = np.zeros((*tally.sums.shape[:-1], BINS), masses.dtype)
            tally.histogram.put(filled, masses)
        return tally

    def __contains__(self, site: object) -> bool:
        return site in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)
