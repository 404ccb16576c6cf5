"""The additive part of the table model, as a sum of effects that each row picks from one list.

The logit is then linear in the effects. So a row's gradient is its error times its own row of the
design, and can be clipped without being written out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator
from scipy import sparse, special

from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.encoding.rows import Features
from fairshift.models.architecture import Architecture
from fairshift.packing import Arrays, Record


def within(limit: float, dimensions: int) -> AfterValidator:
    """With other dimensions, an array could broadcast against some numbers of rows alone."""

    def check(values: np.ndarray) -> np.ndarray:
        if values.ndim != dimensions or values.dtype != np.float64:
            raise ValueError(f"must be 64-bit numbers in {dimensions} dimensions")
        if not (abs(values) <= limit).all():
            raise ValueError(f"must be within {limit:g} of 0")
        return values

    return AfterValidator(check)


Logits = Annotated[np.ndarray, within(1e4, 2)]
Factors = Annotated[np.ndarray, within(10, 1)]


@dataclass(frozen=True)
class Effects:
    """Where each kind stands in the list: the bias, each number's slope, the slots, the knots."""

    encoding: Encoding

    @cached_property
    def knots(self) -> list[np.ndarray]:
        """Of each number, standardised. There may be none."""
        most = max((len(number.knots) for number in self.encoding.numeric), default=0)
        distinct = map(np.unique, self.encoding.knots(most))
        return [own if len(own) > 1 else own[:0] for own in distinct]

    @property
    def slopes(self) -> slice:
        return slice(1, 1 + len(self.encoding.numeric))

    @property
    def slots(self) -> slice:
        return slice(self.slopes.stop, self.slopes.stop + self.encoding.slots)

    @cached_property
    def heights(self) -> list[slice]:
        """Of each number's curve, at its knots."""
        starts = self.slots.stop + np.cumsum([0, *map(len, self.knots)])
        return [
            slice(start, start + len(own)) for start, own in zip(starts, self.knots, strict=False)
        ]

    def as_weights(
        self, label: np.ndarray, group: np.ndarray | None, shape: Architecture
    ) -> Arrays:
        """For the model that is saved. A group's effects have no curves."""
        knots, rises = self.encoding.knots(shape.knots), np.zeros((shape.numbers, shape.knots))
        bias, linear = label[0].copy(), slice(1, self.slots.stop)
        for row, heights in zip(rises, self.heights, strict=True):
            steps = np.diff(label[heights, 0])
            row[: len(steps)], bias = steps, bias + label[heights, 0][:1].sum()
        own = {"bias": bias, "linear": label[linear], "knots": knots, "rises": rises[:, :-1]}
        weights = {f"encoder.{name}": value for name, value in own.items()}
        if group is not None:
            own = {"bias": group[0], "linear": group[linear]}
            own |= dict.fromkeys(("knots", "rises"), np.zeros((shape.numbers, 0)))
            weights |= {f"group_head.{name}": value for name, value in own.items()}
        return {
            name: np.array(value, shape.precision, order="C") for name, value in weights.items()
        }

    def __len__(self) -> int:
        return self.slots.stop + sum(map(len, self.knots))


@dataclass(frozen=True)
class Design:
    """By (row, effect), how much of the effect the row takes."""

    matrix: sparse.csr_array

    @classmethod
    def of(cls, effects: Effects, features: TableFeatures) -> Self:
        rows, slopes = len(features), effects.slopes
        places = [np.tile(np.arange(slopes.stop), (rows, 1)), features.codes + effects.slots.start]
        amounts = [np.ones((rows, 1)), features.values, np.ones(features.codes.shape)]
        for values, knots, own in zip(
            features.values.T, effects.knots, effects.heights, strict=True
        ):
            if len(knots):
                position = np.interp(values, knots, np.arange(len(knots)))
                left = np.minimum(position.astype(int), len(knots) - 2)
                places.append(own.start + np.column_stack([left, left + 1]))
                amounts.append(np.column_stack([left + 1 - position, position - left]))
        place, amount = np.hstack(places), np.hstack(amounts)
        starts = np.arange(rows + 1) * place.shape[1]
        return cls(sparse.csr_array((amount.ravel(), place.ravel(), starts), (rows, len(effects))))

    def logits(self, effects: np.ndarray) -> np.ndarray:
        return self.matrix @ effects

    def lengths(self, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """Of each row, less the centre and times the scale."""
        squares = self._squared @ scale**2 - 2 * (self.matrix @ (scale**2 * centre))
        return np.sqrt((squares + np.square(scale * centre).sum()).clip(0))

    def total(self, factors: np.ndarray, centre: np.ndarray, scale: np.ndarray) -> np.ndarray:
        """The sum of the same rows, times their factors: from (row, output) to (effect, output)."""
        return scale[:, None] * (self.matrix.T @ factors - centre[:, None] * factors.sum(0))

    @cached_property
    def _squared(self) -> sparse.csr_array:
        return self.matrix.power(2)


class _Weights(Record):
    label: Logits
    """As (effect, 1)."""
    group: Logits | None = None
    """As (effect, group), if a rule estimates the group."""


class EffectsScorer:
    """The additive model as a private site scores it.

    A dense product rounds a row by its place in the batch, which another person's row can move.
    """

    def __init__(self, encoding: Encoding) -> None:
        self._effects = Effects(encoding)
        self._designs: dict[bytes, Design] = {}

    def assign(self, weights: Arrays) -> None:
        self._weights = _Weights.model_validate(weights)

    def scores(self, features: Features, rows: np.ndarray) -> np.ndarray:
        return special.expit(self.design(features, rows).logits(self._weights.label)[:, 0])

    def memberships(self, features: Features, rows: np.ndarray) -> np.ndarray | None:
        if self._weights.group is None:
            return None
        return special.softmax(self.design(features, rows).logits(self._weights.group), axis=1)

    def design(self, features: Features, rows: np.ndarray) -> Design:
        """Every round asks about the same rows, so it is kept."""
        assert isinstance(features, TableFeatures)
        if (asked := rows.tobytes()) not in self._designs:
            self._designs[asked] = Design.of(self._effects, TableFeatures(*features.take(rows)))
        return self._designs[asked]
