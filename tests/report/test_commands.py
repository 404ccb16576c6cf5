"""Every command on a page runs as it is printed, from any folder."""

import json
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fairshift
from fairshift.report.advice import FOR_NEW_ROWS
from fairshift.report.commands import Commands
from fairshift.report.document import read_results
from tests.report.pages import Page
from tests.support.grid import LocalGrid, model_bytes
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
AWKWARD = "it's a $run; (1)"
TRAINING = ROLES | QUICK | {"method": "fedavg", "rounds": 2}


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs the command in one part of a page, and gives the folder that it wrote."""

    def run(folder, part="repeat", at=0, **given):
        text = Page(folder).commands(part)[at]
        (elsewhere := tmp_path / f"elsewhere-{len([*tmp_path.iterdir()])}").mkdir()
        with monkeypatch.context() as patch:
            patch.chdir(elsewhere)
            if text.startswith("fairshift."):
                return eval(text, {"fairshift": fairshift, **given}).folder
            program, *words = shlex.split(text)
            result = cli(*(given.get(word, word) for word in words))
            assert (program, result.status) == ("fairshift", 0), result.err
            return Path(result.out.rpartition("Saved in ")[2].splitlines()[0]).absolute()

    return run


def stored(folder, name="metrics.json"):
    return json.loads((Path(folder) / name).read_text())


def test_a_run_on_a_file_is_repeated(follow, table):
    first = fairshift.train(table, out=AWKWARD, **TRAINING).folder
    assert model_bytes(follow(first)) == model_bytes(first)


@pytest.mark.parametrize("name", ["frame", "frames"])
def test_a_run_on_dataframes_is_repeated_in_python(follow, name):
    data = applicants(200) if name == "frame" else dict(list(applicants(200).groupby("city")))
    first = fairshift.train(data, out=AWKWARD, **TRAINING).folder
    assert f"In Python, where {name} is the same" in Page(first).says("repeat")
    assert model_bytes(follow(first, **{name: data})) == model_bytes(first)


def test_a_deployed_run_is_repeated_on_its_federation(follow, cli, files, monkeypatch):
    """The nodes answer in this process, in place of the network."""

    def serve(layout, asked, folder, go_on):
        LocalGrid.deployed(files).serve(json.loads(asked["settings"]), folder.path)

    monkeypatch.setattr("fairshift.deploy.submission._run", serve)
    assert cli("deploy", "init", *files, *ROLE_FLAGS, "--out", AWKWARD).status == 0
    flags = "--method", "fedavg", "--rounds", 2, "--seed", 3
    assert cli("deploy", "run", AWKWARD, *flags, "--out", "first").status == 0
    assert Page("first").command("repeat").startswith("fairshift deploy run ")
    assert model_bytes(follow(Path("first"))) == model_bytes(Path("first"))


def test_a_run_of_format_1_is_drawn_and_repeated(follow):
    old = Path(__file__).parents[1] / "stored/format-1"
    config = Path(shutil.copytree(old / "finished", "old")) / "config.yaml"
    (named,) = fairshift.load("old").settings["data"]
    config.write_text(config.read_text().replace(named, str(old / "applicants.csv")))
    accuracy = stored("old")["test"]["accuracy"]
    assert stored(follow(Path("old")))["test"]["accuracy"] == pytest.approx(accuracy)


@pytest.mark.parametrize("as_file", [True, False])
def test_an_audit_is_repeated(follow, as_file):
    rows = applicants(200).assign(chosen=lambda rows: (rows["skill"] > 0) * 1)
    rows.to_csv("scored.csv", index=False)
    first = fairshift.audit("scored.csv" if as_file else rows, prediction="chosen", **ROLES)
    assert stored(follow(first.folder, frame=rows)) == first.metrics


@pytest.mark.slow
@pytest.mark.parametrize("as_file", [True, False])
def test_a_comparison_is_repeated(follow, table, as_file):
    settings = ROLES | QUICK | {"methods": ["fedavg"], "seeds": 1, "jobs": 1, "out": AWKWARD}
    frame = pd.read_csv(table)
    first = fairshift.compare(table if as_file else frame, **settings)
    again = follow(first.folder, frame=frame)
    assert again.name == f"{AWKWARD}-again"
    assert stored(again, "summary.json")["tables"] == first.summary["tables"]


def test_every_change_that_a_verdict_offers_is_accepted(cli, table):
    run = fairshift.train(table, budget="dp=0.1", site="city", **ROLES, **QUICK)
    commands, rule = Commands.of(run.folder, read_results(run.folder)), {"method": "rule"}
    for changes in (
        {"class_weight": "balanced"},
        {"folds": 5},
        rule | {"each_site": True},
        rule | {"use_sensitive": True},
        rule | FOR_NEW_ROWS,
    ):
        result = cli(*shlex.split(commands.again(**changes).text)[1:], "--check")
        assert result.status == 0, result.err


def unlike_sites():
    """In Utah alone, the men's skill is much the higher."""
    sites = {name: applicants(1500, seed) for seed, name in enumerate(["iowa", "ohio", "utah"])}
    utah = sites["utah"]
    utah["skill"] += utah["sex"].map({"f": -0.7, "m": 0.7})
    for name, rows in sites.items():
        rows.drop(columns="city").to_csv(f"{name}.csv", index=False)
    return [f"{name}.csv" for name in sites]


@pytest.mark.slow
def test_the_next_command_mends_a_held_out_site_and_the_frontiers_moves_the_limit(follow):
    settings = ROLES | {"engine": "stacked", "rounds": 10, "method": "rule", "budget": "dp=0.1"}
    run = fairshift.train(unlike_sites(), hold_out="utah", use_sensitive=True, **settings)
    assert Page(run.folder).says("verdict").startswith("Budget missed at “utah”")
    assert run.metrics["budget"]["test"]["gap"] > 0.3
    adapted = follow(run.folder, "verdict")
    assert stored(adapted)["budget"]["test"]["gap"] < 0.1
    assert stored(follow(adapted))["budget"] == stored(adapted)["budget"]

    tighter = stored(follow(run.folder, "frontier", 1, FILE=Path("ohio.csv").absolute()))["budget"]
    assert tighter["met"]
    assert f"dp={tighter['limit']}" in [row[0] for row in Page(run.folder).rows("frontier")[:2]]
    assert tighter["limit"] < 0.1


@pytest.mark.slow
def test_the_next_command_gives_each_site_a_rule(follow):
    settings = ROLES | {
        "engine": "stacked",
        "rounds": 10,
        "budget": "dp=0.3",
        "use_sensitive": True,
    }
    run = fairshift.train(unlike_sites(), method="thresholds", **settings)
    assert Page(run.folder).says("verdict").count("It clearly misses the limit at “utah”")
    verdict = stored(follow(run.folder, "verdict"))["budget"]
    assert (verdict["each_site"], verdict["met"], verdict["refuted"]) == (True, True, False)
