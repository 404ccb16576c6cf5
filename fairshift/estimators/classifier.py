"""Training, as a scikit-learn classifier."""

import logging
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted, validate_data

from fairshift.datasets.presets import caching_in
from fairshift.datasets.staging import staged
from fairshift.errors import InputError
from fairshift.estimators.arguments import ArrayLike, Labels, training_table
from fairshift.estimators.base import GroupAwareClassifier
from fairshift.methods import LOCAL
from fairshift.pipeline import train as workflow
from fairshift.plan import method_name
from fairshift.report.callback import CallingWatcher
from fairshift.report.notices import log_warnings
from fairshift.report.page import write_report
from fairshift.runs.deciding import Decider
from fairshift.runs.folder import CHECKPOINT
from fairshift.runs.journal import Watcher
from fairshift.runs.out_folder import claim
from fairshift.runs.predictions import PREDICTION, read_rows
from fairshift.runs.request import prepare
from fairshift.runs.run import Run
from fairshift.settings import Roles
from fairshift.storage import write_bytes
from fairshift.tables.frames import as_pandas

_FROM_ARGUMENTS = "data", "label", "positive", "negative", "sensitive", "site", "weight"
_NOT_SETTINGS = dict.fromkeys(_FROM_ARGUMENTS, "the arguments of `fit` say that") | {
    "engine": "it trains in this process",
    "image": "it takes a table",
    **dict.fromkeys(("encoding", "sheet"), "it reads no file"),
}


