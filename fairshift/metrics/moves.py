"""Whether a figure differs between two samples by more than chance, and by enough to matter."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np

from fairshift.metrics.intervals import Z, wilson

SMALLEST_MOVE = 0.1
"""In standard deviations. With rows enough, any difference is more than chance."""


class Share(NamedTuple):
    value: float
    error: float

    @classmethod
    def of(cls, value: float, rows: float, interval: Sequence[float] | None = None) -> Self:
        """A stored interval knows of weights and noise, so it goes before the number of rows."""
        value = min(max(float(value), 0), 1)
        low, high = interval or wilson(np.array(value * rows), np.array(float(rows)))
        return cls(value, float(high - low) / (2 * Z))


class Move(NamedTuple):
    figure: str
    of: str | None
    """The group, site or input."""
    before: float
    now: float
    error: float
    """The standard error of the change."""
    size: float
    """The change in standard deviations; for a share, Cohen's h."""
    at: str | float | None = None
    """The category, or the cut of the scores, that it is a share of."""
    among: int = 1
    """How many it was picked from, as the largest."""

    @classmethod
    def of_share(cls, figure: str, of: str | None, before: Share, now: Share) -> Self:
        size = 2 * abs(math.asin(math.sqrt(now.value)) - math.asin(math.sqrt(before.value)))
        return cls(figure, of, before.value, now.value, math.hypot(before.error, now.error), size)

    @property
    def evidence(self) -> float:
        return abs(self.now - self.before) / (self.error or math.inf)


def plainest(moves: Sequence[Move]) -> Move:
    """Of several views of one thing, the one that chance explains least."""
    return max(moves, key=lambda move: move.evidence)._replace(among=len(moves))


def judge_moves(moves: Sequence[Move]) -> list[dict[str, Any]]:
    """If nothing has changed, all are `steady` with a probability of at least 0.95."""
    judged = []
    for move in moves:
        clear = move.evidence > NormalDist().inv_cdf(1 - 0.025 / (len(moves) * move.among))
        change, reach = move.now - move.before, Z * move.error
        finding = "moved" if move.size >= SMALLEST_MOVE else "slight"
        judged.append(
            {key: getattr(move, key) for key in ("figure", "of", "at", "before", "now", "size")}
            | {
                "interval": [change - reach, change + reach],
                "finding": finding if clear else "steady",
            }
        )
    return judged
