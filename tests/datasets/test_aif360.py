import numpy as np
import pandas as pd
import pytest

import fairshift
from tests.support.reading import sites_of, understand
from tests.support.tables import QUICK, applicants

pytestmark = pytest.mark.slow
MEN, WOMEN = [{"sex": 1}], [{"sex": 0}]
DEGREES = "degree=college", "degree=master", "degree=none"


def dataset(favourable):
    from aif360.datasets import BinaryLabelDataset

    rows = applicants().drop(columns="city")
    rows = rows.assign(sex=rows["sex"] == "m", hired=rows["hired"] == "yes")
    return BinaryLabelDataset(
        df=pd.get_dummies(rows, prefix_sep="=").astype(float),
        label_names=["hired"],
        protected_attribute_names=["sex"],
        favorable_label=favourable,
        unfavorable_label=1 - favourable,
    )


@pytest.mark.parametrize(("favourable", "given"), [(1, {}), (0, {}), (0, {"positive": 1})])
def test_a_dataset_goes_in_and_aif360_judges_the_predictions_that_come_out(favourable, given):
    from aif360.metrics import ClassificationMetric

    truth = dataset(favourable)
    labels = truth.labels.copy()
    run = fairshift.train(truth, **QUICK | {"rounds": 15}, method="fedavg", **given)
    assert run.metrics["data"]["positive"] == [str(given.get("positive", favourable))]
    assert "sex" not in run.metrics["data"]["columns"]

    predicted = run.predict_aif360(truth)
    judged = ClassificationMetric(truth, predicted, WOMEN, MEN)
    assert judged.accuracy() > 0.75
    np.testing.assert_array_equal(predicted.scores > 0.5, predicted.labels == favourable)
    np.testing.assert_array_equal(truth.labels, labels)

    rows = run.predict(truth.convert_to_dataframe()[0])
    ours = fairshift.audit(
        rows, label="hired", positive=favourable, sensitive="sex", prediction="prediction"
    ).metrics["test"]
    expected = {
        "accuracy": judged.accuracy(),
        "demographic_parity_gap": abs(judged.statistical_parity_difference()),
        "equal_opportunity_gap": abs(judged.equal_opportunity_difference()),
        "equalized_odds_gap": 2 * judged.average_abs_odds_difference(),
    }
    assert {name: ours[name] for name in expected} == pytest.approx(expected)
    assert ours["groups"]["1"]["precision"] == pytest.approx(judged.precision(privileged=True))


def test_instance_weights_become_the_weight_and_never_an_input():
    truth = dataset(1)
    assert sites_of(truth)[0].source.cohort.weights is None
    truth.instance_weights[:2] = 2, 0.5
    weighted, plain = sites_of(truth)[0].source, sites_of(truth, weight=None)[0].source
    np.testing.assert_array_equal(weighted.cohort.weights, truth.instance_weights)
    assert plain.cohort.weights is None
    assert list(weighted.inputs) == list(plain.inputs) == [*truth.feature_names[:2], *DEGREES]


def test_names_that_differ_in_case_stay_apart():
    truth = dataset(1)
    truth.feature_names[:2] = "Skill", "skill"
    assert {"Skill", "skill (2)"} <= understand(truth).columns.keys()
