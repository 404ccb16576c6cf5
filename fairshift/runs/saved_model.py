"""model.json and model.safetensors: a model with all that it needs to read raw rows."""

import logging
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import safetensors.numpy
from pydantic import ValidationError

from fairshift.encoding.inputs import CLIP, Encoding
from fairshift.encoding.unlabelled import Unlabelled
from fairshift.errors import InputError
from fairshift.models.architecture import Architecture
from fairshift.models.classifier import build
from fairshift.packing import Record
from fairshift.plan import Plan
from fairshift.runs import predictions
from fairshift.runs.folder import MODEL, WEIGHTS
from fairshift.runs.results import Trained
from fairshift.runs.setup import Setup
from fairshift.settings import Roles
from fairshift.storage import read_json, write_bytes, write_json
from fairshift.tables.columns import key, split_cuts
from fairshift.tables.groups import positions
from fairshift.tables.table import Table

log = logging.getLogger("fairshift")
STRANGE_SHARE = 0.25
NARROW_SPREAD = 1 / 30


class SavedModel(Record):
    method: str
    architecture: Architecture
    encoding: Encoding
    image: str | None
    missing: list[str]
    label: str
    positive: list[str]
    negative: str
    sensitive: list[str]
    threshold: float
    group_thresholds: dict[str, float] | None
    fit_on_all_rows: bool
    """After cross-validation, so that no figure in metrics.json was measured on this very fit."""
    reader_version: int = 1
    decimals: dict[str, str] | None = None
    """By a column's key, the decimal mark with which training read it."""
    text_label: bool = False
    weighted: bool = False

    @classmethod
    def save(cls, folder: Path, plan: Plan, setup: Setup, model: Trained) -> None:
        settings, groups = plan.settings, setup.agreement.groups
        own, reading = model.thresholds, setup.reading
        columns = [*reading.columns, *(split_cuts(spec)[0] for spec in settings.sensitive)]
        told = {key(name): settings.decimal for name in columns if settings.decimal}
        description = cls(
            method=settings.method,
            architecture=Architecture.of(settings, setup.agreement.encodings),
            encoding=setup.agreement.encodings[-1],
            image=settings.image,
            missing=list(settings.missing),
            label=settings.label or "",
            positive=reading.positive,
            negative=next(iter(reading.negatives), reading.negative),
            sensitive=list(settings.sensitive),
            threshold=settings.threshold,
            group_thresholds=None if own is None else dict(zip(groups, own.tolist(), strict=True)),
            fit_on_all_rows=bool(settings.folds),
            reader_version=settings.reader_version,
            decimals=told | reading.decimals,
            text_label=reading.text_label,
            weighted=bool(settings.weight),
        )
        write_bytes(folder / WEIGHTS, safetensors.numpy.save(model.weights))
        write_json(folder / MODEL, description.model_dump())

    @classmethod
    def open(cls, folder: Path) -> Self:
        content = read_json(folder / MODEL)
        del content["format"]
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            place = ".".join(map(str, error.errors()[0]["loc"]))
            raise InputError(
                f"{folder / MODEL} is damaged at '{place}'. Restore it, or train again."
            ) from None

    def reader(self, form: Roles, threshold: float | None) -> Unlabelled:
        groups = self.sensitive if self.group_thresholds and threshold is None else []
        learnt = {
            "missing": (*self.missing, *form.missing),
            "sensitive": tuple(groups),
            "reader_version": self.reader_version,
        }
        roles, size = form.model_copy(update=learnt), self.architecture.image_size
        return Unlabelled(self.encoding, roles, self.image, size, groups, self.decimals)

    def decide(
        self, folder: Path, reader: Unlabelled, table: Table, threshold: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scores and decisions. A `threshold` replaces the model's own, for every group."""
        network = build(self.architecture, device="auto")
        try:
            network.load_state_dict(
                {
                    name: network.tensor(value)
                    for name, value in safetensors.numpy.load_file(folder / WEIGHTS).items()
                }
            )
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{folder / WEIGHTS} does not hold this model: {error}") from None
        features = reader.features(table)
        self._warn_of_strange_categories(table)
        self._warn_of_strange_numbers(table)
        scores = network.scores(features, np.arange(table.rows))
        return scores, scores >= (self._thresholds(table) if threshold is None else threshold)

    def label_values(self, frame: pd.DataFrame | None) -> pd.Series:
        """The negative and the positive, typed as in the frame; 0 and 1 if several are positive."""
        if len(self.positive) != 1:
            return pd.Series([0, 1])
        names = [self.negative, *self.positive]
        own = None if frame is None else predictions.as_in_frame(names, frame, self.label)
        if own is not None:
            return own
        return pd.Series(names) if self.text_label else predictions.typed(names)

    def _thresholds(self, table: Table) -> np.ndarray | float:
        if not self.group_thresholds:
            return self.threshold
        group = table.groups([table.banded(spec) for spec in self.sensitive])
        found = positions(group, list(self.group_thresholds))
        if strangers := np.count_nonzero(found < 0):
            log.warning(
                f"{strangers:,} rows have a blank or unknown '{group.name}', and get the "
                f"threshold {self.threshold}, which the budget does not cover."
            )
        return np.take([*self.group_thresholds.values(), self.threshold], found)

    def _warn_of_strange_categories(self, table: Table) -> None:
        """Where training met rare categories, a few are normal. Many mean another coding."""
        for category in self.encoding.categorical:
            column = table.input(category.name, categorical=True)
            unseen = np.flatnonzero(column.positions_in(category.categories)[column.codes] < 0)
            rare = category.shares[-1]
            if len(unseen) > (STRANGE_SHARE + rare if rare else 0) * table.rows:
                log.warning(
                    f"{len(unseen):,} of {table.rows:,} rows have a '{category.name}' that "
                    f"training did not see, and count as rare: {column.take(unseen).counted()}."
                )

    def _warn_of_strange_numbers(self, table: Table) -> None:
        for number in self.encoding.numeric:
            column = table[number.name]
            values = column.numbers[column.codes]
            if number.blank_share is None and (blanks := np.isnan(values).sum()):
                log.warning(
                    f"{blanks:,} of {table.rows:,} rows have a blank '{number.name}'. Training "
                    f"saw none, so they get its mean, {number.mean:.5g}."
                )
            far = (abs(values - number.mean) > CLIP * number.spread).sum()
            if far > STRANGE_SHARE * table.rows:
                log.warning(
                    f"{far:,} of {table.rows:,} rows have a '{number.name}' far from training's "
                    f"mean of {number.mean:.5g}. Check its unit, and --decimal."
                )
            elif len(column.keys) >= 20 and np.nanstd(values) < NARROW_SPREAD * number.spread:
                log.warning(
                    f"'{number.name}' has a spread of {np.nanstd(values):.3g} here, and had one of "
                    f"{number.spread:.3g} in training. Check its unit, and --decimal."
                )
