"""Whether a metric differs between two samples by more than chance, and by enough to matter."""

import math
from collections.abc import Sequence
from operator import attrgetter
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
    noise: float = 0
    """The standard deviation of any error beyond that of sampling so many rows."""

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
        error = math.sqrt(variance + before.noise**2 + now.noise**2)
        return cls(figure, of, before.value, now.value, error, size)

    @classmethod
    def of_gap(cls, figure: str, groups: Sequence[Self]) -> Self:
        """From the moves of a rate in each group.

        A gap cannot change by more than the difference between the two groups that are at its
        ends when it is widest. So their errors serve, as one pair among all.
        """
        before, now = (_ends(groups, when) for when in ("before", "now"))
        old, new = before[1].before - before[0].before, now[1].now - now[0].now
        low, high = now if new >= old else before
        rate = (low.before + low.now + high.before + high.now) / 4
        size = abs(new - old) / (math.sqrt(rate * (1 - rate)) or 1)
        error = math.hypot(low.error, high.error)
        return cls(figure, None, old, new, error, size, among=math.comb(len(groups), 2))

    @classmethod
    def of_sum(cls, parts: Sequence[Self]) -> Self:
        """It has the evidence of the plainest part that moves its way, and at most that size."""
        before, now = sum(one.before for one in parts), sum(one.now for one in parts)
        along = [one for one in parts if (one.now - one.before) * (now - before) > 0]
        lead = max(along or parts, key=lambda one: one.evidence)
        scale = abs((now - before) / (lead.now - lead.before)) if along else 1
        among, size = sum(one.among for one in parts), lead.size * min(scale, 1) if along else 0
        return cls(lead.figure, None, before, now, lead.error * scale, size, among=among)

    @classmethod
    def of_ratio(cls, figure: str, before: Sequence[Share], now: Sequence[Share]) -> Self | None:
        """From each group's rate of the favourable decision. Its logarithm is a gap."""
        if not all(any(one.value for one in shares) for shares in (before, now)):
            return None
        logs = []
        for pair in zip(before, now, strict=True):
            # Half an imagined row keeps the logarithm of a rate of 0 finite.
            rates = [(one.value * one.rows + 0.5) / (one.rows + 1) for one in pair]
            variance = sum(
                (1 - rate) / (rate * one.rows) for rate, one in zip(rates, pair, strict=True)
            )
            logs.append(cls("", None, math.log(rates[0]), math.log(rates[1]), variance**0.5, 0))
        widths = [_ends(logs, when) for when in ("before", "now")]
        old, new = (min(one).value / max(one).value for one in (before, now))
        low, high = widths[new < old]
        change = (widths[1][1].now - widths[1][0].now) - (widths[0][1].before - widths[0][0].before)
        # An error on the ratio's own scale, which gives the evidence that its logarithm has.
        scale = abs((new - old) / change) if change * (old - new) > 0 else max(old, new)
        error, pairs = scale * math.hypot(low.error, high.error), math.comb(len(logs), 2)
        return cls(figure, None, old, new, error, 2 * abs(new - old), among=pairs)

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


def _ends(groups: Sequence[Move], when: str) -> tuple[Move, Move]:
    low, *_, high = sorted(groups, key=attrgetter(when))
    return low, high


def judge_moves(moves: Sequence[Move], chance: float = 0.05) -> list[JudgedMove]:
    """If nothing has changed, the probability that any is not `steady` is at most `chance`."""
    judged = []
    for move in moves:
        clear = move.evidence > NormalDist().inv_cdf(1 - chance / (2 * len(moves) * move.among))
        change, reach = move.now - move.before, Z * move.error
        finding = "moved" if move.size >= SMALLEST_MOVE else "slight"
        found = {
            "interval": (change - reach, change + reach),
            "finding": finding if clear else "steady",
        }
        judged.append(JudgedMove.model_validate(move._asdict() | found))
    return judged
