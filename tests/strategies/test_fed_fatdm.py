"""FATDM's invariance from sums."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from flwr.app import ArrayRecord
from flwr.clientapp import ClientApp
from torch import nn

import fairshift
from fairshift import InputError, Inputs
from fairshift.aggregation.messages import FromNode
from fairshift.aggregation.wire import from_content
from fairshift.flower import Strategy, train_site
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.runs.journal import Journal
from fairshift.server.network import NetworkTrainer
from fairshift.strategies.fed_fatdm import SHIFTS, FedFatdm
from tests.client.test_training import ROWS, SITES, learner_and_work
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("no_report")]
SETTINGS = ROLES | QUICK | {"method": "fed-fatdm"}


def with_habit(strengths, rows=400):
    """`habit` tells the label, by as much as each site's strength."""
    sites = []
    for at, strength in enumerate(strengths):
        own = applicants(rows + 30 * at, seed=at)
        noise = np.random.default_rng(100 + at).normal(size=len(own))
        sites.append(own.assign(habit=strength * (own["hired"] == "yes") + noise, city=f"s{at}"))
    return pd.concat(sites, ignore_index=True)


def plan_of(rows, **settings):
    rows.to_csv("rows.csv", index=False)
    return resolve(SETTINGS | {"data": "rows.csv", "site": "city"} | settings)


def opened(rows, **settings):
    """The fit before its first round, each cell's covariance of moves, and the encoded rows."""
    plan = plan_of(rows, **settings)
    aggregator = workflow.in_this_process(plan)
    setup = workflow.check(aggregator, plan)
    encoded = workflow.pooled_rows(aggregator, setup)
    trainer = NetworkTrainer(aggregator, plan, setup)
    trainer.begin(None)
    shifts = trainer.fits[0].progress.state[SHIFTS]
    return trainer.fits[0], shifts.swapaxes(1, 2) @ shifts, encoded


def test_the_moves_have_twice_the_covariance_that_an_analysis_of_variance_gives():
    _, found, encoded = opened(with_habit([2, 1, 0, -1]))
    rows, sites = encoded.select(0, list(encoded.sites), [0])
    values, cells = encoded.features.values[rows], encoded.cells[rows]
    members = [cells % 2 == 0, cells % 2 == 1, *(cells == cell for cell in range(4))]
    for covariance, among in zip(found, members, strict=True):
        each = [values[among & (sites == site)] for site in range(4)]
        sizes, means = np.array(list(map(len, each))), np.array([own.mean(0) for own in each])
        between = np.cov(means.T, fweights=sizes, ddof=0) * sizes.sum()
        noise = sum((1 - len(own) / sizes.sum()) * own.var(0, ddof=1) for own in each)
        estimate = (between - np.diag(noise)) / (sizes.sum() - (sizes**2).sum() / sizes.sum())
        variances, axes = np.linalg.eigh(estimate)
        np.testing.assert_allclose(covariance, 2 * axes * variances.clip(0) @ axes.T, atol=1e-9)
    assert found[1, 0, 0] > 1  # `habit` comes first, by its name.
    assert abs(found[0]).max() < 0.05


def test_the_loss_equals_a_plain_loop_and_leaves_blanks_alone():
    learner, weights, batch = learner_and_work(FedFatdm(invariance_weight=0.7), 5)
    random, model = np.random.default_rng(1), learner.model
    shifts, normals = random.normal(size=(6, 2, 2)), random.normal(size=(SITES, 2, 2, ROWS, 2))
    # The second number is ordinary only where the first column of codes holds slot 3.
    told = {
        SHIFTS: shifts[None],
        "normals": normals,
        "ordinary_slots": np.array([[[-1, 0], [-1, 3]]]),
    }
    told = {name: model.tensor(own) for name, own in told.items()}
    _, losses = learner.step(
        weights, replace(batch, instructions=batch.instructions | told, step=1), 0.1
    )
    for site, (values, codes) in enumerate(zip(*batch.inputs, strict=True)):
        model.load_state_dict({name: own[site] for name, own in weights.items()}, strict=False)
        logits = model(Inputs(values, codes))
        expected = nn.functional.binary_cross_entropy_with_logits(logits, batch.labels[site])
        for row, cell in enumerate(batch.cells[site].tolist()):
            for at, own in enumerate((cell % 2, 2 + cell)):
                move = normals[site, 1, at, row] @ shifts[own] * [1, codes[row, 0].item() == 3]
                moved = model(Inputs(values[[row]] + torch.tensor(move), codes[[row]]))[0]
                expected += 0.7 * (moved - logits[row]) ** 2 / ROWS
        torch.testing.assert_close(losses[site], expected)


@pytest.mark.slow
def test_it_drops_a_column_whose_meaning_differs_between_sites():
    rows = with_habit([3, 2.2, 1.4, 0.6, -1], rows=800)
    fedavg, invariant = (
        workflow.results_of(plan_of(rows, method=method, hold_out="s4", rounds=30, batch_size=64))
        for method in ("fedavg", "fed-fatdm")
    )
    assert invariant["test"]["accuracy"] > fedavg["test"]["accuracy"] + 0.1


