"""What Gaussian releases cost. They compose exactly (Dong, Roth and Su, 2022).

A release whose sensitivity is μ times its noise costs μ², and costs add, even where each request
is chosen after the earlier answers. Their sum gives
δ = Φ(−ε/μ + μ/2) − e^ε · Φ(−ε/μ − μ/2).
"""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache

from fairshift.packing import Record
from fairshift.sites.splits import Part

ROUNDING = 1e-9
"""The share by which a sum of costs may pass a limit that it was meant to reach."""


def delta_of(cost: float, epsilon: float) -> float:
    mu = math.sqrt(cost)
    far = _normal_below(-epsilon / mu - mu / 2)
    return _normal_below(-epsilon / mu + mu / 2) - (far and math.exp(epsilon + math.log(far)))


def epsilon_of(cost: float, delta: float) -> float:
    """The least ε that this cost gives, rounded up."""
    if not cost or delta_of(cost, 0) <= delta:
        return 0.0
    return _turning_point(lambda epsilon: delta_of(cost, epsilon) <= delta)[1]


@lru_cache
def cost_of(epsilon: float, delta: float) -> float:
    """The most that (ε, δ) allows, rounded down."""
    return _turning_point(lambda cost: delta_of(cost, epsilon) > delta)[0]


class Accountant(Record):
    """A run's spending. Each person is in one part, so the parts compose in parallel."""

    allowed: float
    spent: dict[str, list[float]] = {}
    """By the stage of the run, and then by part."""

    @property
    def cost(self) -> float:
        return max(map(self._of_part, Part))

    def left(self, parts: Iterable[Part]) -> float:
        """What one more release about these parts may cost."""
        return self.allowed - max(map(self._of_part, parts))

    def affords(self, cost: float, parts: Iterable[Part]) -> bool:
        return 0 <= cost <= self.left(parts) + ROUNDING * self.allowed

    def spend(self, kind: str, cost: float, parts: Iterable[Part]) -> None:
        parts = set(parts)
        if not self.affords(cost, parts):
            raise ValueError(f"A release of {kind} would pass the run's epsilon.")
        by_part = self.spent.setdefault(kind, [0.0] * len(Part))
        for part in parts:
            by_part[part] += cost

    def _of_part(self, part: Part) -> float:
        return math.fsum(by_part[part] for by_part in self.spent.values())


def _normal_below(point: float) -> float:
    return math.erfc(-point / math.sqrt(2)) / 2


def _turning_point(holds: Callable[[float], bool]) -> tuple[float, float]:
    """Just below and just above the positive number from which something holds."""
    low, high = 0.0, 1.0
    while not holds(high):
        low, high = high, 2 * high
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low, high
