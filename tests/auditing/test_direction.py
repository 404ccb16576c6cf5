"""Which outcome people want is handed on to later audits and rules, or they are refused."""

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift import InputError
from tests.support.tables import QUICK

pytestmark = pytest.mark.sweep
RANDOM = np.random.default_rng(0)
GROUP = RANDOM.choice(["a", "b"], 600)
RISK = 1 / (1 + np.exp(-RANDOM.normal(np.where(GROUP == "a", 1.5, 0.3), 1)))
FAILED, FLAGGED = RANDOM.random(600) < RISK, RISK >= 0.5
ROWS = pd.DataFrame(
    {
        "group": GROUP,
        "risk": RISK,
        "y": FAILED * 1,
        "failed": np.where(FAILED, "yes", "no"),
        "fate": np.where(FAILED, "bad", "good"),
        "repaid": 1 - FAILED,
        "flag": FLAGGED * 1,
        "said": np.where(FLAGGED, "bad", "good"),
        "word": np.where(FLAGGED, "deny", "grant"),
    }
)
SCORE = {"score": "risk"}
THEN = {
    "score": SCORE | {"favourable": 0},
    "bits": {"prediction": "flag", "favourable": 0},
    "words": {"prediction": "said", "positive": "bad", "favourable": "good"},
    "other side": {"prediction": "said", "positive": "good", "favourable": "good"},
    "y": SCORE | {"label": "y", "favourable": 0},
    "fate": SCORE | {"label": "fate", "positive": "bad", "favourable": "good"},
    "repaid": SCORE | {"label": "repaid", "positive": 0, "favourable": 1},
}
NOW = [
    {},
    {"label": "y"},
    {"label": "y", "positive": 1},
    {"label": "failed"},
    {"label": "failed", "positive": "yes"},
    {"label": "fate", "positive": "bad"},
    {"label": "fate", "negative": "good"},
    {"prediction": "flag"},
    {"prediction": "said", "positive": "bad"},
    {"prediction": "said", "positive": "good"},
    {"prediction": "word", "positive": "deny"},
    {"prediction": "word", "positive": "grant"},
    {"prediction": "word", "positive": "deny", **SCORE},
    {"prediction": "said", "label": "fate", "positive": "good"},
    {"label": "repaid", "positive": 0, **SCORE},
]
INHERITS = {
    "score": [0, 1, 2, 3, 4, 5, 6, 7, 12],
    "bits": [0, 1, 2, 3, 7],
    "words": [0, 5, 6, 8, 9],
    "other side": [0, 8, 9, 13],
    "y": [0, 1, 2, 3, 4, 5, 6, 7, 12],
    "fate": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 14],
    "repaid": [0, 4, 5, 6, 12, 14],
}
"""The cases of `NOW` that leave no doubt. The others may be refused."""


def spared(flagged):
    rates = (~pd.Series(np.asarray(flagged))).groupby(GROUP).mean()
    return rates.min() / rates.max()


@pytest.fixture(autouse=True)
def _no_pages(no_report, monkeypatch):
    monkeypatch.setattr("fairshift.report.page.write_report", lambda folder: None)


@pytest.mark.parametrize("then", THEN)
def test_an_audit_has_the_earlier_direction_or_is_refused(then):
    earlier, ratios = fairshift.audit(ROWS, sensitive="group", **THEN[then]), {}
    for at, now in enumerate(NOW):
        try:
            ratios[at] = fairshift.audit(ROWS, against=earlier, **now).metrics["test"]
        except InputError:
            assert at not in INHERITS[then], now
    found = {at: test["impact_ratio"] for at, test in ratios.items()}
    assert found == pytest.approx(dict.fromkeys(found, spared(FLAGGED)))


def test_the_limit_is_missed_in_the_inherited_direction_unless_another_is_given(cli):
    ROWS.to_csv("rows.csv", index=False)
    fairshift.audit("rows.csv", sensitive="group", out="a", **THEN["score"])
    again = "audit", "rows.csv", "--against", "a", "--label", "y", "--budget", "ratio=0.5"
    assert cli(*again).status == 3
    assert cli(*again, "--favourable", "1").status == 0
    doubtful = cli(*again, "--positive", "0")
    assert (doubtful.status, "--favourable" in doubtful.err) == (2, True)


@pytest.mark.parametrize("then", ["run", "score", "fate"])
def test_a_models_direction_reaches_its_audits_and_its_new_rules(then):
    if then == "run":
        roles = {"label": "fate", "positive": "bad", "favourable": "good", "sensitive": "group"}
        source = fairshift.train(ROWS[["group", "risk", "fate"]], method="fedavg", **roles, **QUICK)
    else:
        source = fairshift.repair(ROWS, sensitive="group", budget="ratio=0.5", **THEN[then])
    unlabelled = fairshift.adapt(source, ROWS[["group", "risk"]], budget="ratio=0.8")
    relabelled = fairshift.adapt(source, ROWS, budget="ratio=0.8", label="y", positive=1)
    for model in (source, unlabelled, relabelled):
        decided = model.predict(ROWS)
        truth = spared(decided["prediction"].isin([1, "bad"]))
        assert model is source or truth >= 0.8
        label = {"label": "y"} if 1 in set(decided["prediction"]) else {"label": "fate"}
        for now in ({}, label):
            audit = fairshift.audit(decided, against=model, **now)
            assert audit.metrics["test"]["impact_ratio"] == pytest.approx(truth)


def test_adapt_refuses_a_label_whose_values_have_changed_sides():
    source = fairshift.repair(ROWS, sensitive="group", budget="ratio=0.5", **THEN["score"])
    with pytest.raises(InputError, match="Say which value they want"):
        fairshift.adapt(source, ROWS, label="repaid", positive=0)
