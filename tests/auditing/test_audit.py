import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import demographic_parity_difference
from scipy.special import expit
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import fairshift
from fairshift import InputError
from fairshift.pipeline.auditing.findings import measure
from fairshift.runs.file_settings import AuditSettings
from tests.support.tables import ROLE_FLAGS, ROLES, applicants

ROWS = applicants().assign(risk=lambda rows: expit(rows["skill"] + rows["years"] / 2 - 6))
TRUTH, CHOSEN = ROWS["hired"] == "yes", ROWS["risk"] >= 0.5
GAP = demographic_parity_difference(TRUTH, CHOSEN, sensitive_features=ROWS["sex"])


def measured(rows=ROWS, **settings):
    return measure(rows, AuditSettings.of(ROLES | settings))


@pytest.fixture
def audit(cli):
    ROWS.to_csv("scored.csv", index=False)
    return lambda *flags: cli("audit", "scored.csv", *ROLE_FLAGS, *flags)


def test_the_command_prints_and_stores_the_figures_by_group_and_site(audit):
    result = audit("--score", "risk", "--site", "city", "--out", "a")
    assert result.status == 0
    for expected in (f"{GAP:.3f}", "yes is positive", "0.5 or more is a positive", "Tromso"):
        assert expected in result.out
    files = {path.name for path in Path("a").iterdir()}
    assert files == {"config.yaml", "metrics.json", "report.html"}
    metrics = json.loads(Path("a/metrics.json").read_text())
    test = metrics["test"]
    assert test["cross_entropy"] == pytest.approx(log_loss(TRUTH, ROWS["risk"]))
    assert test["auroc"] == pytest.approx(roc_auc_score(TRUTH, ROWS["risk"]), abs=0.002)
    for column, each in (("sex", test["groups"]), ("city", metrics["sites"])):
        expected = (TRUTH == CHOSEN).groupby(ROWS[column]).mean().to_dict()
        assert {name: one["accuracy"] for name, one in each.items()} == pytest.approx(expected)
    assert fairshift.audit(config="a/config.yaml").metrics == metrics


@pytest.mark.parametrize(
    ("margin", "status", "word"), [(1, 0, "Budget met"), (-1, 3, "Budget missed")]
)
def test_a_budget_sets_the_exit_status(audit, margin, status, word):
    result = audit("--score", "risk", "--budget", f"dp={GAP + margin / 1000:.4f}", "--out", "a")
    assert (result.status, word in result.out) == (status, True)
    assert ("could fall within" if result.status else "may fall a little outside") in result.out
    assert Path("a/report.html").exists()


def test_a_gap_equal_to_the_budget_meets_it_and_an_undefined_one_does_not():
    chosen = [1] * 8 + [0] * 2 + [1] * 7 + [0] * 3
    rows = pd.DataFrame({"sex": ["f"] * 10 + ["m"] * 10, "hired": "no", "chosen": chosen})
    assert measured(rows, prediction="chosen", budget="dp=0.1")["budget"]["met"]
    verdict = measured(rows, prediction="chosen", budget="eo=1")["budget"]
    assert not verdict["met"]
    assert "undefined (fewer than two groups have positive rows)" in verdict["summary"]


def test_a_model_that_selects_nobody_passes_and_is_called_what_it_is():
    verdict = measured(score="risk", threshold=1, budget="dp=0.01")["budget"]
    assert (verdict["met"], verdict["status"], verdict["reason"]) == (
        True,
        "missed",
        "near_constant",
    )


def test_a_group_with_few_positives_is_small_only_for_criteria_that_use_the_label():
    rows = ROWS.drop(ROWS.query("sex == 'f' and hired == 'yes'").index[10:])
    assert measured(rows, score="risk", budget="dp=1")["warnings"] == []
    assert measured(rows, score="risk", budget="eo=1")["budget"]["small_groups"] == ["f"]
    assert measured(rows, score="risk")["test"]["small_groups"] == ["f"]


def test_the_other_label_as_positive_swaps_the_tpr_and_fpr_gaps():
    plain = measured(score="risk")["test"]
    turned = measured(ROWS.assign(risk=1 - ROWS["risk"]), score="risk", positive="no")["test"]
    for one, other in ((plain, turned), (turned, plain)):
        false_positive_gap = np.ptp([g["false_positive_rate"] for g in other["groups"].values()])
        assert one["equal_opportunity_gap"] == pytest.approx(false_positive_gap)
        assert one["demographic_parity_gap"] == pytest.approx(GAP)


def test_scores_that_point_the_wrong_way_are_pointed_out():
    assert "negative rows score higher" in measured(score="risk", positive="no")["warnings"][0]


def test_so_are_decisions():
    rows = ROWS.assign(chosen=CHOSEN, refused=~CHOSEN)
    assert not measured(rows, prediction="chosen")["warnings"]
    assert "negative rows get more" in measured(rows, prediction="refused")["warnings"][0]


