import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import fairshift
from fairshift import InputError
from fairshift.models.shrunk import COARSE, FINE
from fairshift.sites.splits import Part
from tests.support.reading import sites_of
from tests.support.tables import QUICK, ROLES, applicants

ROWS = applicants()
NEW = applicants(60, seed=1).drop(columns=["hired", "sex", "city"])


def trained(rows=ROWS, **settings):
    return fairshift.train(rows, **ROLES | QUICK | {"site": "city"} | settings)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return trained(model="logistic", bins=8, missing="years=-1", out=tmp_path_factory.mktemp("run"))


def test_scores_are_those_of_the_two_stored_files_worked_by_hand(run):
    encoding = json.loads((run.folder / "model.json").read_text())["encoding"]
    stored = safetensors.numpy.load_file(run.folder / "model.safetensors")
    weights = {name.rpartition(".")[2]: value for name, value in stored.items()}
    numbers = [(NEW[one["name"]] - one["mean"]) / one["spread"] for one in encoding["numeric"]]
    numbers = [x.clip(-3, 3) + np.sign(x) * np.log1p((abs(x) - 3).clip(0)) for x in numbers]
    slots = NEW["degree"].map(encoding["categorical"][0]["categories"].index)
    effects = (weights["effects"] * (1 + abs(weights["effects"]) / 2)).ravel() / np.sqrt(3)
    logits = effects[:2] @ np.array(numbers) + effects[2 + slots]
    heights = COARSE * np.sinh(weights["coarse"]) + FINE * np.sinh(weights["fine"])
    logits += sum(map(np.interp, numbers, weights["knots"], heights))
    logits += (weights["base"] + weights["bias"]).item()
    np.testing.assert_allclose(run.predict(NEW)["score"], expit(logits), atol=1e-6)


@pytest.mark.parametrize(
    "settings", [{"threshold": 0.55}, {"method": "thresholds", "budget": "dp=0.02"}]
)
def test_auditing_the_predictions_for_the_test_rows_gives_the_runs_own_figures(settings):
    rows = ROWS.assign(skill=ROWS["skill"].mask(ROWS.index % 9 == 0))
    run = trained(rows, **settings, precision="float64")
    tested = [site.rows[site.parts(0) == Part.TEST] for site in sites_of(rows, site="city")]
    scored = run.predict(rows.iloc[np.concatenate(tested)])
    audited = fairshift.audit(scored, **ROLES, score="score", prediction="prediction").metrics
    for name in ("rows", "accuracy", "cross_entropy", "equalized_odds_gap"):
        assert audited["test"][name] == pytest.approx(run.metrics["test"][name])
    # An audit has every score, and a run only their histogram.
    for name, measure in (("auroc", roc_auc_score), ("auprc", average_precision_score)):
        exact = measure(scored["hired"] == "yes", scored["score"])
        assert audited["test"][name] == pytest.approx(exact, abs=1e-12)
        assert run.metrics["test"][name] == pytest.approx(exact, abs=0.002)


def test_the_command_writes_every_row_in_order_with_its_cells_as_they_were(cli, run):
    rows = NEW.assign(id=[f"{at:04}" for at in range(60)], note="=HYPERLINK(1)", Score="old")
    rows.to_csv("new.csv", sep=";", index=False)
    Path("model").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(run.folder / name, "model")
    result = cli("predict", "model", "new.csv", "--out", "scored.csv", "--threshold", "0.6")
    assert (result.status, result.err) == (0, "")
    scored = pd.read_csv("scored.csv", dtype={"id": str})
    assert list(scored) == [*NEW, "id", "note", "input_Score", "score", "prediction"]
    pd.testing.assert_frame_equal(scored[[*NEW, "id"]], rows[[*NEW, "id"]])
    assert set(scored["note"]) == {"'=HYPERLINK(1)"}
    np.testing.assert_allclose(scored["score"], run.predict(NEW)["score"])
    assert (scored["prediction"] == np.where(scored["score"] >= 0.6, "yes", "no")).all()


