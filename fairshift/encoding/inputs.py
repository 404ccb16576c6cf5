"""The agreed way to turn a row into a model's inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairshift.encoding.backbone import BackboneInput
from fairshift.packing import Record
from fairshift.tables.columns import Column

CLIP = 10.0
"""Standard deviations at which a number is cut off, so that one typo cannot derail a site."""


@dataclass(frozen=True)
class TableFeatures:
    """Categories stay as codes: one-hot rows of a wide table would not fit in memory."""

    values: np.ndarray
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def take(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.values.take(rows, axis=0), self.codes.take(rows, axis=0)

    @classmethod
    def of_numbers(cls, values: np.ndarray) -> Self:
        return cls(values, np.empty((*values.shape[:-1], 0), np.int32))

    @classmethod
    def join(cls, pieces: list[Self]) -> Self:
        values, codes = zip(*((piece.values, piece.codes) for piece in pieces), strict=True)
        return cls(np.concatenate(values), np.concatenate(codes))


class NumberInput(Record):
    name: str
    mean: float
    spread: float
    blank_share: float | None
    """None if training saw no blank. Otherwise a flag tells a blank from any number."""


class CategoryInput(Record):
    name: str
    categories: list[str]
    shares: list[float]
    """Of each category, and last of the slot that all rare and unseen ones share."""


class Encoding(Record):
    numeric: list[NumberInput] = []
    categorical: list[CategoryInput] = []
    backbone: BackboneInput | None = None
    """Its features are then the only inputs."""

    @classmethod
    def standard(cls, columns: int) -> Self:
        """For numbers that are standardised already."""
        moments = {"mean": 0.0, "spread": 1.0, "blank_share": None}
        return cls.model_validate(
            {"numeric": [moments | {"name": f"x{at}"} for at in range(columns)]}
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.numeric] + [c.name for c in self.categorical]

    @property
    def numbers(self) -> int:
        """How many a row gives the model."""
        return self.backbone.width if self.backbone else len(self.numeric)

    @property
    def slot_shares(self) -> list[list[float]]:
        """For each column of codes, how the training rows spread over its slots."""
        blanks = [c.blank_share for c in self.numeric if c.blank_share is not None]
        return [[1 - share, share] for share in blanks] + [c.shares for c in self.categorical]

    @property
    def slots(self) -> int:
        return sum(map(len, self.slot_shares))

    def encode(self, column: Callable[[str], Column], rows: np.ndarray) -> TableFeatures:
        values = np.empty((len(rows), len(self.numeric)))
        codes = []
        for position, number in enumerate(self.numeric):
            found = column(number.name)
            found.require_numbers(
                f"Mend them, or mark them with --missing {found.name}=VALUE.", rows
            )
            raw = found.numbers[found.codes[rows]]
            values[:, position] = np.nan_to_num((raw - number.mean) / number.spread)
            if number.blank_share is not None:
                codes.append(np.isnan(raw))
        for category in self.categorical:
            found = column(category.name)
            slots = found.positions_in(category.categories)
            codes.append(slots[found.codes[rows]] % len(category.shares))
        starts = np.cumsum([0, *map(len, self.slot_shares)])[:-1]
        stacked = np.reshape(codes, (len(codes), len(rows))).T + starts
        return TableFeatures(values.clip(-CLIP, CLIP), stacked.astype(np.int32, order="C"))

    def sample(self, random: np.random.Generator, shape: tuple[int, ...]) -> TableFeatures:
        """Made-up rows with the federation's means, spreads and category shares."""
        if self.backbone:
            return TableFeatures.of_numbers(self.backbone.sample(random, shape))
        codes, start = np.empty((*shape, len(self.slot_shares)), np.int32), 0
        for position, shares in enumerate(self.slot_shares):
            codes[..., position] = start + random.choice(len(shares), shape, p=shares)
            start += len(shares)
        return TableFeatures(random.standard_normal((*shape, len(self.numeric))), codes)
