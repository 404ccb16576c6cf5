"""`FairPostprocessor` holds a budget on any classifier's scores."""

import numpy as np
import pytest
from fairlearn.metrics import demographic_parity_difference
from fairlearn.postprocessing import ThresholdOptimizer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import ShuffleSplit
from sklearn.tree import DecisionTreeClassifier

import fairshift
from fairshift import FairPostprocessor, InputError
from tests.support.tables import ROLES, applicants


def drawn(count, seed):
    rows = applicants(count, seed)
    return rows[["skill", "years"]], (rows["hired"] == "yes").astype(int), rows["sex"]


X, Y, SEX = drawn(3000, 0)
NEW_X, NEW_Y, NEW_SEX = drawn(8000, 1)


def new_gap(decisions):
    return demographic_parity_difference(NEW_Y, decisions, sensitive_features=NEW_SEX)


def test_with_a_prefit_model_it_is_repair():
    model, rows = LogisticRegression().fit(NEW_X, NEW_Y), applicants(3000)
    rows = rows.assign(p=model.predict_proba(X)[:, 1], hours=1 + rows.index % 4)
    settings = {"budget": "eopp=0.03", "each_site": True}
    run = fairshift.repair(rows, **ROLES, **settings, score="p", site="city", weight="hours")
    fitted = FairPostprocessor(model, prefit=True, **settings)
    fitted.fit(X, Y, sensitive_features=SEX, sites=rows["city"], sample_weight=rows["hours"])
    assert fitted.estimator_ is model
    assert fitted.metrics_["test"] == run.metrics["test"]
    decisions = fitted.predict(X, sensitive_features=SEX, sites=rows["city"])
    assert decisions.tolist() == (run.predict(rows)["prediction"] == "yes").tolist()


def test_it_takes_the_place_of_threshold_optimizer():
    ours = FairPostprocessor(estimator=LogisticRegression(), budget="dp=0.03", aim=1)
    theirs = ThresholdOptimizer(estimator=LogisticRegression(), tol=0.03)
    found = [
        one.fit(X, Y, sensitive_features=SEX).predict(
            NEW_X, sensitive_features=NEW_SEX, random_state=0
        )
        for one in (ours, theirs)
    ]
    assert (found[0] == NEW_Y).mean() > (found[1] == NEW_Y).mean() - 0.005
    assert new_gap(found[0]) < 0.07 < 0.2 < new_gap(ours.estimator_.predict(NEW_X))


def test_the_rule_is_fitted_on_held_out_scores():
    """A forest is right on every row that it has seen, so those would show no errors to level."""
    forest = RandomForestClassifier(15, random_state=0)
    fitted = FairPostprocessor(forest, budget="eopp=0.05", cv=3).fit(X, Y, SEX)
    assert fitted.estimator_.score(X, Y) > 0.98
    assert fitted.metrics_["test"]["accuracy"] == pytest.approx(
        fitted.score(NEW_X, NEW_Y, sensitive_features=NEW_SEX), abs=0.03
    )


@pytest.mark.parametrize("estimator", [LogisticRegression(), RidgeClassifier()])
def test_with_a_group_estimator_predict_needs_no_group(estimator):
    groups = SEX.copy()
    groups[:20], groups[20] = None, "x"
    fitted = FairPostprocessor(estimator, budget="dp=0.05", group_estimator=LogisticRegression())
    decisions = fitted.fit(X, Y, sensitive_features=groups).predict(NEW_X)
    assert new_gap(decisions) < 0.08
    assert (decisions == NEW_Y).mean() > 0.72


def test_margins_can_fill_a_share():
    fitted = FairPostprocessor(RidgeClassifier(), select=0.2).fit(X, Y, SEX)
    assert fitted.predict(NEW_X).mean() == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"budget": None}, "Give a budget"),
        ({"estimator": None}, "as estimator="),
        ({"predict_method": "transform"}, "none of the estimator's"),
        ({"cv": ShuffleSplit(2, random_state=0)}, "test each row once"),
        ({"estimator": LogisticRegression().fit(X, Y + 1), "prefit": True}, "classes are"),
    ],
)
def test_refusals(changed, message):
    settings = {"estimator": LogisticRegression(), "budget": "dp=0.05"} | changed
    with pytest.raises(InputError, match=message):
        FairPostprocessor(**settings).fit(X, Y, np.asarray(SEX))


@pytest.mark.parametrize(("depth", "warns"), [(2, True), (None, False)])
def test_it_warns_where_refitting_moves_the_tied_scores_that_the_rule_was_fitted_to(depth, warns):
    random = np.random.default_rng(0)
    X, group = random.normal(size=(400, 2)), random.integers(2, size=400)
    y = X[:, 0] + group + random.normal(size=400) > 0.5
    tree = DecisionTreeClassifier(max_depth=depth, random_state=0)
    model = fairshift.FairPostprocessor(tree, budget="dp=0.05").fit(X, y, sensitive_features=group)
    assert any("prefit=True" in warning for warning in model.metrics_["warnings"]) == warns


@pytest.mark.parametrize("seed", range(4))
def test_a_shallow_tree_decides_as_its_metrics_say(seed):
    X, y, sex = drawn(3000, seed)
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    model = FairPostprocessor(tree, budget="dp=0.05").fit(X, y, sensitive_features=sex)
    gap = demographic_parity_difference(y, model.predict(X, sex), sensitive_features=sex)
    assert gap == pytest.approx(model.metrics_["test"]["demographic_parity_gap"])
    assert gap <= 0.05
