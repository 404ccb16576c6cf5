"""Scales that end on round numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

MOST_STEPS = 5


@dataclass(frozen=True)
class Axis:
    ticks: list[float]

    @classmethod
    def covering(cls, values: Iterable[float], *, whole: bool = False) -> Self:
        """`whole` keeps the ticks of a count on whole numbers."""
        values = list(values) or [0]
        low, high = min(values), max(values)
        if math.isclose(low, high, abs_tol=1e-6):
            margin = 1 if whole or abs(low) < 1e-6 else abs(low) / 20
            low, high = (max(low - margin, 0) if low >= 0 else low - margin), high + margin
        least = max((high - low) / MOST_STEPS, whole)
        power = 10 ** math.floor(math.log10(least))
        step = next(size * power for size in (1, 2, 5, 10) if size * power >= least * 0.999)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([round(at * step, 12) for at in range(first, last + 1)])

    def share(self, value: float) -> float:
        """0 at the first tick and 1 at the last. What lies beyond them is drawn at the edge."""
        return min(max((value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 0), 1)

    def label(self, tick: float) -> str:
        decimals = max(0, -math.floor(math.log10(self.ticks[1] - self.ticks[0]) + 1e-6))
        return f"{tick:,.{decimals}f}"
