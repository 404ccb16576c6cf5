"""`FairClassifier` trains the model that `train` does."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.base import clone

import fairshift
from fairshift import FairClassifier, InputError
from tests.support.tables import ROLES, applicants

BRIEF = {"rounds": 4, "local_steps": 2}
ROWS = applicants()
X, Y, SEX = ROWS[["skill", "years", "degree"]], ROWS["hired"], ROWS["sex"]


@pytest.mark.slow
def test_it_is_the_run_of_train_and_can_be_saved_as_one():
    settings, rows = (
        BRIEF | {"budget": "dp=0.05", "each_site": True},
        ROWS.assign(hours=1 + ROWS.index % 3),
    )
    run = fairshift.train(rows, **ROLES, **settings, site="city", weight="hours", engine="stacked")
    shuffled = pd.Index(ROWS.index[::-1], name="applicant")
    fitted = FairClassifier(**settings).fit(
        X.assign(sex=SEX).set_axis(shuffled), Y, SEX, rows["city"], rows["hours"].to_numpy()
    )
    expected = run.predict(rows)
    assert fitted.classes_.tolist() == ["no", "yes"]
    assert fitted.metrics_["test"] == run.metrics["test"]
    whole = X.assign(sex=SEX)
    np.testing.assert_array_equal(fitted.predict_proba(whole)[:, 1], expected["score"])
    assert fitted.predict(whole, sites=rows["city"]).tolist() == expected["prediction"].tolist()
    with pytest.raises(InputError, match="Give sites="):
        fitted.predict(whole)

    pd.testing.assert_frame_equal(fitted.save("saved").predict(rows), expected)
    assert {one.name for one in Path("saved").iterdir()} == {
        one.name for one in run.folder.iterdir()
    }
    with pytest.raises(InputError, match="already holds"):
        fitted.save("saved")
    assert fairshift.export(fitted.run_, "model.onnx").exists()


@pytest.mark.parametrize(
    "classes", [[False, True], [-1, 1], [1.0, 2.0], ["A", "a"], ["", "x"], ["01", "02"]]
)
def test_any_two_classes_come_back_as_they_were(classes):
    y = np.array(classes)[(Y == "yes").to_numpy(int)]
    fitted = FairClassifier(method="fedavg", rounds=8).fit(X, y, SEX.tolist())
    predicted = fitted.predict(X)
    assert predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.75


def test_several_sensitive_columns_are_intersected_and_found_by_name():
    groups = pd.DataFrame({"sex": SEX, "big:1": ROWS["city"] == "Oslo"})
    model = FairClassifier(method="rule", budget="dp=0.05", use_sensitive=True, **BRIEF)
    model.fit(polars.from_pandas(X), Y, sensitive_features=groups)
    assert len(model.metrics_["test"]["groups"]) == 4
    expected = model.predict(X, groups).tolist()
    assert model.predict(X, groups.to_numpy()).tolist() == expected
    assert model.predict(X, groups.iloc[:, ::-1]).tolist() == expected
    with pytest.raises(InputError, match="has 1 columns, and had 2"):
        model.predict(X, SEX)


def test_any_setting_is_a_parameter():
    model = clone(FairClassifier(hidden=[4], **BRIEF)).set_params(
        fairness_weight=2.0, compile=False
    )
    settings = clone(model).fit(X, Y, SEX).run_.settings
    assert (settings["hidden"], settings["fairness_weight"], settings["rounds"]) == ([4], 2, 4)


@pytest.mark.slow
def test_a_translator_leaves_nothing_in_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FAIRSHIFT_DATA", str(tmp_path))
    model = FairClassifier(method="fatdm", translator="gan", translator_steps=2, epochs=1)
    model.fit(X, Y, SEX, ROWS["city"])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hiden": [4]}, "Did you mean 'hidden'"),
        ({"label": "hired"}, "takes no `label`"),
        ({"method": "local"}, "holds one"),
        ({"engine": "flower"}, "in this process"),
        ({"budget": "dp=0.1", "each_site": True}, "Give `fit` sites="),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        FairClassifier(**settings).fit(X, Y, SEX)


def test_rules_that_stay_at_their_sites_are_refused():
    model = FairClassifier(budget="dp=0.05", each_site=True, secure=True)
    with pytest.raises(InputError, match="leaves a rule in each site's folder"):
        model.fit(X, Y, SEX, sites=np.arange(len(Y)) % 3)
