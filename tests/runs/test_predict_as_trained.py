"""`predict` on a run's own test rows gives the figures that it reported, however they were read."""

import json
import logging
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import fairshift
from fairshift.models.effects import EffectsScorer
from fairshift.plan import resolve
from fairshift.sites.row_by_row import load_private_sites
from tests.privacy.private_runs import SCHEMA
from tests.support.formats import ENDINGS, save
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


def table(seed):
    rows = applicants(240, seed).drop(columns="city")
    random = np.random.default_rng(seed)
    rows["degree"] = rows["degree"].mask(random.random(len(rows)) < 0.3, "doctor")
    rows["years"] = rows["years"].mask(random.random(len(rows)) < 0.15, 99)
    rows["skill"] += 5
    # Only the training sites have a time of day.
    days = ["2020-01-01 00:00", "2020-01-02 00:00", "2020-01-01 09:30"][: 2 + bool(seed)]
    rows["day"] = pd.to_datetime(random.choice(days, len(rows)))
    return rows.assign(w=random.integers(1, 9, len(rows)) / 4)


WAYS = {
    "plain": {},
    "schema": {"schema": SCHEMA},
    "missing": {"missing": ["years=99", "degree=doctor"]},
    "weights": {"weight": "w"},
    "codes": {"categorical": ["years"], "min_category_count": 2},
    "rule": {"schema": SCHEMA, "missing": "years=99", "method": "thresholds", "budget": "dp=0.05"},
}


def assert_predicts_its_figures(files, way, **form):
    settings = ROLES | QUICK | {"hold_out": "test", "precision": "float64"} | WAYS[way] | form
    run = fairshift.train(files, **{"method": "fedavg"} | settings)
    scored, rows = run.predict(files["test"] if isinstance(files, dict) else files[0]), table(0)
    weights, test = rows["w"] if way == "weights" else None, run.metrics["test"]
    loss = log_loss(rows["hired"] == "yes", scored["score"], sample_weight=weights)
    assert loss == pytest.approx(test["cross_entropy"], abs=1e-9)
    for group, figures in test["groups"].items():
        own = (rows["sex"] == group) * (1 if weights is None else weights)
        rate = np.average(scored["prediction"] == "yes", weights=own)
        assert rate == pytest.approx(figures["selection_rate"])


SITES = "test", "a", "b"


@pytest.mark.parametrize("ending", [*ENDINGS, None])
def test_in_every_format(ending):
    tables = {site: table(seed) for seed, site in enumerate(SITES)}
    files = [save(rows, site, ending) for site, rows in tables.items()] if ending else tables
    assert_predicts_its_figures(files, "schema")
    # A text file holds whatever spelling of a date its writer chose.
    days = [] if ".csv" in str(ending) else ["day"]
    assert_predicts_its_figures(files, "missing", categorical=days)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("decimal", ".,")
def test_with_either_decimal_mark(way, decimal):
    form = {"sep": ";", "decimal": decimal}
    files = [save(table(seed), site, ".csv", **form) for seed, site in enumerate(SITES)]
    assert_predicts_its_figures(files, way, decimal=decimal)


@pytest.mark.parametrize("told", [None, ".", ","])
@pytest.mark.parametrize("ending", [".csv", ".xlsx", ".parquet", ".sav"])
def test_under_epsilon_it_gives_the_scores_that_training_saw(ending, told, monkeypatch):
    rows = table(0).drop(columns="day")
    strays = ["ten", "1,5", "1.234", "$7", "2,125"]
    rows["years"] = [*strays, *rows["years"][len(strays) :].astype(str)]
    path = save(rows, "rows", ending, **{"sep": ";", "decimal": ","} if ending == ".csv" else {})
    asked, assign = [], EffectsScorer.assign
    monkeypatch.setattr(
        EffectsScorer, "assign", lambda own, to: asked.append(to) or assign(own, to)
    )
    private = {"schema": SCHEMA, "epsilon": 50, "rounds": 5, "clients": 1, "missing": "years=99"}
    run = fairshift.train(
        path, **ROLES, **private, engine="stacked", decimal=told, precision="float64"
    )

    (site,), encoding = load_private_sites(resolve(run.settings).settings), run._model.encoding
    scorer = EffectsScorer(encoding)
    scorer.assign(asked[-1])
    seen = scorer.scores(encoding.encode(site.inputs.__getitem__, site.rows), np.arange(len(rows)))
    np.testing.assert_allclose(run.predict(path)["score"], seen, atol=1e-9)


def test_a_model_of_format_2_is_read_by_the_schema_in_its_config():
    rows = table(1)
    run = fairshift.train(rows, **ROLES, **QUICK, schema=SCHEMA, out="run")
    stored = json.loads(Path("run/model.json").read_text()) | {"format": 2}
    del stored["listed"], stored["row_by_row"]
    Path("run/model.json").write_text(json.dumps(stored))
    pd.testing.assert_frame_equal(fairshift.load("run").predict(rows), run.predict(rows))


def test_a_pickled_run_holds_its_model():
    rows = table(1)
    expected = fairshift.train(rows, **ROLES, **QUICK, out="run").predict(rows)
    pickled = pickle.dumps(fairshift.load("run"))
    shutil.rmtree("run")
    run = pickle.loads(pickled)
    pd.testing.assert_frame_equal(run.predict(rows), expected)
    assert (run.metrics["kind"], run.settings["label"]) == ("run", "hired")


@pytest.mark.parametrize("reasons", [None, 1])
def test_the_reasons_of_an_earlier_prediction_are_prefixed(reasons):
    run = fairshift.train(table(1), **ROLES, **QUICK)
    again = run.predict(run.predict(table(0), reasons=2), reasons=reasons)
    fresh = ["reason_rule", "reason_1", "reason_1_value", "reason_1_effect"] if reasons else []
    assert [name for name in again if name.startswith("reason")] == fresh
    assert {"input_reason_1", "input_reason_2", "input_reason_2_effect"} <= set(again)


@pytest.mark.parametrize(
    ("fitted", "given", "rows"), [(1, 100, 1), (1, 100, 20), (1, 100, 240), (100, 1, 20)]
)
def test_a_repair_warns_of_scores_in_another_unit(fitted, given, rows, caplog):
    people = table(0).assign(p=np.linspace(0.2, 0.98, 240)).sample(frac=1, random_state=0)
    roles = {"score": "p", "sensitive": "sex", "weight": "w", "threshold": fitted / 2}
    run = fairshift.repair(people.assign(p=people["p"] * fitted), budget="dp=0.1", **roles)
    with caplog.at_level(logging.WARNING, "fairshift"):
        caplog.clear()
        run.predict(people.assign(p=people["p"] * fitted).head(rows))
        assert not caplog.text
        run.predict(people.assign(p=people["p"] * given).head(rows))
    assert "Check its unit" in caplog.text


def test_marking_a_column_that_the_schema_lacks_does_not_make_it_an_input():
    rows = table(1).assign(extra=lambda rows: np.arange(len(rows)) % 7)
    run = fairshift.train(rows, **ROLES, **QUICK, schema=SCHEMA, missing="extra=3")
    assert "extra" not in run.metrics["data"]["columns"]
