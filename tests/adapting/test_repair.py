import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

import fairshift
from fairshift import InputError
from tests.report.pages import Page
from tests.support.tables import ROLES, applicants

pytestmark = pytest.mark.sweep
ROWS = applicants(3000).assign(logit=lambda rows: 2 * rows["skill"] + rows["years"] / 2 - 6)
ROWS["risk"] = expit(ROWS["logit"])
BY_SEX = {"sensitive": "sex", "budget": "dp=0.05"}


def rates(run, rows=ROWS):
    return run.predict(rows)["prediction"].isin([1, "yes"]).groupby(rows["sex"]).mean()


def test_the_commands_repair_scores_and_leave_them_as_they_are(cli):
    ROWS.rename(columns={"risk": "score"}).assign(input_score=0).to_csv("own.csv", index=False)
    flags = "--score", "score", "--sensitive", "sex", "--budget", "dp=0.05", "--out", "fair"
    assert cli("repair", "own.csv", *flags).status == 0
    assert cli("predict", "fair", "own.csv", "--out", "once.csv").status == 0
    assert cli("predict", "fair", "once.csv", "--out", "twice.csv").status == 0
    given, once, twice = (
        pd.read_csv(f"{name}.csv", dtype=str) for name in ("own", "once", "twice")
    )
    assert once.drop(columns="prediction").equals(given)
    assert twice["prediction"].equals(once["prediction"])
    assert 0.03 < np.ptp(once["prediction"].astype(int).groupby(ROWS["sex"]).mean()) <= 0.04


def test_without_labels_the_decisions_nearest_the_threshold_change():
    run = fairshift.repair(ROWS, score="logit", threshold=0, **BY_SEX)
    changed = run.predict(ROWS)["prediction"] != (ROWS["logit"] >= 0)
    assert run.metrics["rule"]["changed"] == pytest.approx(changed.mean())
    for sex, side in (("f", -1), ("m", 1)):
        distance = (side * ROWS["logit"])[ROWS["sex"] == sex]
        assert distance[changed].min() >= 0
        assert distance[changed].max() < distance[~changed & (distance > 0)].min()


def test_with_labels_the_scale_of_the_scores_hardly_matters():
    accuracies = [
        fairshift.repair(
            ROWS.assign(own=own), score="own", threshold=cut, budget="eo=0.08", **ROLES
        ).metrics["test"]["accuracy"]
        for own, cut in ((ROWS["risk"], None), (np.exp(2 * ROWS["logit"]) + 2, 3))
    ]
    assert accuracies[1] == pytest.approx(accuracies[0], abs=0.005)


def test_an_adverse_positive_turns_the_ratio_round():
    settings = {"score": "risk", "threshold": 0.2, "sensitive": "sex", "budget": "ratio=0.8"}
    spared = 1 - rates(fairshift.repair(ROWS, favourable=0, **settings))
    assert spared.min() / spared.max() == pytest.approx(0.84, abs=0.01)


def test_tied_scores_that_cannot_meet_a_budget_say_so():
    run = fairshift.repair(ROWS.assign(risk=ROWS["risk"].round()), score="risk", **BY_SEX)
    assert "Budget missed" in run.metrics["budget"]["summary"]
    assert run.metrics["budget"]["summary"] in run.metrics["warnings"]


def test_a_confidence_holds_for_the_population():
    """Scores are normal around 0 and 1, so a threshold's true rates are known."""
    gaps = []
    for seed in range(8):
        sex = np.arange(4000) % 2
        rows = pd.DataFrame({"sex": sex, "own": np.random.default_rng(seed).normal(sex)})
        run = fairshift.repair(rows, score="own", threshold=0.5, confidence=0.99, **BY_SEX)
        assert run.metrics["rule"]["confident"]
        cuts = run._model.group_thresholds
        gaps.append(abs(norm.sf(cuts["0"]) - norm.sf(cuts["1"], 1)))
    assert max(gaps) <= 0.05


