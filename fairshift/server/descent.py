"""Training from noisy gradients: one of all the rows a round, and the server's step."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from fairshift.models.effects import Effects
from fairshift.packing import Record
from fairshift.queries.bounded import ClippedGradient
from fairshift.server.noisy_inputs import NoisyInputs

RATE, DECAYS = 0.2, (0.5, 0.95)
"""Of Adam."""
PRIOR = 3.0
"""The standard deviation of the logits that is expected before any row is seen."""
LONGEST_ROW = 1.5
"""A typical row's length, where clipping begins at 1. Longer rows stand out more from the noise.
But clipping takes most from the largest errors, so a rare outcome would be underrated."""


class Descent(Record):
    """Adam at a steady rate. The model is the mean of its steps, in which the noise cancels."""

    weights: np.ndarray
    mean: np.ndarray
    moments: np.ndarray

    @classmethod
    def at(cls, weights: np.ndarray) -> Self:
        return cls(weights=weights, mean=weights, moments=np.zeros((2, *weights.shape)))

    def stepped(self, change: np.ndarray, round_number: int) -> Self:
        decays = np.reshape(DECAYS, (2, 1, 1))
        moments = decays * self.moments + (1 - decays) * np.array([change, change**2])
        first, second = moments / (1 - decays**round_number)
        weights = self.weights + RATE * first / (np.sqrt(second) + 1e-4)
        # Each round weighs as much as its number.
        mean = self.mean + (weights - self.mean) * 2 / (round_number + 1)
        return type(self)(weights=weights, mean=mean, moments=moments)


@dataclass(frozen=True)
class Preconditioner:
    """Makes the weights effects about the rows' mean, in units of how well each can be learnt."""

    of: Literal["label", "group"]
    inputs: NoisyInputs
    counts: np.ndarray
    """Of the training rows, by label or by group."""
    noise_std: float
    """The standard deviation that one gradient would get for the cost of all the rounds."""

    @property
    def start(self) -> Descent:
        logits = np.log(self.counts)
        base = np.diff(logits) if self.of == "label" else logits - logits.mean()
        weights = np.zeros((len(self._effects), len(base)))
        weights[0] = base
        return Descent.at(weights)

    def effects(self, weights: np.ndarray) -> np.ndarray:
        effects = weights * self._units
        effects[0] -= self.inputs.means @ effects
        return effects

    def query(self, weights: np.ndarray) -> ClippedGradient:
        effects, centre = self.effects(weights), self.inputs.means
        return ClippedGradient(of=self.of, effects=effects, centre=centre, scale=self._scale)

    def change(self, weights: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """The direction of descent, of the log loss and the prior."""
        gradient = sums / np.where(self._scale, self._scale, np.inf)[:, None]
        return -(gradient + self._ridge[:, None] * weights * self._units)

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self.inputs.encoding)

    @cached_property
    def _scale(self) -> np.ndarray:
        """Of each column of the design. The bias needs little, and a group gets no curves."""
        scale = np.ones(len(self._effects))
        scale[0], scale[self._effects.slots.stop :] = 0.5, self.of == "label"
        rarer = self.counts.min() / self.counts.sum() if self.of == "label" else 0.5
        length = min(1 + 2 * rarer, LONGEST_ROW)
        return scale * length / np.sqrt(scale**2 @ self.inputs.variances)

    @cached_property
    def _curvature(self) -> np.ndarray:
        """Of the loss in each effect, roughly: a fitted model has less than a constant one."""
        shares = self.counts / self.counts.sum()
        return 0.7 * self.counts.sum() * (shares * (1 - shares)).mean() * self.inputs.variances

    @property
    def _prior(self) -> float:
        return PRIOR / np.sqrt(len(self.inputs.encoding.names))

    @cached_property
    def _ridge(self) -> np.ndarray:
        """The prior counts for more where the noise exceeds the rows' own variance."""
        noise_std = self.noise_std / self._scale.clip(1e-9)
        ridge = (1 + noise_std**2 / self._curvature.clip(1e-9)) / self._prior**2
        ridge[0] = 0
        return ridge

    @cached_property
    def _units(self) -> np.ndarray:
        known = self._curvature / (self._curvature + self._ridge)
        units = self._prior * np.sqrt(known).clip(1e-9)
        units[0] = 1
        return units[:, None]
