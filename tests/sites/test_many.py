"""Very many sites give the model and figures that they would if each were heard by itself."""

import numpy as np
import pytest

import fairshift
from fairshift import limits
from fairshift.pipeline import evaluation
from fairshift.sites import loading
from tests.support.grid import LocalGrid
from tests.support.tables import PLAIN_MODEL, QUICK, ROLES, applicants

SETTINGS = ROLES | QUICK | {"site": "ward", "precision": "float64"}
pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]


@pytest.fixture
def rows():
    rows = applicants(900)
    rows = rows.assign(ward=rows.index % 12, hours=1 + rows.index % 5)
    rows.to_csv("wards.csv", index=False)
    return rows


@pytest.mark.parametrize(
    "settings",
    [{"folds": 2}, PLAIN_MODEL | {"min_category_count": 17, "hold_out": [3, 4], "weight": "hours"}],
)
def test_one_survey_for_all_is_the_sum_of_theirs(rows, settings, monkeypatch):
    monkeypatch.setattr(loading, "MOST_REHEARSING_SITES", 0)
    apart = fairshift.train("wards.csv", **SETTINGS | settings)
    monkeypatch.setattr(loading, "MOST_DESCRIBED_SITES", 5)
    LocalGrid.simulating(3).serve(SETTINGS | settings | {"data": "wards.csv"}, "together")
    together = fairshift.load("together")
    assert together.metrics["data"] == apart.metrics["data"]
    np.testing.assert_allclose(*(one.predict(rows)["score"] for one in (together, apart)), 1e-6)


def test_histograms_in_several_exchanges_give_the_same_figures(rows, monkeypatch):
    at_once = fairshift.train(rows, **SETTINGS, folds=2).metrics
    monkeypatch.setattr(evaluation, "HISTOGRAMS_AT_ONCE", 40)
    in_parts = fairshift.train(rows, **SETTINGS, folds=2).metrics
    for site, figures in at_once["sites"].items():
        for name in ("rows", "auroc", "cross_entropy"):
            assert in_parts["sites"][site][name] == pytest.approx(figures[name])


@pytest.mark.parametrize("split", [{"folds": 2}, {"hold_out": [3, 4]}])
def test_sites_too_many_to_list_still_give_their_total(rows, split, monkeypatch):
    settings = SETTINGS | split | {"method": "rule", "budget": "dp=0.1"}
    listed = fairshift.train(rows, **settings).metrics
    monkeypatch.setattr(limits, "LISTED_SITES", 5)
    run = fairshift.train(rows, **settings)
    assert (run.metrics["sites"], run.metrics["budget"]["sites"]) == ({}, {})
    for part in ("test", "validation"):
        for name in ("rows", "auroc", "demographic_parity_gap"):
            assert run.metrics[part][name] == pytest.approx(listed[part][name])
    assert "too many for metrics of their own" in fairshift.write_report(run.folder).read_text()
    with pytest.raises(fairshift.InputError, match="more than the limit of 5"):
        fairshift.train(rows, **settings, each_site=True)