@pytest.mark.parametrize(("positives", "advised"), [(288, False), (60, True)])
def test_a_threshold_is_advised_only_for_a_rare_outcome(positives, advised):
    rows = ROWS.assign(hired=np.where(ROWS.index < positives, "yes", "no"), risk=0.1)
    note = measured(rows, score="risk")["warnings"][0]
    assert "almost the same" in note
    assert ("threshold" in note, "class_weight" in note) == (advised, False)


def test_a_risk_scale_keeps_the_figures_that_need_only_its_order():
    scale = np.ceil(10 * ROWS["risk"])
    metrics = measured(ROWS.assign(risk=scale), score="risk", threshold=6, site="city")
    test = metrics["test"]
    assert test["demographic_parity_gap"] == pytest.approx(GAP)
    assert test["auroc"] == pytest.approx(roc_auc_score(TRUTH, scale))
    assert test["auprc"] == pytest.approx(average_precision_score(TRUTH, scale))
    for figures in (test, metrics["sites"]["Oslo"]):
        for name in ("cross_entropy", "mean_distance", "earth_movers_distance"):
            assert figures[name] is None
            assert figures["undefined"][name] == "the scores are not probabilities"
    assert metrics["calibration"] is test["groups"]["f"]["mean_score"] is None


@pytest.mark.parametrize(("no", "yes"), [("No", "YES "), (0, 1), (0.0, 1.0), (False, True)])
def test_decisions_are_the_labels_values_or_a_no_and_a_yes(no, yes):
    test = measured(ROWS.assign(chosen=np.where(CHOSEN, yes, no)), prediction="chosen")["test"]
    assert test["accuracy"] == pytest.approx((TRUTH == CHOSEN).mean())
    assert test["undefined"]["auroc"] == "there are decisions, and no scores"


def test_beside_a_score_the_given_decisions_count():
    test = measured(ROWS.assign(chosen=TRUTH), score="risk", prediction="chosen")["test"]
    assert (test["accuracy"], test["auroc"]) == (1, measured(score="risk")["test"]["auroc"])


def test_rows_with_a_blank_are_left_out_and_counted_by_column():
    rows = ROWS.astype({"risk": object}).assign(person=np.arange(600) // 2)
    rows.loc[:2, "sex"], rows.loc[2:6, "risk"] = None, "?"
    metrics = measured(rows, score="risk", subject="person")
    assert metrics["test"]["rows"] == 593
    assert metrics["warnings"] == [
        "3 rows were left out: 'sex' is blank.",
        "4 rows were left out: 'risk' is blank.",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "--score, or .* --prediction"),
        ({"scor": "risk"}, "Did you mean 'score'"),
        ({"score": "Risk_"}, "no column 'Risk_'"),
        ({"score": "years"}, "no probabilities. Give --threshold"),
        ({"score": "risk", "threshold": 50}, "--threshold 50 decides the same for everyone"),
        ({"score": "degree"}, "Name decisions with --prediction"),
        ({"prediction": "risk"}, "name it with --score"),
        ({"prediction": "hired"}, "is the truth"),
        ({"prediction": "chosen", "threshold": 0.3}, "leave out --threshold"),
        ({"prediction": "chosen", "positive": "no"}, "should hold the values of 'hired'"),
        ({"score": "risk", "budget": "0.1"}, "as in eo=0.05"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(settings, message):
    with pytest.raises(InputError, match=message):
        fairshift.audit(ROWS.assign(chosen=CHOSEN * 1), **ROLES | settings, out="a")
    assert not Path("a").exists()


def test_an_audit_is_replaced_only_when_asked_and_only_by_a_sound_one(audit):
    audit("--score", "risk", "--out", "a")
    before = Path("a/metrics.json").read_bytes()
    stricter = "--score", "risk", "--threshold", "0.7", "--out", "a"
    assert audit(*stricter).status == 2
    assert audit("--score", "typo", "--out", "a", "--overwrite").status == 2
    assert Path("a/metrics.json").read_bytes() == before
    assert audit(*stricter, "--overwrite").status == 0
    assert Path("a/metrics.json").read_bytes() != before


def test_the_names_of_groups_reach_every_output_as_text(cli):
    names = {"f": "<script>", "m": "=1+1", "x": "[bold]x"}
    ROWS.assign(sex=list(names.values()) * 200).to_csv("scored.csv", index=False)
    result = cli("audit", "scored.csv", *ROLE_FLAGS, "--score", "risk", "--out", "a")
    assert all(name in result.out for name in names.values())
    groups = json.loads(Path("a/metrics.json").read_text())["test"]["groups"]
    assert groups.keys() == set(names.values())
    page = Path("a/report.html").read_text("utf-8")
    assert ("&lt;script&gt;" in page, "<script>" in page) == (True, False)


@pytest.mark.slow
def test_an_audit_needs_neither_torch_nor_flower():
    ROWS.to_csv("scored.csv", index=False)
    ROWS.to_csv("other.csv", index=False)
    script = f"""
import sys, fairshift
assert fairshift.audit("scored.csv", score="risk", **{ROLES}).passed
assert fairshift.audit(["scored.csv", "other.csv"], score="risk", **{ROLES}).passed
sys.exit(any(name in sys.modules for name in ("torch", "flwr", "ray")))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
