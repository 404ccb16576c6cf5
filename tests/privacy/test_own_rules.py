"""A rule for each site beside --secure or --epsilon, and the folder that each site gets."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from flwr.app import Message

import fairshift
from fairshift.aggregation.accountant import cost_of
from fairshift.aggregation.ledger import LEDGER, Ledger
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.aggregation.wire import from_content, to_content
from fairshift.client import app as client
from fairshift.errors import InputError, RunError
from fairshift.runs.site_folders import folder_names
from tests.privacy.private_runs import PRIVATE, noisy_values, requests_in
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLES, applicants, site_files

pytestmark = pytest.mark.slow
SITES = "bergen", "oslo", "tromso"
EACH = {"budget": "dp=0.05", "each_site": True}


@pytest.fixture
def files(tmp_path):
    return site_files(tmp_path, rows=700)


def folders_at(home):
    return sorted((home / "runs").iterdir()) if (home / "runs").exists() else []


def at_home(files, tamper=None, **policy):
    for file in files:
        file.with_suffix("").mkdir(exist_ok=True)
    configs = [{"site": one.stem, "data": str(one), "folder": one.stem} | policy for one in files]
    return LocalGrid(configs, tamper=tamper)


def is_delivery(message):
    return from_content(message.content, ToNode).delivery is not None


def gap_and_share(run, file):
    rows = run.predict(file)
    selected = rows["prediction"] == "yes"
    return np.ptp(selected.groupby(rows["sex"]).mean()), selected.mean()


def test_under_masks_a_site_gets_the_rule_of_a_plain_run_and_the_server_only_a_total(files):
    settings = ROLES | QUICK | EACH | {"precision": "float64", "bins": 0}
    plain, masked = (fairshift.train(files, secure=on, **settings) for on in (False, True))
    assert not (plain.folder / "sites").exists()
    rules = json.loads((plain.folder / "model.json").read_text())["site_rules"]
    assert json.loads((masked.folder / "model.json").read_text())["site_rules"] == {}
    for site in SITES:
        own = fairshift.load(masked.folder / "sites" / site)
        cuts = json.loads((own.folder / "model.json").read_text())["rule"]["cuts"]
        assert cuts == pytest.approx(rules[site]["cuts"], abs=1e-5)
        assert own.metrics["test"]["accuracy"] == plain.metrics["sites"][site]["accuracy"]
        assert own.folder.stat().st_mode & 0o077 == 0
    assert masked.metrics["with_own_rules"]["accuracy"] == plain.metrics["test"]["accuracy"]
    assert not masked.metrics["budget"]["sites"]
    assert "The folders in sites/" in (masked.folder / "report.html").read_text()


def test_with_epsilon_each_site_meets_its_budget_and_fills_its_capacity(files):
    settings = PRIVATE | EACH | {"select": 0.3, "engine": "stacked", "epsilon": 8, "rounds": 15}
    run = fairshift.train(files, **settings)
    assert (run.metrics["budget"], run.metrics["sites"]) == (None, {})
    assert "only_capacity" in [one["code"] for one in run.metrics["notices"]]
    for file in files:
        own = fairshift.load(run.folder / "sites" / file.stem)
        gap, share = gap_and_share(own, file)
        assert (gap < 0.09, share) == (True, pytest.approx(0.3, abs=0.03))
        assert own.metrics["rule"]["select"] == 0.3
    assert "as confidential as" in (own.folder / "report.html").read_text()
    fairshift.adapt(own, file, budget="dp=0.1")
    own.predict(file).to_csv("scored.csv", index=False)
    assert fairshift.audit("scored.csv", against=own.folder).metrics["drift"]
    with pytest.raises(InputError, match="Add --each-site or --use-sensitive"):
        fairshift.train(files, **settings | {"each_site": False})


@pytest.mark.usefixtures("no_report")
def test_another_run_replaces_the_sites_folders_and_none_of_the_users(files, tmp_path):
    out, settings = tmp_path / "run", ROLES | QUICK
    fairshift.train(files, out=out, secure=True, **settings, **EACH)
    fairshift.train(files, out=out / "sites" / "mine", **settings)
    fairshift.train(files, out=out, overwrite=True, **settings)
    assert [one.name for one in (out / "sites").iterdir()] == ["mine"]
    assert (out / "sites/mine/model.json").exists()


@pytest.mark.usefixtures("no_report")
@pytest.mark.parametrize("secure", [False, True])
def test_nothing_that_leaves_a_private_site_depends_on_its_rule(
    files, members, tmp_path, monkeypatch, seeded_noise, secure
):
    """The same noise gives the same traffic, whether a site's rule can be fitted or not."""

    def traffic(out, **settings):
        seeded_noise()
        grid = members(require_secure=secure)
        grid.serve(PRIVATE | {"secure": secure, "budget": "dp=0.05"} | settings, tmp_path / out)
        replies = [from_content(reply.content, FromNode) for reply in grid.received]
        shapes = [
            (
                reply.sites,
                reply.error,
                [array.shape for array in message.content["arrays"].values()],
            )
            for reply, message in zip(replies, grid.received, strict=True)
        ]
        return grid, sorted(map(str, shapes)), model_bytes(tmp_path / out)

    grid, *fitted = traffic("fitted", each_site=True)
    assert [len(folders_at(tmp_path / site)) for site in SITES] == [1, 1, 1]
    asked = [request for message in grid.sent for request in requests_in(message)]
    assert all(one.charge and one.queries[0].l2_sensitivity is not None for one in asked)
    for site in SITES:
        spent = Ledger(tmp_path / site / LEDGER, None, 1e-6).epsilon_spent()
        assert cost_of(spent, 1e-6) == pytest.approx(cost_of(1, 1e-6))
    assert all(map(is_delivery, grid.sent[-3:]))
    assert [noisy_values(reply) for reply in grid.received[-3:]] == [[], [], []]

    assert list(traffic("shared")[1:]) == fitted
    monkeypatch.setattr("fairshift.postprocessing.own.fit_rule", lambda *_: 1 / 0)
    assert list(traffic("failing", each_site=True)[1:]) == fitted
    assert [len(folders_at(tmp_path / site)) for site in SITES] == [2, 2, 2]
    assert not list(tmp_path.glob("*/state/*"))


