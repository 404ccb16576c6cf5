"""Whether a metric differs between two samples by more than chance, and by enough to matter."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel

from fairshift.metrics.intervals import Z
from fairshift.metrics.values import Interval

SMALLEST_MOVE = 0.1
"""In standard deviations. With rows enough, any difference is more than chance."""


class Share(NamedTuple):
    value: float
    rows: float

    @classmethod
    def of(cls, value: float, rows: float, interval: Sequence[float] | None = None) -> Self:
        """A stored interval knows of weights and noise. Wilson's would be as wide at these rows."""
        value = min(max(float(value), 0), 1)
        end = max(interval or [value], key=lambda end: abs(end - value))
        if 0 < end < 1 and end != value:
            rows = min(rows, Z**2 * end * (1 - end) / (end - value) ** 2)
        return cls(value, max(float(rows), 1))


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
        pooled = sum(one.value * one.rows for one in (before, now)) / (before.rows + now.rows)
        # Either variance alone is too small for a rare share in the smaller sample.
        variance = max(
            sum(one.value * (1 - one.value) / one.rows for one in (before, now)),
            pooled * (1 - pooled) * (1 / before.rows + 1 / now.rows),
        )
        return cls(figure, of, before.value, now.value, math.sqrt(variance), size)

    @property
    def evidence(self) -> float:
        return abs(self.now - self.before) / (self.error or math.inf)


class JudgedMove(BaseModel):
    """A move, as metrics.json holds it."""

    figure: str
    of: str | None
    at: str | float | None
    before: float
    now: float
    size: float
    interval: Interval
    """Of the change."""
    finding: Literal["moved", "slight", "steady"]


def plainest(moves: Sequence[Move]) -> Move:
    """Of several views of one thing, the one that chance explains least."""
    return max(moves, key=lambda move: move.evidence)._replace(among=len(moves))


def judge_moves(moves: Sequence[Move]) -> list[JudgedMove]:
    """If nothing has changed, all are `steady` with a probability of at least 0.95."""
    judged = []
    for move in moves:
        clear = move.evidence > NormalDist().inv_cdf(1 - 0.025 / (len(moves) * move.among))
        change, reach = move.now - move.before, Z * move.error
        finding = "moved" if move.size >= SMALLEST_MOVE else "slight"
        found = {
            "interval": (change - reach, change + reach),
            "finding": finding if clear else "steady",
        }
        judged.append(JudgedMove.model_validate(move._asdict() | found))
    return judged
