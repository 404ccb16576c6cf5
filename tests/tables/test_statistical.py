"""Stata, SPSS and SAS files, through every command that reads a table."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import fairshift
from tests.support.formats import STATISTICAL, save
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
ROWS = applicants(200).drop(columns="city")
LABELS = {
    "sex": {1: "f", 2: "m"},
    "hired": {0: "no", 1: "yes"},
    "degree": {1: "none", 2: "college", 3: "master", 9: "refused"},
    "years": {10: "a decade"},
}
CODED = ROWS.assign(
    **{
        name: ROWS[name].map({label: code for code, label in LABELS[name].items()})
        for name in ("sex", "hired", "degree")
    }
)


def scores(data, scored=None, **settings):
    run = fairshift.train(data, **ROLES | QUICK | settings)
    return run.predict(data if scored is None else scored)["score"].to_numpy()


@pytest.mark.parametrize("ending", STATISTICAL)
def test_every_command_reads_it_as_it_reads_the_csv(ending, cli):
    rows, found = ROWS.assign(p=np.linspace(0, 1, len(ROWS)).round(3)), {}
    for own in ".csv", ending:
        path, name = save(rows, "rows", own), own[1:]
        run = fairshift.train(path, **ROLES, **QUICK)
        assert cli("schema", path, "--out", f"{name}.yaml").status == 0
        assert cli("train", path, *ROLE_FLAGS, "--check").status == 0
        assert cli("predict", run.folder, path, "--out", f"{name}-scored.csv").status == 0
        scored = {"score": "p", **ROLES}
        found[own] = [
            run.metrics["test"],
            Path(f"{name}.yaml").read_text(),
            pd.read_csv(f"{name}-scored.csv").to_dict(),
            fairshift.audit(path, **scored).metrics["test"],
            fairshift.repair(path, **scored, budget="dp=0.05").metrics["test"],
            fairshift.adapt(run, path, budget="dp=0.05").metrics["test"],
        ]
    assert found[ending] == found[".csv"]


@pytest.mark.parametrize("ending", [".dta", ".sav"])
def test_labels_name_the_codes_and_leave_a_quantity_alone(ending):
    path = save(CODED, "rows", ending, variable_value_labels=LABELS)
    np.testing.assert_array_equal(scores(path), scores(ROWS))
    # In this batch every number of years has a label.
    batch = save(CODED.assign(years=10), "batch", ending, variable_value_labels=LABELS)
    np.testing.assert_array_equal(scores(path, batch), scores(ROWS, ROWS.assign(years=10)))


def test_codes_serve_where_the_settings_or_the_model_name_codes():
    path = save(CODED, "rows", ".dta", variable_value_labels=LABELS)
    coded = {"positive": 1, "categorical": "degree"}
    np.testing.assert_array_equal(scores(CODED, path, **coded), scores(CODED, **coded))
    assert fairshift.train(path, **ROLES | QUICK | coded).metrics["data"]["positive"] == ["1"]


def test_missing_codes_are_blanks():
    lacking = np.arange(len(ROWS)) % 7 == 0
    blanked = ROWS.assign(years=ROWS["years"].mask(lacking), degree=ROWS["degree"].mask(lacking))
    coded = CODED.assign(
        years=ROWS["years"].mask(lacking, 99), degree=CODED["degree"].mask(lacking, 9)
    )
    labels = {"variable_value_labels": LABELS}
    spss = save(coded, "rows", ".sav", missing_ranges={"years": [99], "degree": [9]}, **labels)
    tagged = {name: coded[name].astype(object).mask(lacking, "a") for name in ("years", "degree")}
    stata = save(
        coded.assign(**tagged),
        "rows",
        ".dta",
        missing_user_values={name: ["a"] for name in tagged},
        **labels,
    )
    expected = scores(blanked)
    np.testing.assert_array_equal(scores(spss), expected)
    np.testing.assert_array_equal(scores(stata), expected)
    undeclared = save(coded, "plain", ".sav", **labels)
    np.testing.assert_array_equal(scores(undeclared, missing=["years=99", "degree=9"]), expected)


def test_a_sas_catalog_beside_the_file_gives_its_labels(monkeypatch):
    """No library writes a catalog, so its reader is replaced."""
    path = save(CODED, "rows", ".sas7bdat", variable_format={"sex": "SEXF", "hired": "YESNO"})
    Path("formats.sas7bcat").touch()
    catalog = SimpleNamespace(value_labels={"SEXF": LABELS["sex"], "YESNO": LABELS["hired"]})
    monkeypatch.setattr("pyreadstat.read_sas7bcat", lambda *_, **__: (None, catalog))
    assert list(fairshift.train(path, **ROLES, **QUICK).metrics["test"]["groups"]) == ["f", "m"]


@pytest.mark.parametrize("ending", STATISTICAL)
def test_a_damaged_file_is_called_that(ending, cli):
    path = Path(save(ROWS, "rows", ending))
    path.write_bytes(path.read_bytes()[:150])
    result = cli("train", path, *ROLE_FLAGS, "--check")
    assert (result.status, "is damaged" in result.err) == (2, True)


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16"])
def test_another_binary_file_is_called_that_whichever_encoding_is_named(encoding, cli):
    ROWS.to_feather("rows.feather")
    result = cli("train", "rows.feather", *ROLE_FLAGS, "--encoding", encoding, "--check")
    assert (result.status, "is a binary file" in result.err) == (2, True)
    assert "--encoding" not in result.err