def test_the_command_replaces_a_file_only_when_asked_and_only_with_a_sound_one(cli, run, table):
    Path("scored.csv").write_text("mine")
    NEW.drop(columns="years").to_csv("short.csv", index=False)
    assert cli("predict", run.folder, table, "--out", "scored.csv").status == 2
    refused = cli("predict", run.folder, "short.csv", "--out", "scored.csv", "--overwrite")
    assert (refused.status, "no column 'years'" in refused.err) == (2, True)
    assert Path("scored.csv").read_text() == "mine"
    assert cli("predict", run.folder, table, "--out", "scored.csv", "--overwrite").status == 0
    assert len(pd.read_csv("scored.csv")) == 600


def test_the_remedy_that_a_refusal_names_works(cli, run):
    NEW.assign(years=["unknown", "-1", "", *NEW["years"][3:]], skill=0, degree="none").to_csv(
        "a.csv"
    )
    command = "predict", run.folder, "a.csv", "--out", "scored.csv"
    assert "--missing years=VALUE" in cli(*command).err
    assert "3 of 60 rows have a blank 'years'" in cli(*command, "--missing", "years=unknown").err
    assert pd.read_csv("scored.csv")["score"][:3].nunique() == 1


def test_a_frame_keeps_its_index_and_types_and_a_row_scores_alike_in_any_company(run):
    frame = NEW.set_axis([7] * 60).astype({"degree": "category"})
    before = frame.copy()
    scored = run.predict(frame)
    pd.testing.assert_frame_equal(scored[list(NEW)], before)
    pd.testing.assert_frame_equal(frame, before)
    assert run.predict(NEW[5:6])["score"].item() == pytest.approx(scored["score"].iloc[5])


@pytest.mark.parametrize(
    ("values", "positive", "expected"),
    [
        ([False, True], True, [False, True]),
        ([2, 1], 1, [2, 1]),
        (["-", "a", "b"], ["a", "b"], [0, 1]),
    ],
)
def test_predictions_are_in_the_labels_own_values(values, positive, expected):
    run = trained(ROWS.assign(hired=values * (600 // len(values))), positive=positive, rounds=1)
    predictions = [run.predict(NEW[:1], threshold=cut)["prediction"].item() for cut in (1, 0)]
    assert repr(predictions) == repr(expected)


@pytest.mark.parametrize(
    ("change", "warning"),
    [
        ({"degree": ["doctor", *NEW["degree"][1:]]}, "1 of 60 rows have a 'degree' that training"),
        ({"years": NEW["years"] * 12}, "'years' far from training's mean"),
        ({"years": NEW["years"] / 100}, "'years' has a standard deviation of 0.0"),
        ({"skill": None}, "60 of 60 rows have a blank 'skill'"),
    ],
)
def test_rows_unlike_those_of_training_are_scored_with_a_warning(run, caplog, change, warning):
    run.predict(NEW)
    assert not caplog.text
    assert run.predict(NEW.assign(**change))["score"].between(0, 1).all()
    assert warning in caplog.text


def test_thresholds_by_group_need_the_group(caplog):
    run = trained(method="thresholds", budget="dp=0.02")
    with pytest.raises(InputError, match="no column 'sex'"):
        run.predict(NEW)
    unknown, common = run.predict(NEW.assign(sex="x")), run.predict(NEW, threshold=0.5)
    assert unknown["prediction"].equals(common["prediction"])
    assert "60 rows have a blank or unknown 'sex'" in caplog.text


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (NEW, {"threshold": 50}, "scores lie from 0 to 1"),
        (NEW[:0], {}, "no rows"),
        (NEW.to_numpy(), {}, "type numpy.ndarray"),
        ("absent.csv", {}, "There is no file"),
    ],
)
def test_a_mistake_is_named(run, data, settings, message):
    with pytest.raises(InputError, match=message):
        run.predict(data, **settings)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.json", lambda old: old[:50], "Is this a finished run"),
        ("model.json", lambda old: old.replace(b'"format": 3', b'"format": 4'), "Upgrade"),
        ("model.json", lambda old: old.replace(b'"spread"', b'"s"'), "damaged at 'encoding"),
        ("model.safetensors", lambda old: old[:-4], "does not hold this model"),
    ],
)
def test_a_damaged_model_is_named(run, name, damage, message):
    path = Path(shutil.copytree(run.folder, "copy")) / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=message):
        fairshift.load("copy").predict(NEW)