class FairClassifier(GroupAwareClassifier):
    """A scikit-learn classifier that trains as `fairshift.train` does, and leaves no files.

    Its parameters are the keys of docs/settings.md and the method's own, and None stands for a
    key's default. The rows are split as in any run, so a fifth of them are kept for `metrics_`.

    Attributes:
        classes_: The two labels. The second is the positive one.
        metrics_: The content of metrics.json.
        run_: The fitted `Run`, held in memory. `fairshift.export` takes it.
    """

    __metadata_request__predict_proba = {"sensitive_features": True}

    def __init__(
        self,
        *,
        method: str | None = None,
        budget: str | None = None,
        select: float | None = None,
        each_site: bool | None = None,
        use_sensitive: bool | None = None,
        rounds: int | None = None,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        self.method, self.budget, self.select, self.each_site = method, budget, select, each_site
        self.use_sensitive, self.rounds, self.seed = use_sensitive, rounds, seed
        self._further = tuple(settings)
        for name, value in settings.items():
            setattr(self, name, value)

    def get_params(self, deep: bool = True) -> dict[str, object]:
        return super().get_params(deep) | {name: getattr(self, name) for name in self._further}

    def set_params(self, **params: Any) -> Self:
        """Sets parameters. The keys depend on the method, so `fit` refuses an unknown one."""
        known = self.get_params()
        self._further += tuple(name for name in params if name not in known)
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sensitive_features: ArrayLike = None,
        sites: ArrayLike = None,
        sample_weight: ArrayLike = None,
    ) -> Self:
        """Trains the model, and fits its rule if the settings ask for one.

        Args:
            X: An array, or a pandas, polars or Arrow frame, which may hold text and blanks.
            y: Two classes.
            sensitive_features: Each row's group. Several columns are intersected. A column of X
                with the same name and values is no input, unless `use_sensitive` is set.
            sites: Each row's site. Without them, the rows are one site, or as many as `clients`.
            sample_weight: How much each row counts.
        """
        features, labels = self._features(X, reset=True), Labels.of(y)
        table, roles, settings = training_table(
            features, labels, sensitive_features, sites, sample_weight
        )
        settings |= self._settings(has_sites=sites is not None)
        watcher = Watcher()
        if callable(callback := settings.get("callback")):
            watcher = CallingWatcher(callback, watcher)
            del settings["callback"]
        with (
            TemporaryDirectory(prefix="fairshift-fit-") as scratch,
            caching_in(Path(scratch)),
            staged(table) as data,
            prepare(
                data | settings, None, f"{scratch}/run", resume=False, overwrite=False
            ) as ready,
        ):
            plan, folder = ready
            if plan.keeps_rules_at_sites:
                raise InputError(
                    "Beside secure or epsilon, each_site leaves a rule in each site's folder, and "
                    "FairClassifier holds one model. Use fairshift.train, or leave each_site out."
                )
            workflow.run(plan, folder, watcher, resume=False)
            (folder.path / CHECKPOINT).unlink(missing_ok=True)
            self._files = _contents(folder.path)
            run = copy(Run(folder.path))  # A copy holds all that it reads.
        self.run_ = run
        self.metrics_ = run.metrics
        self.classes_ = labels.classes
        self._roles = roles
        for warning in self.metrics_["warnings"]:
            logging.getLogger("fairshift").warning(warning)
        return self

    def predict(
        self, X: ArrayLike, sensitive_features: ArrayLike = None, sites: ArrayLike = None
    ) -> np.ndarray:
        """The decisions. With a rule, they need not be the likelier class of `predict_proba`.

        Args:
            X: As in `fit`.
            sensitive_features: Needed only if the model or its rule uses the known group.
            sites: Needed only with `each_site`.
        """
        table, model = self._table(X, sensitive_features, sites), self.run_._model
        needed = [*model.encoding.names, *Decider(model).group_columns, model.site or ""]
        self._roles.require(table, needed)
        positive = model.label_values(None).iloc[1]
        return self.classes_.take(self.run_.predict(table)[PREDICTION].eq(positive).to_numpy(int))

    def predict_proba(self, X: ArrayLike, sensitive_features: ArrayLike = None) -> np.ndarray:
        """The scores before any rule, as (row, class).

        Args:
            X: As in `fit`.
            sensitive_features: Needed only with `use_sensitive`.
        """
        table, model = self._table(X, sensitive_features, None), self.run_._model
        self._roles.require(table, model.encoding.names)
        reader = model.reader(Roles(), [])
        _, text, source = read_rows(reader, table)
        rows = model.table(reader, text, source)
        scores, _ = model.score(self.run_.folder, reader, rows, estimate_group=False)
        log_warnings(*model.warnings(rows, scores))
        return np.column_stack([1 - scores, scores])

    def save(self, folder: str | Path, *, overwrite: bool = False) -> Run:
        """Writes the folder that `train` would have, for `predict`, `adapt` and `export`.

        Args:
            folder: Where the run goes.
            overwrite: Whether to replace what is there.
        """
        check_is_fitted(self)
        with claim(folder, "run", overwrite=overwrite) as claimed, claimed.rewriting() as draft:
            for name, content in self._files.items():
                write_bytes(draft / name, content)
            write_report(draft)
        return Run(claimed.path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.sparse = True
        return tags

    def _settings(self, *, has_sites: bool) -> dict[str, object]:
        chosen = {name: value for name, value in self.get_params().items() if value is not None}
        for name in chosen.keys() & _NOT_SETTINGS.keys():
            raise InputError(f"FairClassifier takes no `{name}`: {_NOT_SETTINGS[name]}.")
        if method_name(chosen) == LOCAL:
            raise InputError("local trains a model for each site, and FairClassifier holds one.")
        if chosen.get("each_site") and not has_sites:
            raise InputError("each_site needs each row's site. Give `fit` sites=.")
        # Compiling would leave files in torch's cache.
        usual: dict[str, object] = {"engine": "stacked", "shared.compile": False}
        return usual | ({} if has_sites else {"clients": 1}) | chosen

    def _table(self, X: ArrayLike, sensitive_features: ArrayLike, sites: ArrayLike) -> pd.DataFrame:
        check_is_fitted(self)
        return self._roles.with_roles(self._features(X, reset=False), sensitive_features, sites)

    def _features(self, X: ArrayLike, *, reset: bool) -> pd.DataFrame:
        """An index is no input, as elsewhere in scikit-learn."""
        frame = as_pandas(X) if hasattr(X, "columns") else None
        if frame is None:
            array = validate_data(
                self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite=False
            )
            frame = pd.DataFrame(array.toarray() if sparse.issparse(array) else array)
            frame = frame.infer_objects()
        else:
            validate_data(self, frame, reset=reset, skip_check_array=True)
        numbered = [f"x{at}" for at in range(frame.shape[1])]
        names = list(getattr(self, "feature_names_in_", numbered))
        return frame.reset_index(drop=True).set_axis(names, axis="columns")


def _contents(folder: Path) -> dict[str, bytes]:
    """Of every file but the locks."""
    files = [path for path in folder.rglob("[!.]*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
