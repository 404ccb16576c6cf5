"""The impact ratio, and verdicts that say no more than the rows show."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_ratio

import fairshift
from fairshift.metrics.intervals import for_impact_ratio
from fairshift.pipeline.auditing.findings import measure
from fairshift.results.warnings import unlike_the_folds
from fairshift.runs.file_settings import AuditSettings
from tests.report.pages import tally
from tests.support.results import worded
from tests.support.tables import ROLES, applicants

ROWS = applicants(900, groups=("f", "m", "x")).assign(chosen=lambda rows: rows["years"] > 13)


def audited(rows=ROWS, **settings):
    return measure(rows, AuditSettings.of(ROLES | {"prediction": "chosen"} | settings))


@pytest.mark.parametrize("favourable", [None, "yes", "no"])
def test_the_impact_ratio_is_fairlearns(favourable):
    favoured = ROWS["chosen"] ^ (favourable == "no")
    expected = demographic_parity_ratio(favoured, favoured, sensitive_features=ROWS["sex"])
    metrics = audited(favourable=favourable, budget="ratio=0.2")
    assert metrics["test"]["impact_ratio"] == pytest.approx(expected)
    assert metrics["budget"]["test"]["ratio"] == pytest.approx(expected)
    assert metrics["budget"]["met"] == (expected >= 0.2) == (favourable == "no")


def test_a_ratio_is_undefined_where_no_one_is_selected():
    verdict = audited(ROWS.assign(chosen=0), budget="ratio=0.8")["budget"]
    assert not verdict["met"]
    assert "no one gets the favourable decision" in verdict["summary"]


@pytest.mark.parametrize("rates", [[0.3, 0.3], [0.05, 0.2], [0.2, 0.3, 0.3, 0.4]])
def test_the_ratios_interval_covers_the_truth(rates):
    random, rows = np.random.default_rng(0), np.full(len(rates), 150)
    ends = np.array([for_impact_ratio(random.binomial(rows, rates), rows) for _ in range(300)])
    truth = min(rates) / max(rates)
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) >= 0.93


def test_in_an_audit_a_tiny_group_counts_unless_min_group_is_given():
    rows = ROWS.assign(chosen=ROWS["skill"] > 0)
    rows.loc[0, "sex"] = "one"
    assert not audited(rows, budget="dp=0.2")["budget"]["met"]
    metrics = audited(rows, budget="dp=0.2", min_group=30)
    assert (metrics["budget"]["met"], metrics["budget"]["left_out_groups"]) == (True, ["one"])
    assert metrics["test"]["groups"]["one"]["rows"] == 1
    assert (
        "fewer than two groups have 500 rows"
        in audited(budget="dp=1", min_group=500)["budget"]["summary"]
    )


@pytest.mark.slow
def test_a_limit_that_leaves_nothing_to_learn_is_not_called_met():
    random = np.random.default_rng(0)
    male = random.random(4000) < 0.5
    x = random.normal(size=4000) + 6 * male
    hired = random.random(4000) < 0.2 + 0.6 * male
    rows = pd.DataFrame(
        {"x": x, "sex": np.where(male, "m", "f"), "hired": np.where(hired, "yes", "no")}
    )
    settings = {"method": "thresholds", "budget": "dp=0.01", "select": 0.5, "rounds": 10}
    verdict = fairshift.train(rows, **ROLES, **settings, engine="stacked").metrics["budget"]
    assert (verdict["selection"]["met"], verdict["met"]) == (True, False)
    assert verdict["cost"]["unlimited_accuracy"] > 0.75 > 0.55 > verdict["cost"]["accuracy"]


def test_a_saved_model_that_decides_unlike_the_folds_is_a_warning():
    def warnings(selected):
        saved = tally((4000, selected - 200, 500, 200), (0, 0, 0, 0))
        return worded(unlike_the_folds(saved, tally((4000, 385, 500, 200))))

    assert not warnings(600)
    assert "selects 21.0% of its rows" in warnings(945)[0]