def test_masks_change_no_covariance():
    rows = with_habit([2, 1, 0, -1, 1], rows=150)
    np.testing.assert_allclose(opened(rows, secure=True)[1], opened(rows)[1], atol=1e-9)


def test_under_masks_a_cell_needs_five_sites():
    rows = with_habit([2, 1, 0, -1, 1], rows=150)
    rows = rows[(rows["city"] != "s0") | (rows["sex"] == "m")]
    plain, secure = (opened(rows, secure=secure)[1] for secure in (False, True))
    assert plain[3].any()
    assert not secure[2:4].any()
    np.testing.assert_allclose(secure[:2], plain[4:], atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"secure": True}, "needs 5 sites, and there are 3"), ({"epsilon": 1}, "cannot work with")],
)
def test_what_would_disclose_a_sites_means_is_refused(table, settings, reason):
    with pytest.raises(InputError, match=reason):
        fairshift.train(table, **SETTINGS | settings, site="city", out="run")
    assert not Path("run").exists()


@pytest.mark.parametrize("settings", [{"drop": ["skill", "years"]}, {"clients": 40}])
def test_with_nothing_to_move_it_says_so_and_is_fedavg(table, settings):
    given = SETTINGS | {"data": str(table), "selection": "last"} | settings
    own, fedavg = (
        workflow.results_of(resolve(given | {"method": name})) for name in ("fed-fatdm", "fedavg")
    )
    assert any("its penalty is 0" in warning for warning in own["warnings"])
    assert own["test"]["cross_entropy"] == fedavg["test"]["cross_entropy"]


def test_a_deployed_site_sends_no_mean_of_fewer_people_than_its_smallest_count(tmp_path):
    rows = with_habit([2, 1, 0], rows=600).assign(person=lambda own: own.index)
    first, women = rows["city"] == "s0", rows["sex"] == "f"
    # There, the women who were hired are 20 people, and 20 of the other women have a habit.
    hired = first & women & (rows["hired"] == "yes")
    rows.loc[hired, "person"] = 10_000 + np.arange(hired.sum()) % 20
    rows.loc[rows.index[first & women & ~hired][20:], "habit"] = np.nan
    files = [tmp_path / f"{site}.csv" for site in rows["city"].unique()]
    for file in files:
        rows[rows["city"] == file.stem].drop(columns="city").to_csv(file, index=False)
    grid = LocalGrid.deployed(files, smallest_count=25)
    grid.serve(SETTINGS | {"engine": "flower", "rounds": 1, "subject": "person"}, "run")

    sent = {}
    for reply in (from_content(one.content, FromNode) for one in grid.received):
        for estimate in reply.estimates.values() if reply.sites == ["s0"] else ():
            sent |= estimate.values[0] if {"totals", "scatter"} & {*estimate.values[0]} else {}
    assert sent.keys() == {"rows", "totals", "scatter", "degrees"}
    for name, sums in sent.items():
        assert not sums[3].any(), name
        assert not sums[2, 0].any(), name
        assert sums[2, 1].any(), name
    # Nor does a label's sum hold them.
    np.testing.assert_allclose(sent["totals"][1], sent["totals"][5])
    assert sent["totals"][0, 0] == pytest.approx(sent["totals"][4, 0])


@pytest.mark.slow
def test_a_resumed_run_gives_the_same_model(monkeypatch):
    settings, record = SETTINGS | {"site": "city", "folds": 2, "fraction": 0.7}, Journal.record
    with_habit([2, 1, 0]).to_csv("rows.csv", index=False)
    whole = fairshift.train("rows.csv", **settings, out="whole")

    def stop(journal, line, state):
        record(journal, line, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Journal, "record", stop)
        fairshift.train("rows.csv", **settings, out="run")
    assert model_bytes(fairshift.train(out="run", resume=True).folder) == model_bytes(whole.folder)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fed-fatdm", "wfds"])
def test_in_another_flower_app_it_drops_what_fedavg_relies_on(method):
    """Each site has one group. The second column tells that, and so differs between sites."""
    client = ClientApp()

    def network():
        torch.manual_seed(0)
        return nn.ModuleDict({"encoder": nn.Linear(2, 4), "head": nn.Linear(4, 1)})

    @client.train()
    def train(message, context):
        site = context.node_config["partition-id"]
        inputs, groups = np.random.default_rng(site).normal(size=(400, 2)), np.full(400, site % 2)
        inputs[:, 1] += 2 * groups - 1
        rows = {"inputs": inputs, "labels": inputs @ [1, 0.5] > 0, "groups": groups}
        return train_site(message, network(), site=str(site), **rows)

    def reliance(method):
        grid, first = LocalGrid.simulating(4, client=client), ArrayRecord(network().state_dict())
        strategy = Strategy(sites=4, method=method, learning_rate=0.1)
        weights = strategy.start(grid, first, num_rounds=10).arrays.to_torch_state_dict()
        useful, proxy = (weights["head.weight"] @ weights["encoder.weight"])[0]
        return abs(proxy / useful)

    assert reliance(method) < reliance("fedavg") / 2