@pytest.mark.parametrize(
    "settings",
    [{}, {"budget": "dp=0.1", "method": "rule", "folds": 2}, EACH | {"hold_out": "oslo"}],
)
def test_every_deployed_site_gets_the_model_and_its_own_metrics(files, tmp_path, settings):
    at_home(files).serve(ROLES | {"rounds": 2} | settings, tmp_path / "run")
    at_server = fairshift.load(tmp_path / "run").metrics
    for file in files:
        (folder,) = folders_at(tmp_path / file.stem)
        own = fairshift.load(folder)
        assert model_bytes(folder) == model_bytes(tmp_path / "run")
        assert len(own.predict(file)) == len(pd.read_csv(file))
        if expected := at_server["sites"].get(file.stem):
            assert own.metrics["test"]["accuracy"] == expected["accuracy"]
        else:
            expected = at_server["validation_sites"][file.stem]
            assert own.metrics["validation"]["accuracy"] == expected["accuracy"]
        page = (folder / "report.html").read_text()
        assert ".fairshift-draft" not in page
        assert not any(other in page for other in set(SITES) - {file.stem, "oslo"})


@pytest.mark.usefixtures("no_report")
def test_the_server_chooses_no_path_and_replaces_no_folder(files, tmp_path):
    grid = at_home(files)
    grid.serve(ROLES | {"rounds": 1}, tmp_path / "run")
    node = grid.members["oslo"]
    sent = from_content(grid.sent[-1].content, ToNode)
    (first,) = folders_at(tmp_path / "oslo")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    sent.delivery.models[0].weights = {
        name: 0 * value for name, value in sent.delivery.models[0].weights.items()
    }
    for name in (sent.delivery.run, "../../escaped", str(tmp_path / "escaped"), first.name):
        sent.delivery.run = name
        grid.send_and_receive([Message(to_content(sent), node, "query")])
    after = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert before.items() <= after.items()
    assert {path.parents[1] for path in after.keys() - before.keys()} == {tmp_path / "oslo/runs"}
    assert len(folders_at(tmp_path / "oslo")) == 4


