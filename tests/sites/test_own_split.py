"""--split takes the user's own training, validation and test rows."""

from pathlib import Path

import numpy as np
import pytest

import fairshift
from fairshift import InputError
from fairshift.plan import resolve
from fairshift.sites.loading import load_own_site, load_sites
from fairshift.sites.splits import Part
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

ROWS = applicants().assign(part=np.resize(["train", " Train", "TEST", "val", "training"], 600))
PARTS = np.resize([Part.TRAIN, Part.TRAIN, Part.TEST, Part.VALIDATION, Part.TRAIN], 600)
SPLIT = ROLES | QUICK | {"split": "part"}


def settings_for(rows, **settings):
    rows.to_csv("rows.csv", index=False)
    return resolve(SPLIT | {"data": "rows.csv"} | settings).settings


def parts_of(rows, **settings):
    parts = np.full(len(rows), -1)
    for site in load_sites(settings_for(rows, **settings)):
        parts[site.source.cohort.rows[site.rows]] = site.parts(0)
    return parts


@pytest.mark.parametrize("settings", [{}, {"site": "city"}, {"seed": 3, "clients": 30}])
def test_each_row_is_in_the_part_that_it_names(settings):
    assert parts_of(ROWS, **settings).tolist() == PARTS.tolist()


def test_a_deployed_site_obeys_it():
    site = load_own_site(settings_for(ROWS), "oslo", Path("rows.csv"), floor=10)
    assert site.parts(0).tolist() == PARTS.tolist()
    assert "part" not in site.source.inputs


def test_only_training_rows_move_to_validation():
    parts = parts_of(ROWS, set_aside=0.5)
    assert (parts[PARTS != Part.TRAIN] == PARTS[PARTS != Part.TRAIN]).all()
    assert parts[PARTS == Part.TRAIN].mean() == pytest.approx(0.5, abs=0.08)
    parts = parts_of(ROWS.replace({"val": "train"}), site="city")
    assert ((parts == Part.TEST) == (PARTS == Part.TEST)).all()
    assert parts[PARTS != Part.TEST].mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    "more",
    [{}, {"secure": True}, pytest.param({"method": "erm", "epochs": 1}, marks=pytest.mark.slow)],
)
def test_the_figures_are_of_the_test_rows(more, no_report):
    run = fairshift.train(
        ROWS, **ROLES | (more if "epochs" in more else QUICK | more), split="part"
    )
    tested = run.predict(ROWS[PARTS == Part.TEST].drop(columns="part"))
    assert run.metrics["test"]["rows"] == 120
    accuracy = (tested["prediction"] == tested["hired"]).mean()
    assert run.metrics["test"]["accuracy"] == pytest.approx(accuracy)


def test_the_flag_and_the_fingerprint(cli, no_report):
    flags = *ROLE_FLAGS, "--split", "part", "--engine", "stacked", "--rounds", 1, "--out", "run"
    ROWS.to_csv("rows.csv", index=False)
    assert "train, validation or test" in cli("train", "rows.csv", *flags).out
    adapted = fairshift.adapt("run", ROWS, budget="dp=0.1")
    assert any("train" in warning for warning in adapted.metrics["warnings"])
    ROWS.assign(part=np.roll(ROWS["part"], 1)).to_csv("rows.csv", index=False)
    assert "were not these" in cli("train", "rows.csv", *flags, "--resume").err


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (ROWS, {"folds": 3}, "leave out --folds and --hold-out"),
        (ROWS, {"site": "city", "hold_out": "Oslo"}, "leave out --folds and --hold-out"),
        (ROWS, {"epsilon": 1, "local_steps": None, "batch_size": None}, "cannot work with split"),
        (ROWS, {"split": "prat"}, "Did you mean 'part'"),
        (ROWS.replace({"val": ""}), {}, "must say train, validation or test"),
        (ROWS.replace({"TEST": "val"}), {}, "Mark some in 'part'"),
        (ROWS.assign(id=ROWS.index // 2), {"subject": "id"}, "one 'id' in several parts"),
        (
            ROWS.assign(part=np.where(ROWS["city"] == "Oslo", "test", "train")),
            {"site": "city"},
            "leaves Oslo no row to train on",
        ),
    ],
)
def test_refusals(rows, settings, message):
    with pytest.raises(InputError, match=message):
        fairshift.train(rows, **SPLIT | settings)
