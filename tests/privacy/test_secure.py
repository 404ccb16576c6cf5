"""A run with masks against the same run without them."""

import json

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.errors import InputError, RunError
from fairshift.flower import Strategy
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.queries.fixed_point import STEP
from fairshift.queries.query import FEDERATION
from fairshift.server.network import NetworkTrainer
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
FIGURES = "accuracy", "auroc", "demographic_parity_gap", "equalized_odds_gap"


def plan_for(files, **settings):
    return resolve(ROLES | QUICK | {"data": list(map(str, files))} | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "wfds"},
        {"method": "fedavg", "weight": "years"},
        {"method": "rule", "budget": "dp=0.1"},
        {"method": "constrained", "budget": "eo=0.1", "folds": 2},
    ],
    ids=lambda settings: settings["method"],
)
def test_masks_change_no_figure_and_leave_none_by_site(table, settings):
    plain, secure = (
        workflow.results_of(plan_for([table], site="city", secure=secure, **settings))
        for secure in (False, True)
    )
    for figure in FIGURES:
        assert secure["test"][figure] == pytest.approx(plain["test"][figure], abs=1e-9)
    assert secure["data"] == plain["data"]
    assert (secure["sites"], secure["shift"]) == ({}, None)
    assert list(secure["privacy"]["keys"]) == list(plain["sites"])
    assert FEDERATION not in json.dumps(secure)


def test_a_rounds_total_is_the_plain_one_to_the_fixed_point_step(files):
    totals = []
    for plan in plan_for(files), plan_for(files, secure=True):
        aggregator = workflow.in_this_process(plan)
        setup = workflow.check(aggregator, plan)
        if not totals:
            shared, (request,) = (
                setup.shared_encoding,
                NetworkTrainer(aggregator, plan, setup).requests(),
            )
        else:
            update, request.sites = request.queries[1], [FEDERATION]
            update.rows = {FEDERATION: sum(update.rows.values())}
        aggregator.connection.share(shared)
        totals.append(aggregator.sum([request])[0].values)
    for expected, found in zip(*totals, strict=True):
        assert found.keys() == expected.keys()
        for name, term in expected.items():
            # The plain sum of 64-bit floats is itself rounded.
            assert found[name] == pytest.approx(term, rel=1e-15, abs=len(files) * STEP / 2)


def test_every_order_of_arrival_and_every_key_gives_the_same_bytes(members, files, tmp_path):
    settings = ROLES | {"rounds": 2, "local_steps": 1, "batch_size": 16, "secure": True}
    members().serve(settings, tmp_path / "deployed")
    LocalGrid.simulating(3).serve(
        settings | {"data": list(map(str, files))}, tmp_path / "simulated"
    )
    assert model_bytes(tmp_path / "deployed") == model_bytes(tmp_path / "simulated")


@pytest.mark.parametrize("bins", [{}, {"bins": 0}])
def test_columns_of_any_scale_are_read_as_without_masks(tmp_path, bins):
    rows, random = applicants(), np.random.default_rng(0)
    noise = random.normal(size=len(rows))
    awkward = {
        "tiny": 1e-9 * noise,
        "huge": 1e15 * np.exp(noise),
        "offset": 1.7e9 + 50 * noise,
        "constant": 0.1,
        "sparse": np.where(noise > 1, 1000 * noise, 0),
        "stand_in": np.where(noise > 1.5, -999, 50 + noise),
        "blanks": np.where(rows["city"] == "Oslo", np.nan, noise),
        "row": np.arange(len(rows)),
    }
    rows.assign(**awkward).to_csv(file := tmp_path / "awkward.csv", index=False)
    plain, secure = (
        workflow.check(workflow.in_this_process(plan), plan).shared_encoding.encodings[0]
        for plan in (plan_for([file], site="city", secure=one, **bins) for one in (False, True))
    )
    assert (secure.names, secure.categorical) == (plain.names, plain.categorical)
    for found, expected in zip(secure.numeric, plain.numeric, strict=True):
        assert found.mean == pytest.approx(expected.mean, rel=0, abs=1e-7 * expected.spread)
        assert found.spread == pytest.approx(expected.spread, rel=1e-7, abs=0)
        assert found.knots == pytest.approx(expected.knots, rel=1e-14, abs=0)
        assert found.blank_share == expected.blank_share


def test_a_site_with_no_training_rows_adds_zeros(tmp_path):
    rows = applicants(300).assign(person=np.arange(300))
    one_person = rows[:12].assign(city="Bodo", person=1000)
    pd.concat([rows, one_person]).to_csv(file := tmp_path / "visits.csv", index=False)
    settings = {"site": "city", "subject": "person", "folds": 2, "method": "fedavg"}
    plain, secure = (
        workflow.results_of(plan_for([file], secure=one, **settings))["test"]
        for one in (False, True)
    )
    assert secure["auroc"] == pytest.approx(plain["auroc"], abs=1e-9)


def test_a_site_that_diverges_refuses_before_it_masks(files):
    with pytest.raises(RunError, match=r"stops without .* lower learning_rate"):
        workflow.results_of(plan_for(files, secure=True, method="fedavg", learning_rate=1e30))


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"method": "fairfed"}, "fairfed weighs each site's update"),
        ({"method": "mine:Undeclared"}, "Give the class `needs`"),
        ({"method": "erm"}, "erm pools the rows"),
        ({"fraction": 0.5}, "fraction"),
        ({"min_sites": 2}, "min_sites"),
        ({"hold_out": "Oslo"}, "--hold-out"),
        ({"site": "sex", "sensitive": "degree"}, "from 3 to 100 sites, not 2"),
    ],
)
def test_what_needs_one_sites_terms_is_refused_by_name(table, tmp_path, settings, named):
    (tmp_path / "mine.py").write_text(
        "import fairshift\n\nclass Undeclared(fairshift.FedAvg): ...\n"
    )
    with pytest.raises(InputError, match=named):
        fairshift.train(table, out="run", **ROLES | {"site": "city", "secure": True} | settings)
    assert not (tmp_path / "run/config.yaml").exists()


def test_a_strategy_in_another_app_refuses_masks():
    with pytest.raises(InputError, match="secure works only with"):
        Strategy(sites=3, secure=True)
