"""Both estimators keep scikit-learn's conventions, and work inside its tools."""

import os
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import sklearn
from joblib.externals.loky import get_reusable_executor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fairshift import FairClassifier, FairPostprocessor
from tests.support.tables import applicants


def alternating(y):
    return None if y is None else np.arange(np.asarray(y).size) % 2


class GroupedClassifier(FairClassifier):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, alternating(y), sample_weight=sample_weight)


class GroupedPostprocessor(FairPostprocessor):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, alternating(y), sample_weight=sample_weight)


_SPLIT = "a weighted row goes whole into one part, where its copies would be spread over three"
_FOLDS = "copies of a row fall into several folds, and here into both groups; it may pass by chance"
EXPECTED_FAILURES = {
    GroupedClassifier: {
        "check_sample_weight_equivalence_on_dense_data": _SPLIT,
        "check_sample_weight_equivalence_on_sparse_data": _SPLIT,
    },
    GroupedPostprocessor: {
        "check_sample_weight_equivalence_on_dense_data": _FOLDS,
        "check_sample_weight_equivalence_on_sparse_data": _FOLDS,
    },
}


@pytest.mark.slow
@parametrize_with_checks(
    [
        GroupedClassifier(rounds=8, method="fedavg"),
        GroupedPostprocessor(
            LogisticRegression(),
            budget="dp=0.3",
            group_estimator=LogisticRegression(),
            min_group=1,
            cv=2,
        ),
    ],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES[type(estimator)],
)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


ESTIMATORS = {
    "classifier": lambda: FairClassifier(
        method="rule", budget="dp=0.05", rounds=5, use_sensitive=True
    ),
    "postprocessor": lambda: FairPostprocessor(LogisticRegression(), budget="dp=0.05"),
}


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The working folder, which is also the one for temporary files and for caches."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    for name in "TMPDIR", "FAIRSHIFT_DATA":
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


@pytest.mark.slow
def test_searches_route_the_groups_to_other_processes_and_leave_no_files(scratch, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    rows = applicants(900)
    X, y, groups = rows[["skill", "years"]], rows["hired"], {"sensitive_features": rows["sex"]}
    try:
        for make in ESTIMATORS.values():
            pipeline, folds = make_pipeline(StandardScaler(), make()), KFold(2)
            budget = f"{pipeline.steps[-1][0]}__budget"
            with sklearn.config_context(enable_metadata_routing=True):
                found = cross_validate(pipeline, X, y, params=groups, cv=folds, n_jobs=2)
                search = GridSearchCV(pipeline, {budget: ["dp=0.01", "dp=0.5"]}, cv=folds, n_jobs=2)
                search.fit(X, y, **groups)
                decisions = search.best_estimator_.predict(X, **groups)
            assert found["test_score"].min() > 0.7
            assert search.best_params_ == {budget: "dp=0.5"}
            assert (decisions == y).mean() > 0.75
    finally:
        get_reusable_executor().shutdown()
    assert list(scratch.iterdir()) == []


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_fit_leaves_no_files_and_pickles(kind, scratch):
    rows = applicants()
    X, groups = rows[["skill", "years"]], {"sensitive_features": rows["sex"]}
    fitted = ESTIMATORS[kind]().fit(X, rows["hired"], **groups)
    decisions = fitted.predict(X, **groups)
    assert list(scratch.iterdir()) == []
    assert pickle.loads(pickle.dumps(fitted)).predict(X, **groups).tolist() == decisions.tolist()
    assert type(fitted).__name__ in fitted._repr_html_()
    with pytest.raises(ValueError, match="Give sensitive_features="):
        fitted.predict(X)
    with pytest.raises(ValueError, match="each row's group"):
        fitted.fit(X, rows["hired"])
