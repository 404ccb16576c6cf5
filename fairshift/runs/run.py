"""A finished run, as users hold it."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairshift.datasets import aif360
from fairshift.errors import InputError
from fairshift.plan import read_yaml, validated
from fairshift.runs.folder import CONFIG, METRICS
from fairshift.runs.saved_model import SavedModel
from fairshift.settings import Roles
from fairshift.storage import read_json
from fairshift.tables.columns import key, value_keys
from fairshift.tables.files import tidy

ADDED_COLUMNS = "score", "prediction"


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._model = SavedModel.open(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return read_json(self.folder / METRICS)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The content of config.yaml."""
        return read_yaml(self.folder / CONFIG)

    def predict(
        self,
        data: str | Path | pd.DataFrame,
        *,
        threshold: float | None = None,
        missing: str | Sequence[str] = (),
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> pd.DataFrame:
        """The rows, in order, plus `score` and `prediction`, which is in the label's own values.

        An input column with one of those two names gets the prefix `input_`. Rules in
        `missing` apply beside those of training.
        """
        form = {"missing": missing, "encoding": encoding, "decimal": decimal, "sheet": sheet}
        rows, scores, decisions = self._decide(data, validated(Roles, form), threshold)
        taken = {key(str(name)) for name in rows.columns}
        renamed = {}
        for name in rows.columns:
            if key(str(name)) in ADDED_COLUMNS:
                renamed[name] = f"input_{name}"
                while key(renamed[name]) in taken:
                    renamed[name] = f"input_{renamed[name]}"
        predictions = self._model.label_values(decisions).array
        return rows.rename(columns=renamed).assign(score=scores, prediction=predictions)

    def predict_aif360(self, dataset: Any, *, threshold: float | None = None) -> Any:
        """A copy of an AIF360 dataset: decisions as labels, and the favourable label's scores."""
        _, scores, decisions = self._decide(aif360.to_frame(dataset), Roles(), threshold)
        unfavourable = value_keys([str(dataset.unfavorable_label)])[0]
        favoured = unfavourable not in value_keys(self._model.positive)
        return aif360.with_predictions(dataset, scores, decisions, positive_is_favourable=favoured)

    def _decide(
        self, data: str | Path | pd.DataFrame, form: Roles, threshold: float | None
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold}, and scores lie from 0 to 1.")
        reader = self._model.reader(form, threshold)
        if isinstance(data, pd.DataFrame):
            source = Path("the DataFrame")
            rows, text = data, tidy(data, reader.needed, source.name)
        elif isinstance(data, str | Path):
            source = Path(data).expanduser()
            rows = text = reader.read(source)
        else:
            raise InputError(
                f"Cannot predict on data of type {type(data).__name__}. Give a path or a "
                "DataFrame, or give an AIF360 dataset to predict_aif360."
            )
        return rows, *self._model.decide(self.folder, reader, reader.table(text, source), threshold)
