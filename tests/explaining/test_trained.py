"""Trained models, on rows whose causes are known."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from tests.report.pages import Page
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = pytest.mark.sweep
STORED = Path(__file__).parents[1] / "stored/format-1"
SETTINGS = {"label": "repaid", "sensitive": "sex", "method": "fedavg", "engine": "stacked"}


def borrowers(rows=4000):
    """`shoes` gives sex away and does nothing. `luck` does nothing at all."""
    random = np.random.default_rng(0)
    sex, income, age = random.integers(2, size=rows), *random.normal(size=(2, rows))
    arrears, rents = random.random(rows) < 0.06, random.random(rows) < 0.5
    log_odds = 2 * income - 0.8 * age**2 - 5 * arrears - rents + 1.5
    return pd.DataFrame(
        {
            "Net Income": (3000 + 500 * income).round(),
            "age": (45 + 8 * age).round(),
            "=arrears": arrears * 1,
            "home": np.where(rents, "rents", "owns"),
            "shoes": (38 + 5 * sex + random.normal(size=rows)).round(),
            "luck": np.where(random.random(rows) < 0.1, np.nan, random.normal(size=rows)),
            "sex": np.where(sex, "m", "f"),
            "repaid": (random.logistic(size=rows) < log_odds) * 1,
        }
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fairshift.train(borrowers(), out=tmp_path_factory.mktemp("run"), rounds=30, **SETTINGS)


def inputs_of(run):
    return {one["name"]: one for one in run.metrics["drivers"]["inputs"]}


def effect_of(one):
    return {level["value"]: level["score"] for level in one["effect"]}


def test_causes_rank_above_the_rest_and_have_their_shape(run):
    inputs = inputs_of(run)
    assert next(iter(inputs)) == "Net Income"
    assert set(list(inputs)[-2:]) == {"shoes", "luck"}
    assert inputs["luck"]["importance"] < inputs["Net Income"]["importance"] / 10
    income, age = (list(effect_of(inputs[name]).values()) for name in ("Net Income", "age"))
    assert income == sorted(income)
    assert max(age[0], age[-1]) < age[len(age) // 2] - 0.1
    arrears, home = effect_of(inputs["=arrears"]), effect_of(inputs["home"])
    assert list(arrears) == [0, 1]
    assert arrears[0] - arrears[1] > 0.3 > home["owns"] - home["rents"] > 0.05
    assert "(blank)" in effect_of(inputs["luck"])


def test_the_page_names_the_input_that_reveals_the_group(run):
    reveals = {name: one["reveals"] for name, one in inputs_of(run).items()}
    assert reveals.pop("shoes") > 0.9
    assert max(reveals.values()) < 0.1
    page = Page(run.folder)
    assert "The score depends most on “Net Income”" in page.says("drivers")
    assert "is not given “sex”, but can read some of it from “shoes”." in page.says("drivers")
    assert [row[0] for row in page.rows("drivers")] == list(inputs_of(run))


def test_each_row_is_given_the_cause_that_was_planted_in_it(run, cli):
    usual = {"Net Income": 3000, "age": 45, "=arrears": 0, "home": "rents", "shoes": 40, "luck": 0}
    planted = [{"Net Income": 2000}, {"age": 64}, {"=arrears": 1}, {"Net Income": 4000}]
    rows = pd.DataFrame([usual | one for one in planted], index=[7, 7, 3, 1]).assign(reason_1="own")
    found = run.predict(rows, reasons=2)
    assert list(found["reason_1"]) == [name for one in planted for name in one]
    assert list(found["prediction"]) == [0, 0, 0, 1]
    assert list(np.sign(found["reason_1_effect"])) == [-1, -1, -1, 1]
    assert list(found["reason_1_value"]) == ["2000", "64", "1", "4000"]
    assert found["reason_rule"].isna().all()
    assert found.iloc[:, :-7].equals(
        run.predict(rows).rename(columns={"reason_1": "input_reason_1"})
    )

    rows.to_csv("rows.csv", index=False)
    assert cli("predict", run.folder, "rows.csv", "--reasons", 1, "--out", "why.csv").status == 0
    assert list(pd.read_csv("why.csv")["reason_1"]) == [
        "Net Income",
        "age",
        "'=arrears",
        "Net Income",
    ]


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize(
    ("more", "by"),
    [
        ({}, "estimated group"),
        ({"use_sensitive": True}, "group"),
        ({"each_site": True, "use_sensitive": True}, "site and group"),
    ],
)
def test_the_rule_is_the_first_reason_where_it_turned_the_decision(more, by):
    rows = applicants(1500)
    rows.loc[rows["skill"] > 1.5, "skill"] = None
    settings = ROLES | QUICK | {"method": "rule", "budget": "dp=0.02", "rounds": 8, "site": "city"}
    found = fairshift.train(rows, **settings, **more).predict(rows, reasons=3)
    assert next(name for name in found if name.startswith("reason")) == "reason_rule"
    selected, reaches = found["prediction"] == "yes", found["score"] >= 0.5
    assert found["reason_rule"].notna().equals(selected != reaches)
    for some, words in (selected & ~reaches, "is under"), (~selected & reaches, "reaches"):
        (sentence,) = set(found["reason_rule"][some])
        assert f"{words} the common threshold of 0.5" in sentence
        assert f"the person's {by}," in sentence

    def as_text(cell):
        return cell if isinstance(cell, str) else "(blank)" if np.isnan(cell) else f"{cell + 0:g}"

    assert found["reason_3_value"].isna().equals(found["reason_3"].isna())
    for row in found.dropna(subset="reason_2").to_dict("records"):
        assert row["reason_1_value"] == as_text(row[row["reason_1"]])
        assert row["reason_2_value"] == as_text(row[row["reason_2"]])
    assert "(blank)" in set(found["reason_1_value"])


@pytest.mark.parametrize("count", [0, 7, True, 1.5])
def test_an_impossible_number_of_reasons_is_refused(run, count):
    with pytest.raises(fairshift.InputError, match="--reasons takes 1 to 6"):
        run.predict(borrowers(5), reasons=count)


def test_a_repaired_score_has_no_inputs_to_name():
    rows = borrowers(300).assign(risk=lambda rows: rows["Net Income"] / 6000)
    repaired = fairshift.repair(rows, score="risk", sensitive="sex", budget="dp=0.1")
    with pytest.raises(fairshift.InputError, match="Leave out --reasons"):
        repaired.predict(rows, reasons=1)


def test_a_model_of_format_1_gives_reasons():
    shutil.copytree(STORED / "finished", "old")
    found = fairshift.load("old").predict(STORED / "applicants.csv", reasons=3)
    assert set(found["reason_1"].dropna()) == {"skill", "years", "degree"}


@pytest.mark.usefixtures("no_report")
def test_without_histograms_only_values_near_some_rows_are_shown():
    run = fairshift.train(borrowers(1000), rounds=3, bins=0, **SETTINGS)
    low, high = effect_of(inputs_of(run)["=arrears"])
    assert (low, high) == pytest.approx((0, 1), abs=0.15)


@pytest.mark.usefixtures("no_report")
def test_a_table_past_the_limit_trains_and_is_not_explained(table, monkeypatch):
    monkeypatch.setattr("fairshift.limits.EXPLAINED_INPUTS", 3)
    run = fairshift.train(table, **QUICK, **ROLES)
    assert run.metrics["drivers"] is None
    with pytest.raises(fairshift.InputError, match="4 inputs are more than the limit of 3"):
        run.predict(table, reasons=1)
