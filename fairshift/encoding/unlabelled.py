"""Rows that come after the encoding was agreed: to predict on, or as a public reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from fairshift.datasets import images
from fairshift.datasets.presets import PRESETS
from fairshift.encoding.inputs import Encoding, TableFeatures
from fairshift.encoding.rows import Features
from fairshift.settings import Roles
from fairshift.sites.by_schema import blank_unlisted
from fairshift.tables.columns import Column, as_list, named_by
from fairshift.tables.files import read_table, tidy
from fairshift.tables.row_by_row import RowByRowTable
from fairshift.tables.statistical import Expected
from fairshift.tables.table import Table
from fairshift.tables.written_numbers import plain_numbers


@dataclass(frozen=True)
class Unlabelled:
    encoding: Encoding
    roles: Roles
    image: str | None
    image_size: int | None
    also_needed: Sequence[str] = ()
    """Further columns, which may carry cut points."""
    decimals: Mapping[str, str] | None = None
    """By a column's key, the decimal mark with which training read it."""
    backbone: str | None = None
    """Where the weights are now, if they have moved since training."""
    listed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By a column's key, the only values that training's schema let through."""
    row_by_row: bool = False
    """Whether training read each cell by itself, as it does with epsilon."""
    score_column: str | None = None

    @property
    def needed(self) -> list[str]:
        return [*self.encoding.names, *filter(None, [self.image]), *self.also_needed]

    def also(self, *columns: str | None) -> Self:
        """For a file that must have these columns too."""
        return replace(self, also_needed=[*self.also_needed, *filter(None, columns)])

    def read(self, path: Path) -> pd.DataFrame:
        """Every column of a file or a preset."""
        if str(path) in PRESETS:
            return tidy(PRESETS[str(path)].read(), self.needed, str(path))
        numbers = [number.name for number in self.encoding.numeric]
        categories = {one.name: one.categories for one in self.encoding.categorical}
        expected = Expected([*numbers, *filter(None, [self.score_column])], categories)
        return read_table(path, self.needed, self.roles, expected)

    def table(self, text: pd.DataFrame, source: Path) -> Table:
        names = as_list(text.columns)
        kept = text.take(list(map(names.index, named_by(self.needed, names))), axis="columns")
        if self.row_by_row:
            return RowByRowTable(kept, self.roles, self.decimals)
        kept = blank_unlisted(kept, self.listed)
        if self.image:
            kept = images.anchor_paths(kept, self.image, source.parent)
        codes = [category.name for category in self.encoding.categorical]
        return Table(plain_numbers(kept, self.roles, source.name, codes, self.decimals), self.roles)

    def inputs(self, table: Table) -> Callable[[str], Column]:
        """From an input's name to its column, as the model reads it."""
        codes = {category.name for category in self.encoding.categorical}
        return lambda name: table.input(name, categorical=name in codes)

    def features(self, table: Table) -> Features:
        rows, backbone = np.arange(table.rows), self.encoding.backbone
        size = backbone.image_size if backbone else self.image_size
        if not (self.image and size):
            return self.encoding.encode(self.inputs(table), rows)
        paths = table.text(self.image).to_numpy(object)
        pictures = images.ImageSet(paths, np.zeros(len(paths)), size)
        if backbone:
            return TableFeatures.of_numbers(backbone.encode(pictures, rows, self.backbone))
        pictures.verify(rows)
        return pictures