def test_a_small_group_does_not_steer_and_a_blank_score_gets_no_decision(caplog):
    rows = pd.concat([ROWS, ROWS[:9].assign(sex="x", risk=0.99)], ignore_index=True)
    run = fairshift.repair(rows, score="risk", **BY_SEX)
    assert run.metrics["budget"]["left_out_groups"] == ["x"]
    assert (run.metrics["budget"]["met"], rates(run, rows)["x"]) == (True, 1)
    decided = run.predict(rows.assign(risk=rows["risk"].mask(rows.index < 2)))
    assert list(decided["prediction"].isna()[:3]) == [True, True, False]
    assert "2 rows have a blank 'risk'" in caplog.text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (BY_SEX, "--score COL"),
        ({"score": "risk", "budget": "dp=0.1"}, "--sensitive"),
        ({"score": "risk", "sensitive": "sex"}, "Give --budget"),
        (BY_SEX | {"score": "logit"}, "Give --threshold"),
        (BY_SEX | {"score": "degree"}, "should hold numbers"),
        (BY_SEX | {"score": "risk", "budget": "eopp=0.1"}, "Name their column with --label"),
        (BY_SEX | {"score": "risk", "positive": "yes"}, "Give --label"),
        (BY_SEX | {"score": "hired", "label": "hired"}, "is the truth"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(settings, message):
    with pytest.raises(InputError, match=message):
        fairshift.repair(ROWS, out="fair", **settings)
    assert not Path("fair").exists()


@pytest.mark.slow
def test_a_repair_and_its_predictions_need_neither_torch_nor_flower():
    ROWS.to_csv("own.csv", index=False)
    script = f"""
import sys, fairshift
fairshift.repair("own.csv", score="risk", **{BY_SEX}).predict("own.csv")
sys.exit(any(name in sys.modules for name in ("torch", "flwr", "ray")))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_loose_budget_keeps_the_decisions_of_scores_that_run_high():
    rows = ROWS.assign(risk=expit(ROWS["logit"] + 2))
    run = fairshift.repair(rows, **ROLES, score="risk", budget="dp=0.9")
    assert ((run.predict(rows)["prediction"] == "yes") == (rows["risk"] >= 0.5)).all()
    assert run.metrics["rule"]["changed"] == 0


def test_an_aim_of_0_gets_its_page_and_a_smaller_gap():
    tight, usual = (fairshift.repair(ROWS, score="risk", aim=aim, **BY_SEX) for aim in (0, 0.8))
    assert "Repaired decisions" in Page(tight.folder).source
    assert np.ptp(rates(tight)) < np.ptp(rates(usual))


def test_the_favourable_outcome_follows_to_a_label_of_another_name():
    run = fairshift.repair(ROWS, score="risk", favourable="no", budget="ratio=0.8", **ROLES)
    adapted = fairshift.adapt(run, ROWS.rename(columns={"hired": "later"}), label="later")
    assert adapted.metrics["test"]["adverse"]


def test_a_label_with_an_or_in_it_stays_one_value():
    rows = ROWS.replace({"hired": {"no": "fair or poor"}})
    run = fairshift.repair(rows, score="risk", budget="dp=0.05", **ROLES)
    assert "&#39;fair or poor&#39;" in Page(run.folder).source


def test_a_missed_capacity_is_told_where_no_site_has_groups_to_compare():
    rows = ROWS.assign(ward=ROWS["sex"], risk=ROWS["risk"].round())
    run = fairshift.repair(rows, score="risk", site="ward", each_site=True, select=0.2, **BY_SEX)
    assert run.metrics["budget"]["reason"] == "off_capacity"


def test_blank_scores_do_not_pass_for_refusals(caplog):
    run = fairshift.repair(ROWS, score="risk", **BY_SEX)
    run.predict(ROWS.assign(risk=ROWS["risk"].mask(ROWS.index % 3 > 0)))
    assert "get no prediction" in caplog.text
    assert "The model selects" not in caplog.text
