"""The scale of given scores under differential privacy. It follows from the schema alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from fairshift.errors import InputError
from fairshift.schema import Schema
from fairshift.sites.outline import listed
from fairshift.tables.columns import key

WIDTH, FARTHEST = 3.5, 30.0
"""The schema's range becomes the logits within the first of 0. No score lies beyond the second."""
BEYOND = 100
"""Scores keep their order up to so many times the range from it."""
_ROUNDING = 1e-9


@dataclass(frozen=True)
class ScoreScale:
    """Takes scores to numbers from 0 to 1 in the same order, which the noisy counts can bin."""

    values: np.ndarray
    """Ascending: the ends of the range, or else the distinct scores."""
    is_listed: bool

    @classmethod
    def of(cls, schema: Schema, score: str) -> Self:
        for name, ends in schema.numbers.items():
            if key(name) == key(score):
                return cls(np.array(ends), is_listed=False)
        values = np.unique(listed_scores(schema, score)[1])
        if len(values) < 2 or not np.isfinite(values).all():
            raise InputError(f"The schema must give '{score}' a range, or two or more numbers.")
        return cls(values, is_listed=True)

    @property
    def logits(self) -> np.ndarray:
        """Of `values`."""
        return np.linspace(-WIDTH, WIDTH, len(self.values))

    def to_unit(self, scores: np.ndarray) -> np.ndarray:
        return np.asarray(special.expit(np.interp(scores, *self._knots)))

    def unit_threshold(self, threshold: float) -> float:
        """A little lower, so that no rounding refuses a score that equals the threshold."""
        return float(special.expit(np.interp(threshold, *self._knots) - _ROUNDING))

    def from_unit(self, cut: float) -> float:
        scores, logits = self._knots
        return float(np.interp(special.logit(np.clip(cut, 0, 1)), logits, scores))

    @property
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        reach = BEYOND * np.ptp(self.values)
        scores = np.r_[self.values[0] - reach, self.values, self.values[-1] + reach]
        return scores, np.r_[-FARTHEST, self.logits, FARTHEST]


def listed_scores(schema: Schema, score: str) -> tuple[list[str], np.ndarray]:
    """The keys of the values that the schema lists, and their numbers."""
    (column,) = (
        listed(one, own) for one, own in schema.categories.items() if key(one) == key(score)
    )
    return list(column.keys), column.numbers
