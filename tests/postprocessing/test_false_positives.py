"""`fpr=` in every command, against Fairlearn's measure of what `predict` decides."""

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate

import fairshift
from fairshift.report.closing import print_results
from tests.postprocessing.problems import people, table
from tests.report.pages import Page

ROWS = table(people(8000))
ROLES = {"label": "y", "positive": "1", "sensitive": "group"}
QUICK = {"engine": "stacked", "model": "logistic", "clients": 2, "rounds": 12}
SCHEMA = {"numbers": {"x": [0, 1]}, "categories": {"group": ["a", "b"], "y": ["0", "1"]}}


def gap(decisions):
    compared = {"y_true": ROWS["y"], "y_pred": decisions, "sensitive_features": ROWS["group"]}
    return MetricFrame(metrics=false_positive_rate, **compared).difference()


def test_an_audit_measures_it_and_a_repair_meets_it(capsys):
    audited = fairshift.audit(ROWS, score="x", budget="fpr=0.03", **ROLES).metrics
    assert audited["test"]["false_positive_rate_gap"] == pytest.approx(gap(ROWS["x"] >= 0.5))
    assert audited["budget"]["test"]["gap"] == pytest.approx(gap(ROWS["x"] >= 0.5))
    assert audited["budget"]["status"] == "missed"

    run = fairshift.repair(ROWS, score="x", budget="fpr=0.03", **ROLES)
    assert gap(run.predict(ROWS)["prediction"]) == pytest.approx(0.024, abs=0.001)
    print_results(run.folder)
    assert "False positive rate gap" in capsys.readouterr().out
    assert "the gap in false alarms is 0.02" in Page(run.folder).says("verdict")
    tighter = fairshift.adapt(run, ROWS, budget="fpr=0.01")
    assert gap(tighter.predict(ROWS)["prediction"]) <= 0.01


def test_it_needs_negative_rows_in_two_groups():
    with pytest.raises(fairshift.InputError, match="compares the groups' negative rows"):
        rows = ROWS.assign(y=np.where(ROWS["group"] == "a", 1, ROWS["y"]))
        fairshift.repair(rows, score="x", budget="fpr=0.03", **ROLES)


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    "settings",
    [
        {"method": "rule"},
        {"method": "thresholds", "secure": True, "clients": 3},
        {"method": "constrained", "use_sensitive": True, "rounds": 40},
        {"method": "fedfb", "use_sensitive": True},
        {"epsilon": 5, "schema": SCHEMA, "use_sensitive": True, "model": None},
    ],
    ids=lambda settings: settings.get("method", "epsilon"),
)
def test_training_meets_it(settings):
    settings = {key: value for key, value in (QUICK | settings).items() if value}
    run = fairshift.train(ROWS, **ROLES, **settings, budget="fpr=0.05")
    assert run.metrics["criterion"] == "fpr"
    assert gap(run.predict(ROWS)["prediction"]) < 0.06 < 0.15 < gap(ROWS["x"] >= 0.5)
