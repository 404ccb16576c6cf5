"""The places where a search can cut, and the thresholds and lots that they stand for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairshift.models.rule import Lot
from fairshift.postprocessing.worth import FAR, Bins, Worth

Cut = tuple[float, Lot | None]


@dataclass(frozen=True)
class Places:
    """A place is the first bin that is selected. A lottery cuts bins into pieces by the draws."""

    bins: Bins
    pieces: np.ndarray
    """For each bin, a power of two, so that a share of it is exact."""

    @classmethod
    def whole(cls, bins: Bins) -> "Places":
        return cls(bins, np.ones(len(bins.values), int))

    @classmethod
    def for_lottery(cls, bins: Bins, masses: np.ndarray, most: int) -> "Places":
        """With about `most` pieces, by the shares that each bin has of these rows of masses."""
        shares = (masses / masses.sum(1, keepdims=True)).mean(0)
        return cls(bins, 2 ** np.log2((shares * most).clip(1)).round().astype(int))

    def cut(self, place: int, masses: np.ndarray) -> Cut:
        """It draws no lot where the rows, by piece, all lie on one side of it."""
        edges, at = self.bins.edges, int(self._starts.searchsorted(place, "right")) - 1
        if not masses[self._starts[at] : place].any():
            return float(edges[at]), None
        end = self._starts[at + 1]
        if not masses[place:end].any():
            return float(edges[at + 1]), None
        low, high = self._near_edges[at : at + 2].tolist()
        share = (end - place) / self.pieces[at]
        return low, Lot(score=self.bins.values[at], below=high, share=share)

    @cached_property
    def scores(self) -> np.ndarray:
        """Where each place lies among the scores. A bin's pieces spread evenly over it."""
        return np.interp(np.arange(self._starts[-1] + 1), self._starts, self._near_edges)

    def nearest(self, score: float) -> int:
        return int(abs(self.scores - score).argmin())

    def cut_at(self, score: float, masses: np.ndarray) -> Cut:
        """That very score, unless it lies in a tie that is split."""
        place = self.nearest(score)
        return (score, None) if len(masses) == len(self.pieces) else self.cut(place, masses)

    def merged(self, by_piece: np.ndarray) -> np.ndarray:
        """Sums by bin, along the last dimension."""
        return np.add.reduceat(by_piece, self._starts[:-1], axis=-1)

    def spread(self, by_bin: np.ndarray, tied: np.ndarray) -> np.ndarray:
        """What a lottery would give on average. Rows that are not `tied` stay together."""
        even = np.repeat(by_bin / self.pieces, self.pieces, -1)
        whole = np.repeat(~tied, self.pieces, -1)
        return np.where(
            whole, even * np.repeat(self.pieces, self.pieces) * (self._steps == 0), even
        )

    def worth(self, by_bin: Worth) -> Worth:
        """It rises a little within a tie, so that a capacity can end there. It keeps its sign."""

        def by_piece(worth: np.ndarray) -> np.ndarray:
            room = np.diff(worth, append=np.inf)
            room = np.where(worth < 0, np.minimum(room, -worth), room)
            rise = np.minimum(room / 2, 1e-6 * np.ptp(worth) + 1e-9) / self.pieces
            return (
                np.repeat(worth, self.pieces, -1) + np.repeat(rise, self.pieces, -1) * self._steps
            )

        return Worth(*map(by_piece, by_bin))

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.r_[0, self.pieces.cumsum()]

    @cached_property
    def _steps(self) -> np.ndarray:
        """Each piece's number within its bin."""
        return np.arange(self._starts[-1]) - np.repeat(self._starts[:-1], self.pieces)

    @cached_property
    def _near_edges(self) -> np.ndarray:
        """With "everyone" and "no one" just beyond the scores, where they can enter a mean."""
        edges, values = self.bins.edges.copy(), self.bins.values
        if edges[-1] == FAR:
            step = np.ptp(values) / len(values) / 2 + 1e-9 * abs(edges[1:-1]).max() + 1e-300
            edges[[0, -1]] = min(values[0], edges[1]) - step, max(values[-1], edges[-2]) + step
        return edges