@pytest.mark.usefixtures("no_report")
def test_a_site_acknowledges_first_and_writes_its_folder_after_a_kill(files, tmp_path, monkeypatch):
    grid = at_home(files)
    grid.client = client.answer
    grid.serve(PRIVATE | EACH, tmp_path / "run")
    assert not folders_at(tmp_path / "oslo")

    config = grid.nodes[grid.members["oslo"]]
    with monkeypatch.context() as killed:
        killed.setattr("fairshift.pipeline.site_folder.write_json", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            client.tidy_up(config)
    assert not folders_at(tmp_path / "oslo")
    client.tidy_up(config)
    (folder,) = folders_at(tmp_path / "oslo")
    assert fairshift.load(folder).metrics["privacy"]["of_site"] == "oslo"

    files[0].write_text(files[0].read_text().rpartition("\n")[0].rpartition("\n")[0])
    client.tidy_up(grid.nodes[grid.members["bergen"]])
    assert not folders_at(tmp_path / "bergen")


@pytest.mark.usefixtures("no_report")
def test_a_site_that_misses_the_delivery(files, tmp_path):
    def lose(config, message, reply):
        return None if config["site"] == "oslo" and is_delivery(message) else reply

    at_home(files, lose).serve(ROLES | {"rounds": 1}, tmp_path / "plain")
    assert "delivered to oslo" in str(fairshift.load(tmp_path / "plain").metrics["warnings"])
    with pytest.raises(RunError, match="did not reach oslo"):
        at_home(files, lose).serve(PRIVATE | EACH, tmp_path / "run")
    at_home(files).serve(PRIVATE | EACH, tmp_path / "run", resume=True)
    assert [len(folders_at(tmp_path / site)) for site in SITES] == [2, 2, 2]


@pytest.mark.usefixtures("no_report")
def test_a_site_too_small_for_a_rule_gets_the_federations_also_through_flower(tmp_path):
    rows = pd.concat([applicants(900), applicants(14, 1).assign(city="../Nord Kapp")])
    rows.to_csv("all.csv", index=False)
    settings = ROLES | EACH | {"data": "all.csv", "site": "city", "secure": True, "rounds": 2}
    LocalGrid.simulating(2).serve(settings, tmp_path / "run")
    small = fairshift.load(tmp_path / "run/sites/_Nord_Kapp")
    assert "federations_rule" in [one["code"] for one in small.metrics["notices"]]
    rules = [
        json.loads((one / "model.json").read_text())["rule"]
        for one in (small.folder, tmp_path / "run")
    ]
    assert rules[0] == rules[1]


def test_names_of_sites_become_distinct_folders():
    names = folder_names(["..", "/", "a/b", "A b", "a_b-2", "NUL", "Troms\u00f8", "x" * 300])
    assert len({name.casefold() for name in names.values()}) == len(names)
    assert all(
        name.replace("_", "").replace("-", "").isalnum() or name == "_" for name in names.values()
    )
    assert (names["Troms\u00f8"], names["NUL"], len(names["x" * 300])) == (
        "Troms\u00f8",
        "NUL_",
        48,
    )


@pytest.mark.usefixtures("no_report")
def test_the_headline_and_predict_point_from_the_shared_rule_to_the_sites_own(files):
    run = fairshift.train(files, secure=True, **ROLES | QUICK | EACH)
    verdict, own = run.metrics["budget"], fairshift.load(run.folder / "sites/oslo")
    assert verdict["summary"].startswith(f"Budget {verdict['status']} for the federation's shared")
    assert "sites/NAME/" in verdict["summary"]
    assert "shared rule" not in own.metrics["budget"]["summary"]
    with pytest.raises(InputError, match="sites/oslo and leave out --site"):
        run.predict(files[1], site="oslo")
    with pytest.raises(InputError, match="of oslo alone"):
        own.predict(files[1], site="oslo")
