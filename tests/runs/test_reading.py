"""A model reads new rows as training read its own, and says when they are unlike those."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from tests.support.tables import QUICK, ROLES, applicants

AMOUNTS = np.random.default_rng(0).integers(300, 2000, 300)
ROWS = applicants(300).drop(columns="city").assign(amount=AMOUNTS)
POINTED = ROWS.assign(amount=[f"{amount:,}".replace(",", ".") for amount in AMOUNTS])
pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]


def scores(run, data):
    return pytest.approx(run.predict(data)["score"].tolist())


def assert_reads_back(cli, run, file, expected):
    for source, target in ((file, "once.csv"), ("once.csv", "twice.csv"), ("twice.csv", "3.csv")):
        assert cli("predict", run.folder, source, "--out", target).status == 0
        assert pd.read_csv(target)["score"].tolist() == expected


@pytest.mark.parametrize("told", [True, False])
def test_the_decimal_mark_is_remembered_however_training_came_by_it(cli, told):
    if told:
        POINTED.to_csv("a.csv", index=False)
        run = fairshift.train("a.csv", **ROLES | QUICK, decimal=",")
    else:
        rows = POINTED.drop(columns=["skill", "years"]).assign(w=[1.5, 2.5] * 150)
        rows.to_csv("a.csv", sep=";", decimal=",", index=False)
        run = fairshift.train("a.csv", **ROLES | QUICK, weight="w")
    assert_reads_back(cli, run, "a.csv", scores(run, ROWS))


def test_a_file_that_shows_another_mark_is_read_by_its_own():
    rows = ROWS.assign(amount=AMOUNTS // 10 / 100 + 1.001).round(3)
    rows.to_csv("german.csv", sep=";", decimal=",", index=False)
    rows.to_csv("plain.csv", index=False)
    run = fairshift.train("german.csv", **ROLES | QUICK, decimal=",")
    assert run.predict("plain.csv")["score"].tolist() == scores(run, "german.csv")


def test_a_format_1_model_takes_the_mark_from_its_settings():
    POINTED.to_csv("a.csv", index=False)
    path = fairshift.train("a.csv", **ROLES | QUICK, decimal=",").folder / "model.json"
    model = json.loads(path.read_text())
    del model["decimals"], model["reader_version"]
    path.write_text(json.dumps(model | {"format": 1}))
    run = fairshift.load(path.parent)
    assert run.predict("a.csv")["score"].tolist() == scores(run, ROWS)


def test_inputs_that_the_output_renames_read_back_the_same(cli):
    rows = ROWS.rename(columns={"skill": "Score", "years": "+years", "amount": "input_score"})
    rows.to_csv("a.csv", index=False)
    run = fairshift.train("a.csv", **ROLES | QUICK)
    assert_reads_back(cli, run, "a.csv", scores(run, rows))
    assert "'+years" in Path("once.csv").read_text()


def test_a_far_other_share_of_selected_rows_is_pointed_out_with_its_cause(caplog):
    run = fairshift.train(applicants(1000), **ROLES | QUICK | {"rounds": 10}, method="fedavg")
    for seed in range(1, 6):
        run.predict(applicants(40 * seed**2, seed))
    assert not caplog.text
    rows = applicants(300, seed=1)
    run.predict(rows.assign(skill=rows["skill"] + 2, degree="master"))
    (warning,) = caplog.messages
    assert warning.startswith("The model selects 9")
    assert "the mean of 'skill' went from" in warning
    assert "the share of 'degree' that is 'master' went from 3" in warning
    assert "'years'" not in warning


@pytest.mark.parametrize(
    ("values", "roles", "expected"),
    [
        (["no", "late", "yes"], {"positive": "yes", "negative": ["no", "late"]}, {"no", "yes"}),
        ([0, 1, 2, 3], {"positive": [2, 3], "negative": [0, 1]}, {0, 1}),
        ([1, 0, 2], {"positive": [], "negative": 1}, {0, 1}),
        ([2, 0, 1], {"positive": [0, 1]}, {0, 1}),
        ([3, 9.5, 10, 20], {"label": "hired:10", "positive": []}, {"under-10", "10-up"}),
    ],
)
def test_a_label_with_many_values_is_predicted_and_audited_alike(values, roles, expected):
    rank = np.argsort(np.argsort(ROWS["skill"])) * len(values) // len(ROWS)
    rows = ROWS.assign(hired=np.array(values)[rank])
    run = fairshift.train(rows, **ROLES | QUICK | roles | {"rounds": 8}, method="fedavg")
    scored = run.predict(rows)
    assert set(scored["prediction"]) == expected
    audit = fairshift.audit(scored, **ROLES | roles, prediction="prediction")
    assert audit.metrics["test"]["accuracy"] > 0.8
