"""Notebooks, callbacks, records and Hugging Face datasets."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest

import fairshift
from tests.support.tables import QUICK, ROLES, applicants

ROWS = applicants()
pytestmark = pytest.mark.usefixtures("no_report")


def test_results_are_tables_and_show_in_a_notebook():
    rows = ROWS.replace({"f": "<b>f"})
    run = fairshift.train(rows, **ROLES, **QUICK, site="city", method="rule", budget="dp=0.1")
    audit = fairshift.audit(run.predict(rows), **ROLES, score="score", budget="dp=0.01")
    for result in run, audit:
        test, tables, page = result.metrics["test"], result.tables, result._repr_html_()
        accuracy = [test["accuracy"], *test["intervals"]["accuracy"]]
        assert tables["overall"].loc["accuracy"].tolist() == accuracy
        assert tables["groups"].loc["m", "selection_rate"] == test["groups"]["m"]["selection_rate"]
        assert f"{test['accuracy']:.3f}" in page
        assert result.metrics["budget"]["summary"][:15] in page
        assert "&lt;b&gt;f" in page
        assert "<b>" not in page
    assert run.tables["sites"]["rows"].sum() == run.metrics["test"]["rows"]
    assert set(run.tables["drivers"].index) == {"skill", "years", "degree"}
    (run.folder / "metrics.json").unlink()
    assert fairshift.load(run.folder)._repr_html_() is None


def test_a_comparison_shows_its_tables(table):
    result = fairshift.compare(
        table, methods=["fedavg", "fedprox"], seeds=1, jobs=1, **ROLES, **QUICK
    )
    first, *_ = result.tables.values()
    assert first.iloc[:, 0].tolist() == ["fedavg", "fedprox"]
    assert "<td>fedprox</td>" in result._repr_html_()


@pytest.mark.parametrize("engine", ["stacked", pytest.param("flower", marks=pytest.mark.slow)])
def test_a_callback_gets_each_rounds_own_metrics(engine):
    calls, settings = [], QUICK | {"engine": engine, "selection": "last", "clients": 2}
    run = fairshift.train(ROWS, **ROLES, **settings, callback=calls.append)
    lines = list(map(json.loads, (run.folder / "history.jsonl").read_text().splitlines()))
    assert [(call["round"], call["loss"]) for call in calls] == [
        (line["round"], line["loss"]) for line in lines
    ]
    # A line of the history judges the model of the round before it.
    judged = [line["validation"] for line in lines[1:]] + [run.metrics["validation"]]
    assert [call["validation_cross_entropy"] for call in calls] == pytest.approx(
        [one["cross_entropy"] for one in judged]
    )
    assert all(type(value) in (int, float) for call in calls for value in call.values())


@pytest.mark.slow
def test_a_callback_gets_epochs_and_private_rounds():
    calls = []
    model = fairshift.FairClassifier(method="erm", epochs=2, callback=calls.append)
    model.fit(ROWS[["skill"]], ROWS["hired"], ROWS["sex"])
    schema = {
        "numbers": {"skill": [-4, 4]},
        "categories": {"sex": ["f", "m"], "hired": ["yes", "no"]},
    }
    private = {"epsilon": 8, "schema": schema, "rounds": 2, "engine": "stacked", "clients": 1}
    fairshift.train(ROWS, **ROLES, **private, callback=calls.append)
    assert [call.get("epoch") or -call["round"] for call in calls] == [1, 2, -1, -2]
    with pytest.raises(fairshift.InputError, match="no rounds to give a callback"):
        fairshift.train(ROWS, **ROLES, method="local", callback=print)
    with pytest.raises(fairshift.InputError, match="no setting 'callback'"):
        fairshift.train(ROWS, **ROLES, callback="log")


def test_predict_takes_a_dict_or_records():
    run, rows = fairshift.train(ROWS, **ROLES, **QUICK), ROWS[:3].assign(years=[9, None, 14])
    expected, records = run.predict(rows), rows.to_dict("records")
    sparse = [{name: cell for name, cell in row.items() if pd.notna(cell)} for row in records]
    for given in records, rows.to_dict("list"), sparse:
        pd.testing.assert_frame_equal(
            run.predict(given), expected, check_like=True, check_dtype=False
        )
    assert run.predict(records[0])["score"][0] == pytest.approx(expected["score"][0], abs=1e-6)
    for given, message in [
        ([], "is empty"),
        ({"skill": 1}, "years"),
        ({"skill": [1], "years": [1, 2]}, "make no table"),
        ([1, 2], "Cannot score"),
    ]:
        with pytest.raises(fairshift.InputError, match=message):
            run.predict(given)


class Dataset:
    """All that is used of the real one, whose package pins pyarrow above this project's floor."""

    __module__ = "datasets.arrow_dataset"

    def __init__(self, frame):
        self.features = dict.fromkeys(frame) | {"hired": SimpleNamespace(names=["no", "yes"])}
        self.num_rows, self.to_pandas = len(frame), frame.reset_index(drop=True).copy


class DatasetDict(dict):
    __module__ = "datasets.dataset_dict"


def dataset(rows):
    return Dataset(rows.assign(hired=rows["hired"].map({"no": 0, "yes": 1, "": -1})))


@pytest.mark.slow
def test_hugging_face_datasets_are_sites_and_a_dataset_dict_is_a_split():
    rows = ROWS.assign(hired=ROWS["hired"].mask(ROWS.index < 5, ""))
    frames = dict(list(rows.groupby("city")))
    expected = fairshift.train(frames, **ROLES, **QUICK)
    run = fairshift.train({city: dataset(own) for city, own in frames.items()}, **ROLES, **QUICK)
    assert run.metrics["test"] == expected.metrics["test"]
    assert run.predict(dataset(rows))["score"].tolist() == expected.predict(rows)["score"].tolist()

    split = DatasetDict(train=dataset(rows[:450]), test=dataset(rows[450:]))
    assert fairshift.train(split, **ROLES, **QUICK).metrics["test"]["rows"] == 150
    alone = DatasetDict(train=dataset(rows))
    assert fairshift.train(alone, **ROLES, **QUICK).settings["split"] is None
