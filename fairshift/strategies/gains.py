"""Step sizes that adapt to how readily a model answers a price."""

import numpy as np

from fairshift.settings import Settings, cosine

GROWTH, SHRINKAGE = 1.35, 0.5
GAINS = {"average": (0.25, 10), "adam": (1, 4)}
"""Their range. Adam's steps are noisy, and that noise would otherwise pass for overshooting."""
STUCK = 0.7
"""A step that keeps this share of its size from one round to the next is stuck."""
SLOWEST = 0.02
"""Damping makes up for Adam's falling rate down to this share of it."""


def damping_in(round_number: int, damping: float, settings: Settings) -> float:
    """Under Adam the model's noise dies down and the pull on its gap does not, so that settles."""
    if settings.server_optimizer != "adam":
        return damping
    return damping / max(cosine(round_number, settings.rounds), SLOWEST)


def adapted_gains(
    gains: np.ndarray,
    change: np.ndarray,
    last_change: np.ndarray,
    optimizer: str,
    active: np.ndarray | bool = True,
) -> np.ndarray:
    """A gain grows while its price is stuck, and shrinks when it overshoots.

    No one step suits all data: a model that sees the attribute answers a price at once, and
    one that does not needs many times as much. `change` is before the gain, `last_change` after.
    """
    trend = change * last_change
    stuck = (trend > 0) & (abs(gains * change) > STUCK * abs(last_change))
    factors = np.select([active & stuck, active & (trend < 0)], [GROWTH, SHRINKAGE], 1)
    return (gains * factors).clip(*GAINS[optimizer])
