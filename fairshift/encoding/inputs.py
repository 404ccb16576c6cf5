"""The agreed way to turn a row into a model's inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fairshift.encoding.backbone import BackboneInput
from fairshift.errors import try_each
from fairshift.packing import Record
from fairshift.tables.columns import Column

CLIP = 10.0
"""Standard deviations at which a number is cut off, so that one typo cannot derail a site."""
LINEAR_RANGE = 3.0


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
    log_tails: bool = False
    """Beyond three spreads a number counts by its logarithm, so large amounts stay apart."""
    knots: list[float] = []
    usual: list[tuple[float, float]] = []
    """A few values, each with the share of the numbers that it stands for."""
    stand_ins: list[tuple[float, float]] = []
    """Values like -999, each with its share of the rows. Like a blank, each has its own flag."""

    @property
    def flag_shares(self) -> list[float]:
        """Of ordinary numbers, blanks and each stand-in. Empty, if there is nothing to flag."""
        if self.blank_share is None:
            return []
        flagged = [self.blank_share, *(share for _, share in self.stand_ins)]
        return [1 - sum(flagged), *flagged]

    def flags(self, raw: np.ndarray) -> np.ndarray:
        flags = np.isnan(raw).astype(np.int32)
        for flag, (value, _) in enumerate(self.stand_ins, 2):
            flags[raw == value] = flag
        return flags

    def standardised(self, raw: np.ndarray) -> np.ndarray:
        values = np.nan_to_num((raw - self.mean) / self.spread)
        if self.log_tails:
            linear = values.clip(-LINEAR_RANGE, LINEAR_RANGE)
            values = linear + np.sign(values) * np.log1p(abs(values - linear))
        return values.clip(-CLIP, CLIP)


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

    def knots(self, most: int) -> np.ndarray:
        """Standardised, as (number, knot). A row ends in copies of its last knot, or is all 0."""
        table = np.zeros((len(self.numeric), most))
        for row, number in zip(table, self.numeric, strict=True):
            # Knots that differ only beyond single precision would make a bin of no width.
            if len(own := np.unique(number.standardised(np.array(number.knots)).round(5))):
                row[:] = np.pad(own, (0, most - len(own)), "edge")
        return table

    @property
    def slot_shares(self) -> list[list[float]]:
        """For each column of codes, how the training rows spread over its slots."""
        flags = [number.flag_shares for number in self.numeric if number.flag_shares]
        return flags + [category.shares for category in self.categorical]

    @property
    def slots(self) -> int:
        return sum(map(len, self.slot_shares))

    @property
    def ordinary_slots(self) -> np.ndarray:
        """For each number: its column of codes, and the slot of an ordinary value. Or -1 twice."""
        flagged = [at for at, number in enumerate(self.numeric) if number.flag_shares]
        first_slots = np.cumsum([0, *map(len, self.slot_shares)])[: len(flagged)]
        table = np.full((2, self.numbers), -1)
        table[:, flagged] = np.arange(len(flagged)), first_slots
        return table

    def encode(self, column: Callable[[str], Column], rows: np.ndarray) -> TableFeatures:
        def of_numbers(number: NumberInput) -> Column:
            found = column(number.name)
            found.require_numbers(rows=rows)
            return found

        numeric = zip(self.numeric, try_each(of_numbers, self.numeric), strict=True)
        values = np.empty((len(rows), len(self.numeric)))
        codes = []
        for position, (number, found) in enumerate(numeric):
            raw = found.numbers[found.codes[rows]]
            if number.flag_shares:
                codes.append(number.flags(raw))
                raw = np.where(codes[-1], number.mean, raw)
            values[:, position] = number.standardised(raw)
        for category in self.categorical:
            found = column(category.name)
            slots = found.positions_in(category.categories)
            codes.append(slots[found.codes[rows]] % len(category.shares))
        starts = np.cumsum([0, *map(len, self.slot_shares)])[:-1]
        stacked = np.reshape(codes, (len(codes), len(rows))).T + starts
        return TableFeatures(values, stacked.astype(np.int32, order="C"))

    def sample(self, random: np.random.Generator, shape: tuple[int, ...]) -> TableFeatures:
        """Made-up rows with the federation's means, spreads and category shares."""
        if self.backbone:
            return TableFeatures.of_numbers(self.backbone.sample(random, shape))
        codes, start = np.empty((*shape, len(self.slot_shares)), np.int32), 0
        for position, shares in enumerate(self.slot_shares):
            codes[..., position] = start + random.choice(len(shares), shape, p=shares)
            start += len(shares)
        return TableFeatures(random.standard_normal((*shape, len(self.numeric))), codes)


def is_ordinary(codes: np.ndarray, ordinary_slots: np.ndarray) -> np.ndarray:
    """By (row, number), whether it is neither a blank nor a stand-in for one."""
    columns, slots = ordinary_slots
    return np.pad(codes, [(0, 0), (0, 1)], constant_values=-1)[:, columns] == slots
