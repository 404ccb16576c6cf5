"""`repair`, as a scikit-learn classifier around another."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from fairshift.errors import InputError
from fairshift.estimators.arguments import ArrayLike, Labels, training_table
from fairshift.estimators.base import GroupAwareClassifier
from fairshift.pipeline.adapting.folder import refit
from fairshift.pipeline.adapting.rows import FileRows
from fairshift.pipeline.adapting.source import ExistingModel
from fairshift.report.notices import log_warnings
from fairshift.runs.deciding import Decider
from fairshift.runs.file_settings import RepairSettings
from fairshift.runs.predictions import SCORE, read_rows
from fairshift.settings import Roles
from fairshift.storage import FORMAT

_METHODS = "predict_proba", "decision_function", "predict"
_OF_THE_RULE = "budget", "select", "confidence", "aim", "min_group", "each_site", "favourable"
Folds = list[tuple[np.ndarray, np.ndarray]]


_LARGE_TIE, _FEWEST_TIED = 0.05, 10
"""The share of the rows, and their number."""
_NEW_TIES = (
    "The estimator gives many rows one score, which moves each time it is fitted. So the rule and "
    "metrics_ are of the rows that it learnt from, and its accuracy may be lower on new ones. To "
    "avoid that, fit it first, and give prefit=True with other rows."
)


class FairPostprocessor(MetaEstimatorMixin, GroupAwareClassifier):  # type: ignore[misc]
    """A decision rule on any scikit-learn classifier, in place of Fairlearn's ThresholdOptimizer.

    Args:
        estimator: The classifier whose scores are post-processed.
        budget: The largest gap, as in "dp=0.05", "eopp=0.05" or "eo=0.1", or "ratio=0.8".
        prefit: Whether the estimator is fitted already. Give `fit` rows that it has not seen.
            Otherwise a clone is fitted to all rows, and the rule to held-out scores.
        predict_method: Where the scores come from. "auto" is the first that the estimator has.
        group_estimator: A classifier with `predict_proba`. A clone learns the group from X, and
            `predict` then needs no group.
        cv: The folds for held-out scores and group estimates: a count, or a splitter.
        select, confidence, aim, min_group, each_site, favourable: As for `fairshift.repair`.
        threshold: The decision threshold without a budget: 0.5, or 0 for `decision_function`.

    Attributes:
        classes_: The two labels. The second is the positive one.
        estimator_, group_estimator_: The fitted estimators.
        metrics_: As in the metrics.json of a repair, of the scores that fitted the rule.
    """

    group_estimator_: object

    def __init__(
        self,
        estimator: BaseEstimator | None = None,
        *,
        budget: str | None = None,
        prefit: bool = False,
        predict_method: Literal["auto", "predict_proba", "decision_function", "predict"] = "auto",
        group_estimator: BaseEstimator | None = None,
        cv: object = 5,
        select: float | None = None,
        confidence: float | None = None,
        aim: float | None = None,
        min_group: int | None = None,
        each_site: bool = False,
        favourable: object = None,
        threshold: float | None = None,
    ) -> None:
        self.estimator, self.budget, self.prefit = estimator, budget, prefit
        self.predict_method, self.group_estimator, self.cv = predict_method, group_estimator, cv
        self.select, self.confidence, self.aim = select, confidence, aim
        self.min_group, self.each_site = min_group, each_site
        self.favourable, self.threshold = favourable, threshold

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sensitive_features: ArrayLike = None,
        sites: ArrayLike = None,
        sample_weight: ArrayLike = None,
        **fit_params: object,
    ) -> Self:
        """Fits the rule, and the estimators that need it.

        Args:
            X: Whatever the estimator takes.
            y: Two classes.
            sensitive_features: Each row's group. Several columns are intersected.
            sites: Each row's site, for `each_site`, or for metrics by site.
            sample_weight: How much each row counts, in the rule and in the estimators' `fit`.
            **fit_params: For the estimator's `fit`.
        """
        labels = Labels.of(y)
        self._check(fit_params, has_sites=sites is not None)
        X, y = indexable(X, labels.given)
        unscored = pd.DataFrame({SCORE: np.full(len(y), np.nan)})
        table, roles, given = training_table(
            unscored, labels, sensitive_features, sites, sample_weight
        )
        weights = {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight)}
        self.classes_, self._method = labels.classes, self._chosen_method()
        settings = self._settings(given)

        estimator, params = self.estimator, {**fit_params, **weights}
        if not self.prefit:
            estimator = clone(estimator).fit(X, y, **params)
        needs_folds = self.group_estimator is not None or not self.prefit
        folds = self._folds(X, y) if needs_folds else []
        table[SCORE] = scores = self._scores(estimator, X)
        has_new_ties = False
        if not self.prefit:
            held_out = _held_out(self.estimator, X, y, params, folds, self._scores)
            # A rule for the folds' ties would cut the final estimator's in the wrong places.
            has_new_ties = _has_new_ties(scores, held_out)
            table[SCORE] = scores if has_new_ties else held_out
        source = ExistingModel.of_column(settings)
        rows, self.group_estimator_ = FileRows.read(source, table, settings, ()), None
        if self.group_estimator is not None:
            rows = self._with_estimated_groups(rows, X, len(y), weights, folds)
        self._model, metrics = refit(source, rows)
        self.estimator_ = estimator
        self.metrics_ = {"format": FORMAT, **metrics}
        self._roles = roles
        warnings = cast(list[str], self.metrics_["warnings"])
        if has_new_ties:
            warnings.append(_NEW_TIES)
        for warning in warnings:
            logging.getLogger("fairshift").warning(warning)
        return self

    def predict(
        self,
        X: ArrayLike,
        sensitive_features: ArrayLike = None,
        sites: ArrayLike = None,
        *,
        random_state: object = None,
    ) -> np.ndarray:
        """Returns each row's decision.

        Args:
            X: As in `fit`.
            sensitive_features: Needed for a budget, unless there is a `group_estimator`.
            sites: Needed only with `each_site`.
            random_state: Accepted as in Fairlearn, and unused: no decision is random.
        """
        check_is_fitted(self, "estimator_")
        model, scores = self._model, self._scores(self.estimator_, X)
        decider = Decider(model, warn=log_warnings)
        given = self._roles.with_roles(pd.DataFrame({SCORE: scores}), sensitive_features, sites)
        needed = [*decider.group_columns, *filter(None, [model.site])]
        self._roles.require(given, needed)
        reader = replace(model.reader(Roles(), decider.group_columns), also_needed=[SCORE, *needed])
        table = model.table(reader, read_rows(reader, given)[1], Path("X"))
        memberships = None
        if decider.estimates_group:
            memberships = _memberships(self.group_estimator_, X, len(model.groups))
        return self.classes_.take(decider.decide(table, scores, memberships).astype(int))

    @property
    def n_features_in_(self) -> int:
        return int(self.estimator_.n_features_in_)  # type: ignore[union-attr]

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_  # type: ignore[union-attr]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _check(self, fit_params: Mapping[str, object], *, has_sites: bool) -> None:
        refusals = {
            "Give the classifier whose scores get the rule, as estimator=.": self.estimator is None,
            'Give a budget, as in budget="dp=0.05", or select=SHARE.': not (
                self.budget or self.select
            ),
            "A group_estimator serves a budget. Give one, or leave it out.": (
                self.group_estimator is not None and not self.budget
            ),
            "each_site needs each row's site. Give `fit` sites=.": self.each_site and not has_sites,
            f"With prefit=True no estimator is fitted, so leave out {', '.join(fit_params)}.": (
                self.prefit and fit_params
            ),
        }
        for reason, refused in refusals.items():
            if refused:
                raise InputError(reason)

    def _chosen_method(self) -> str:
        offered = [name for name in _METHODS if hasattr(self.estimator, name)]
        if offered and self.predict_method == "auto":
            return offered[0]
        if self.predict_method not in offered:
            raise InputError(
                f"predict_method={self.predict_method!r} is none of the estimator's: {offered}."
            )
        return self.predict_method

    @property
    def _squashes(self) -> bool:
        """A rule that estimates the group multiplies probabilities, so margins are made such."""
        return self._method == "decision_function" and self.group_estimator is not None

    def _settings(self, roles: Mapping[str, object]) -> RepairSettings:
        threshold = self.threshold
        if threshold is None and self._method == "decision_function" and not self.select:
            threshold = 0.0
        if threshold is not None and self._squashes:
            threshold = float(expit(threshold))
        chosen = {name: getattr(self, name) for name in _OF_THE_RULE}
        return RepairSettings.checked({**roles, **chosen, "score": SCORE, "threshold": threshold})

    def _folds(self, X: ArrayLike, y: np.ndarray) -> Folds:
        """Shuffled, since a table may be sorted by its groups or its sites."""
        if isinstance(self.cv, int):
            return list(StratifiedKFold(self.cv, shuffle=True, random_state=0).split(X, y))
        return list(check_cv(self.cv, y, classifier=True).split(X, y))

    def _scores(self, estimator: Any, X: ArrayLike) -> np.ndarray:
        """Higher stands for the positive class."""
        found = np.asarray(getattr(estimator, self._method)(X))
        own = getattr(estimator, "classes_", None)
        if own is not None and not np.array_equal(own, self.classes_):
            raise InputError(
                f"The estimator's classes are {np.asarray(own).tolist()}, and those of y are "
                f"{self.classes_.tolist()}. Fit it to the same two; each fold needs both."
            )
        if self._method == "predict_proba":
            found = found[:, 1]
        elif self._method == "predict" and own is not None:
            found = found == self.classes_[1]
        scores = found.astype(float).ravel()
        if not np.isfinite(scores).all():
            raise InputError(f"The estimator's {self._method} gives NaN or an infinite score.")
        return expit(scores) if self._squashes else scores

    def _with_estimated_groups(
        self, rows: FileRows, X: ArrayLike, count: int, weights: Mapping[str, object], folds: Folds
    ) -> FileRows:
        """Rows with a blank group teach nothing."""
        usable, groups = rows.cohort.rows, np.full(count, -1)
        groups[usable] = rows.scored.groups
        self.group_estimator_ = _fitted(self.group_estimator, X, groups, weights, usable)
        estimates = _held_out(
            self.group_estimator,
            X,
            groups,
            weights,
            [(np.intersect1d(training, usable), test) for training, test in folds],
            lambda fitted, some: _memberships(fitted, some, len(rows.rule_groups)),
        )
        return replace(rows, outputs=replace(rows.outputs, memberships=estimates[usable]))


def _fitted(
    estimator: object, X: ArrayLike, y: np.ndarray, params: Mapping[str, object], rows: np.ndarray
) -> object:
    """A clone, fitted to these rows. A parameter with a value for each row is cut to them too."""
    own = {
        name: _safe_indexing(value, rows) if _is_by_row(value, len(y)) else value
        for name, value in params.items()
    }
    return clone(estimator).fit(_safe_indexing(X, rows), y[rows], **own)


def _is_by_row(value: object, rows: int) -> bool:
    return isinstance(value, list | np.ndarray | pd.Series) and len(value) == rows


def _held_out(
    estimator: object,
    X: ArrayLike,
    y: np.ndarray,
    params: Mapping[str, object],
    folds: Folds,
    output: Callable[[object, ArrayLike], np.ndarray],
) -> np.ndarray:
    """Each row's output, by a clone that was fitted without it."""
    tested = np.concatenate([test for _, test in folds])
    if not np.array_equal(np.sort(tested), np.arange(len(y))):
        raise InputError("`cv` must test each row once, as KFold and GroupKFold do.")
    found = [
        output(_fitted(estimator, X, y, params, training), _safe_indexing(X, test))
        for training, test in folds
    ]
    return np.concatenate(found)[tested.argsort()]


def _memberships(estimator: Any, X: ArrayLike, groups: int) -> np.ndarray:
    """As (row, group). A fold may lack a rare group."""
    found = estimator.predict_proba(X)
    memberships = np.zeros((len(found), groups))
    memberships[:, estimator.classes_] = found
    return memberships


def _has_new_ties(scores: np.ndarray, held_out: np.ndarray) -> bool:
    """Whether many rows share a score that the rule has not seen, as in a shallow tree."""
    values, rows = np.unique(scores, return_counts=True)
    tied = values[rows >= max(_LARGE_TIE * len(scores), _FEWEST_TIED)]
    return not np.isin(tied, held_out).all()
