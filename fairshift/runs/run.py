"""A finished run, as users hold it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairshift.datasets import aif360
from fairshift.encoding.inputs import TableFeatures
from fairshift.errors import InputError, pasteable
from fairshift.explaining.reasons import Reasons, check_reasons, find_reasons
from fairshift.notices import Notice
from fairshift.plan import read_yaml, validated
from fairshift.report.notices import log_warnings
from fairshift.results.display import results_as_html, tables_of
from fairshift.results.results import Results
from fairshift.results.stored import load_results
from fairshift.runs import predictions
from fairshift.runs.deciding import Decider
from fairshift.runs.drift import drift_warning
from fairshift.runs.folder import CONFIG, METRICS
from fairshift.runs.saved_model import SavedModel
from fairshift.runs.site_folders import RUNS, SITES, folder_names
from fairshift.settings import Roles
from fairshift.storage import read_json
from fairshift.tables.columns import value_keys
from fairshift.tables.table import Table

Rows = str | Path | pd.DataFrame | Mapping[str, object] | Sequence[Mapping[str, object]]
_FILES = {"metrics": METRICS, "settings": CONFIG}


class Run:
    """A trained, adapted or repaired model, with its metrics and settings."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._model = SavedModel.open(self.folder)

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"

    def _repr_html_(self) -> str | None:
        if not self._has("metrics"):
            return None
        return results_as_html(repr(self), self._results, self.metrics)

    def __getstate__(self) -> dict[str, object]:
        """A pickled run holds all that it reads, and so needs no folder."""
        own = {"folder": self.folder, "_model": self._model}
        return own | {name: getattr(self, name) for name in _FILES if self._has(name)}

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """The content of metrics.json."""
        return read_json(self.folder / METRICS)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The content of config.yaml."""
        return read_yaml(self.folder / CONFIG)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The test metrics as DataFrames: `overall`, `groups`, `sites`, and any `drivers`."""
        return tables_of(self._results)

    def predict(
        self,
        data: Rows,
        *,
        threshold: float | None = None,
        site: str | None = None,
        reasons: int | None = None,
        backbone: str | Path | None = None,
        missing: str | Sequence[str] = (),
        encoding: str = "utf-8",
        decimal: str | None = None,
        sheet: str | None = None,
    ) -> pd.DataFrame:
        """Returns the rows plus `score` and `prediction`, which is in the label's own values.

        An input column with one of those two names gets the prefix `input_`.

        Args:
            data: A path; a pandas, polars or Arrow frame; a Hugging Face dataset; or a dict of one
                row or of columns, or a list of such rows. The result is a pandas frame.
            threshold: Replaces the model's own. A budget is then unverified.
            site: With a rule for each site, that of all the rows, in place of their column.
            reasons: Adds `reason_1` to `reason_N`, the inputs that moved the row's score furthest
                towards its decision, each with its `reason_…_value` and its `reason_…_effect` on
                the score. Before them, `reason_rule` says if the rule turned the decision.
            backbone: Where its weights are, if they have moved since training.
            missing: Rules such as "chol=0", which apply beside those of training.
            encoding, decimal, sheet: A file's character encoding, decimal mark and sheet.
        """
        if reasons is not None:
            check_reasons(reasons, self._model.encoding if self._model.architecture else None)
        if backbone and not self._model.encoding.backbone:
            raise InputError("This model was trained without a backbone. Leave --backbone out.")
        form = {"missing": missing, "encoding": encoding, "decimal": decimal, "sheet": sheet}
        rows, scores, decisions, why = self._decide(
            data, validated(Roles, form), threshold, site, backbone, reasons
        )
        values = self._model.label_values(None if isinstance(data, str | Path) else rows)
        return predictions.with_added(
            rows,
            scores,
            values.take(decisions.astype(int)),
            why,
            own_score=self._model.reads_score,
            inputs=self._model.encoding.names,
        )

    def predict_aif360(
        self, dataset: Any, *, threshold: float | None = None, site: str | None = None
    ) -> Any:
        """A copy of an AIF360 dataset: decisions as labels, and the favourable label's scores.

        Args:
            dataset: A `BinaryLabelDataset` with the model's inputs.
            threshold, site: As for `predict`.
        """
        _, scores, decisions, _ = self._decide(aif360.to_frame(dataset), Roles(), threshold, site)
        unfavourable = value_keys([str(dataset.unfavorable_label)])[0]
        favoured = unfavourable not in value_keys(self._model.positive)
        return aif360.with_predictions(dataset, scores, decisions, positive_is_favourable=favoured)

    def _decide(
        self,
        data: Rows,
        form: Roles,
        threshold: float | None,
        site: str | None,
        backbone: str | Path | None = None,
        reasons: int | None = None,
    ) -> tuple[pd.DataFrame, np.ndarray, np.ndarray, Reasons]:
        if threshold is not None and self._model.architecture and not 0 <= threshold <= 1:
            raise InputError(f"The threshold is {threshold}, and scores lie from 0 to 1.")
        if site is not None and not self._model.sites and self._has("metrics"):
            self._refuse_site_with_own_folder(str(site))
        decider = Decider(self._model, threshold, None if site is None else str(site), log_warnings)
        reader = self._model.reader(self._with_format_1_decimal(form), decider.group_columns)
        lottery = decider.lottery
        with_lottery = reader.also(lottery.column) if lottery else reader
        rows, text, source = predictions.read_rows(with_lottery, data)
        needed = [*reader.also_needed, *decider.site_columns(text.columns)]
        reader = replace(reader, also_needed=needed, backbone=str(backbone or ""))
        table = self._model.table(reader, text, source)
        scores, memberships = self._model.score(
            self.folder, reader, table, estimate_group=decider.estimates_group
        )
        log_warnings(*self._model.warnings(table, scores))
        if blanks := int(np.isnan(scores).sum()):
            log_warnings(Notice.of("blank_scores", count=blanks, column=self._model.score_column))
        draws = lottery.draws(text, ~np.isnan(scores), reader.roles.missing) if lottery else None
        decisions = decider.decide(table, scores, memberships, draws)
        if threshold is None:
            self._warn_of_drift(decisions[~np.isnan(scores)], table, decider.site)
        if not reasons:
            return rows, scores, decisions, {}
        network, features = self._model.scorer(self.folder), reader.features(table)
        assert isinstance(features, TableFeatures)
        why = find_reasons(
            network.scores, self._model.encoding, features, decisions, reasons, reader.inputs(table)
        )
        return rows, scores, decisions, {"reason_rule": decider.turned(scores, decisions)} | why

    @cached_property
    def _results(self) -> Results:
        return load_results(self.metrics, self.folder / METRICS)

    def _has(self, content: str) -> bool:
        return content in vars(self) or (self.folder / _FILES[content]).exists()

    def _refuse_site_with_own_folder(self, site: str) -> None:
        privacy = self._results.privacy
        if privacy and privacy.of_site:
            raise InputError(f"This is the model of {privacy.of_site} alone. Leave out --site.")
        if privacy and privacy.rules_at_sites:
            place = f"the run in the {RUNS}/ folder at {site}"
            if privacy.setting != "deployment":
                own = self.folder / SITES / folder_names([site])[site]
                place = pasteable(own) if own.is_dir() else f"its folder in {own.parent}"
            raise InputError(
                "This model has the federation's shared rule, and each site's own stays in that "
                f"site's folder. Give `predict` {place} and leave out --site."
            )

    def _with_format_1_decimal(self, form: Roles) -> Roles:
        """Format 1 kept training's --decimal in config.yaml alone."""
        if form.decimal or self._model.decimals is not None or not self._has("settings"):
            return form
        return form.model_copy(update={"decimal": self.settings.get("decimal")})

    def _warn_of_drift(self, decisions: np.ndarray, table: Table, site: str | None) -> None:
        """The share that a weighted run selected is not a share of rows."""
        if self._model.weighted or not self._has("metrics"):
            return
        results = self._results
        metrics = results.sites.get(site or "") or results.baseline
        if warning := drift_warning(metrics, decisions, self._model.encoding, table):
            log_warnings(warning)
