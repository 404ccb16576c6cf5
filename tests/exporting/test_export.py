"""An exported file scores and decides as `predict` does."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

import fairshift
from tests.support.tables import PLAIN_MODEL, QUICK, ROLES, applicants

STORED = Path(__file__).parents[1] / "stored"
RULE = {"method": "rule", "budget": "dp=0.02"}
KNOWN = RULE | {"use_sensitive": True}
SCHEMA = {
    "numbers": {"skill": [-4, 4], "years": [0, 25], "debt": [0, 5000]},
    "categories": {
        "degree": ["none", "college", "master", "doctor"],
        "sex": ["f", "m"],
        "hired": ["yes", "no"],
    },
}
PRIVATE = {"engine": "stacked", "rounds": 3, "epsilon": 8, "schema": SCHEMA, "clients": 2}
RUNS = {
    "default": {},
    "plain": PLAIN_MODEL | RULE,
    "logistic": {"model": "logistic"},
    "double precision": RULE | {"precision": "float64"},
    "missing values": {"missing": ["debt=0", "degree=Master", "zip=10"]},
    "no numbers": RULE | {"drop": ["skill", "years", "debt", "age", "veteran"]},
    "no categories": RULE | {"drop": ["degree", "sex", "city", "zip", "debt", "team"]},
    "each site, estimated": RULE | {"site": "city", "each_site": True},
    "each site, known": KNOWN | {"site": "age:40", "each_site": True},
    "each client": {"select": 0.3, "each_site": True, "clients": 2},
    "intersected": KNOWN | {"sensitive": ["team", "age:35,50"]},
    "a number as the group": KNOWN | {"sensitive": "veteran"},
    "a code that is cut": KNOWN | {"sensitive": "zip:25"},
    "many categories": RULE
    | {"categorical": "age", "drop": ["degree", "city", "zip", "debt", "team"]},
    "pooled": {"method": "erm", "epochs": 2, "rounds": None, "local_steps": None},
    "thresholds": {"method": "thresholds", "budget": "eopp=0.02"},
    "schema": {"schema": SCHEMA, "categorical": []},
    "own encoder": {"encoder": "tests.support.encoders:with_batch_norm"},
    "several positives": {
        "label": "years:8,12,16",
        "positive": ["12-16", "16-up"],
        "negative": ["under-8", "8-12"],
    },
}


def people(rows=900, seed=0):
    random, frame = np.random.default_rng(seed), applicants(rows, seed)
    debt = random.choice([0, -99999, np.nan, 1], rows, p=[0.2, 0.1, 0.1, 0.6])
    return frame.assign(
        debt=np.where(debt == 1, random.lognormal(6, 0.5, rows).round(), debt),
        age=random.integers(20, 70, rows).astype(float),
        veteran=(frame["sex"] == "m").astype(float),
        zip=random.choice([10, 20, 30, 40], rows),
        team=np.where(frame["sex"] == "f", "R & D", 'Ärzte "Nord"'),
    )


def untidy(rows):
    """With blanks, unseen categories, other letter case and far values."""
    random, rows = np.random.default_rng(1), rows.copy()
    for name, cells in rows.items():
        numeric = cells.dtype.kind in "if"
        odd = [None, 1e9, -1e4, 35, 40] if numeric else [None, "unseen", "doctor", "F", "MASTER"]
        chosen = random.choice(len(rows), 3 * len(odd), replace=False)
        rows[name] = cells.astype(float if numeric else object)
        rows.loc[chosen, name] = np.array(odd * 3, rows[name].dtype)
    return rows


def served(*jobs):
    """By `serve.py`, which cannot import torch or fairshift."""
    given = [(str(file), json.loads(rows.to_json(orient="records"))) for file, rows in jobs]
    script = [sys.executable, Path(__file__).with_name("serve.py")]
    done = subprocess.run(script, input=json.dumps(given), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assert_alike(run, rows, **asked):
    ((scores, predictions),) = served((fairshift.export(run, "m.onnx", overwrite=True), rows))
    expected = run.predict(rows, **asked)
    np.testing.assert_allclose(scores, expected["score"].astype(float), atol=1e-5, rtol=0)
    assert predictions == expected["prediction"].astype("string").fillna("").tolist()
    assert len(set(predictions)) > 1


def quickly(rows, **settings):
    return fairshift.train(rows, **ROLES | QUICK | {"rounds": 8, "categorical": "zip"} | settings)


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(one, marks=() if one == "each site, estimated" else pytest.mark.slow)
        for one in RUNS
    ],
)
def test_a_trained_model(kind, no_report):
    run, rows = quickly(people(), **RUNS[kind]), untidy(people(300, seed=1))
    if kind == "each client":
        site = run._model.sites[1]
        assert_alike(run, rows.assign(site=site), site=site)
    else:
        assert_alike(run, rows)


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, RULE, KNOWN])
def test_a_private_model(more, no_report):
    run, rows = fairshift.train(people(4000), **ROLES, **PRIVATE, **more), untidy(people(300, 1))
    assert_alike(run, rows)
    # Read row by row, a value that is no number is a blank.
    session = onnxruntime.InferenceSession("m.onnx")
    feed = {"skill": [np.inf, np.nan], "years": [9.0] * 2, "debt": [1.0] * 2}
    feed |= {one.name: ["f"] * 2 for one in session.get_inputs() if one.name not in feed}
    scores, _ = session.run(None, feed)
    assert scores[0] == scores[1] > 0


@pytest.mark.slow
def test_a_sites_own_folder(no_report):
    run = quickly(people(), **RULE, site="city", each_site=True, secure=True)
    assert_alike(fairshift.load(run.folder / "sites" / "Oslo"), untidy(people(300, seed=1)))


@pytest.mark.slow
def test_an_adapted_model(no_report):
    run = fairshift.adapt(quickly(people(), **RULE), people(seed=2), each_site=True, site="city")
    assert_alike(run, untidy(people(300, seed=1)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "folder",
    [
        "format-1/finished",
        "format-2/finished",
        *map("format-2/others/{}".format, ["adapted", "private", "repaired"]),
    ],
)
def test_a_model_of_an_earlier_release(folder):
    rows = pd.read_csv(STORED / folder.split("/")[0] / "applicants.csv")
    run = fairshift.load(STORED / folder)
    if column := run._model.score_column:
        rows = (
            rows.assign(score=rows[column])
            if column in rows
            else rows.assign(**{column: np.linspace(0, 1, len(rows)).round(6)})
        )
    assert_alike(run, untidy(rows))


@pytest.fixture
def repaired():
    rows = people()
    rows["score"] = (1 / (1 + np.exp(12 - rows["years"] - rows["skill"]))).round(4)
    settings = {"score": "score", "budget": "dp=0.05", "missing": "score=-1"}
    return fairshift.repair(rows, **ROLES | settings, out="repaired"), rows


def test_a_repair_reads_its_scores_as_input_score(repaired, cli):
    run, rows = repaired
    assert_alike(run, untidy(rows))
    assert cli("export", "repaired", "--out", "own.onnx").out.startswith("Wrote own.onnx")
    session = onnxruntime.InferenceSession("own.onnx")
    shapes = {one.name: (one.type, one.shape) for one in session.get_inputs()}
    assert shapes == {"input_score": ("tensor(double)", ["N"]), "sex": ("tensor(string)", ["N"])}
    feed = {"input_score": [1.0, 0.0, -1.0, np.nan, np.inf], "sex": ["f"] * 5}
    assert session.run(["prediction"], feed)[0].tolist() == ["yes", "no", "", "", ""]
    described = session.get_modelmeta().custom_metadata_map
    assert json.loads(described["inputs"])[0]["values"] == ["f", "m"]
    assert "decimal marks" in described["cleaning"]


def test_a_row_that_predict_refuses_gets_no_prediction(no_report):
    rows = applicants().rename(columns={"skill": "score", "years": "input_score"})
    run = fairshift.train(rows, **ROLES, **QUICK, drop="city")
    with pytest.raises(fairshift.InputError, match="should hold numbers"):
        run.predict(rows.assign(score=np.inf))
    session = onnxruntime.InferenceSession(fairshift.export(run, "m.onnx"))
    feed = {"input_input_score": [np.inf, 3.0], "input_score": [9.0, 9.0], "degree": ["none"] * 2}
    scores, predictions = session.run(None, feed)
    expected = run.predict(rows[:1].assign(score=3.0, input_score=9.0, degree="none"))
    np.testing.assert_allclose(scores, [np.nan, expected["score"][0]], atol=1e-5)
    assert predictions.tolist() == ["", expected["prediction"][0]]


class Branching(torch.nn.Linear):
    def forward(self, values):
        return super().forward(values if len(values) > 10 else -values)


@pytest.mark.slow
def test_an_encoder_that_cannot_be_traced_is_refused_by_name(no_report, monkeypatch):
    monkeypatch.setattr(
        "tests.support.encoders.branching", lambda n: Branching(n, 4), raising=False
    )
    run = quickly(people(), encoder="tests.support.encoders:branching")
    with pytest.raises(fairshift.InputError, match="encoders:branching has no ONNX form"):
        fairshift.export(run, "m.onnx")
    assert not Path("m.onnx").exists()


def test_refusals(repaired, monkeypatch):
    run, _ = repaired
    with pytest.raises(fairshift.InputError, match=r"must name an \.onnx file"):
        fairshift.export(run, "model.json")
    fairshift.export(run, "m.onnx")
    with pytest.raises(fairshift.InputError, match="--overwrite"):
        fairshift.export(run, "m.onnx")
    run._model.image = "xray"
    with pytest.raises(fairshift.InputError, match="reads images, from the column 'xray'"):
        fairshift.export(run, "other.onnx")
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(fairshift.InputError, match=r"needs onnx, .*fairshift\[export\]"):
        fairshift.export(run, "other.onnx")
