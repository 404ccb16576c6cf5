"""Site files that several processes hold give what they give in one."""

import json
import threading
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift import limits
from fairshift.client.node import simulated_nodes
from fairshift.engines import launcher
from fairshift.engines.holders import Holders
from fairshift.errors import InputError
from fairshift.packing import pack
from fairshift.pipeline import train as workflow
from fairshift.pipeline.scoring import aggregator_over
from fairshift.plan import resolve
from fairshift.sites import loading
from fairshift.tables import shares
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.holders import LocalRay
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
SITES = "d", "a", "c", "b"
FLOWER = ROLES | QUICK | {"engine": "flower"}
SCHEMA = {
    "numbers": {"skill": [-3, 3], "years": [0, 25]},
    "categories": {"degree": ["none", "college"], "sex": ["f", "m"], "hired": ["yes", "no"]},
}
PRIVATE = {"epsilon": 5, "schema": SCHEMA}


class Remembering(fairshift.FedAvg):
    """Each site's loss grows with the rounds that it remembers."""

    needs = frozenset()

    def start_site(self, weights):
        return {"rounds": np.zeros(1)}

    def loss(self, model, batch):
        return super().loss(model, batch) * (1 + batch.state["rounds"].reshape(-1))

    def finish_site(self, update):
        return {"rounds": update.state["rounds"] + 1}, {}


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr(shares, "KEYS_AT_ONCE", 50)
    return LocalRay(monkeypatch)


def site_files(**changes):
    """By a site's name, the cells of some columns, repeated; None takes a column away."""
    files = []
    for seed, site in enumerate(SITES):
        rows = applicants(60, seed).drop(columns="city")
        own = changes.get("all", {}) | changes.get(site, {})
        for column, cells in own.items():
            if callable(cells):
                rows[column] = cells(rows, seed)
            elif cells is not None:
                rows[column] = (cells * 60)[:60]
        rows = rows.drop(columns=[column for column, cells in own.items() if cells is None])
        files.append(f"{site}.parquet" if site in changes.get("typed", ()) else f"{site}.csv")
        (rows.to_parquet if "parquet" in files[-1] else rows.to_csv)(files[-1], index=False)
    return files


def counted(rows, seed):
    return np.arange(60) * 4 + seed


def people(rows, seed):
    return [f"p{one}" for one in np.random.default_rng(seed).integers(150, size=60)]


READ = {
    "spellings": (
        {},
        {
            "d": {"sex": ["F", "M", "m"], "hired": ["Yes", "no", "no"]},
            "a": {"sex": ["f", "f", "M", "x"], "Code": ["a"]},
            "c": {"sex": ["F", "f", "f", "m", ""], "hired": ["YES", "no", "YES", ""]},
            "all": {"Code": ["b", "B"]},
        },
    ),
    "one label at a site": ({"positive": ()}, {"a": {"hired": ["no"]}, "c": {"hired": ["no"]}}),
    "a placeholder among numbers": (
        {},
        {"all": {"sex": ["1", "?"]}, "b": {"sex": ["2", "02"]}},
    ),
    "codes": (
        {"categorical": "zip"},
        {"all": {"zip": ["007", "8"]}, "b": {"zip": ["7", "07", "8"]}},
    ),
    "numbers among another site's words": (
        {"hold_out": "a"},
        {"all": {"ward": ["x", "x", "x", "1", "01"]}, "a": {"ward": ["1.0", "2"]}},
    ),
    "types": (
        {"categorical": "flag"},
        {
            "typed": "dac",
            "all": {"flag": [1, 0], "size": [1, 2, 3]},
            "d": {"flag": [True, False], "size": lambda rows, _: rows.skill.astype("float32")},
        },
    ),
    "a category by its type": (
        {},
        {
            "typed": SITES,
            "all": {"ward": [1, 2, 3]},
            "c": {"ward": lambda rows, _: pd.Categorical([1, 2] * 30)},
        },
    ),
    "marks and currencies": (
        {},
        {"all": {"pay": ["$1.50", "$7.25"]}, "a": {"pay": ["1,50 €", "9,75 €"]}},
    ),
    "row numbers": ({}, {"all": {"line": counted, "order": lambda r, s: counted(r, s) * 3}}),
    "nearly row numbers": (
        {},
        {"all": {"line": counted}, "b": {"line": lambda r, s: counted(r, 0)}},
    ),
    "a leak": ({}, {"all": {"note": lambda rows, _: rows.hired + "!"}}),
    "people at two sites": (
        {"subject": "who", "hold_out": "c", "weight": "w", "sensitive": ["sex", "years:12"]},
        {"all": {"who": people, "w": [1, 2, 0, None]}},
    ),
    "people who repeat only across sites": (
        {"subject": "who", "folds": 2},
        {"all": {"who": lambda *_: range(60)}, "a": {"who": lambda *_: ["?"] * 30 + [*range(30)]}},
    ),
    "a split": ({"split": "part"}, {"all": {"part": ["train", "Train", "test"]}}),
    "privately": (
        PRIVATE | {"subject": "who", "hold_out": "c"},
        {"all": {"who": people}, "a": {"skill": ["x", "90"], "sex": ["f", "m", "z"]}},
    ),
}
REFUSED = {
    "has no column": ({}, {"a": {"sex": None}, "c": {"hired": None}}),
    "which another site has": ({}, {"a": {"skill": None}, "b": {"years": None}}),
    "to drop": ({"drop": "colour"}, {}),
    "besides the positive": (
        {},
        {"a": {"hired": ["yes", "nope", "Nope"]}, "b": {"hired": ["yes", "NOPE", "NOPE", "N"]}},
    ),
    "Or give a cut point": ({"label": "years", "positive": ()}, {}),
    "No row is left": ({}, {"all": {"sex": [""]}, "b": {"sex": ["f"], "hired": [""]}}),
    "Too small": ({}, {"a": {"sex": [""]}, "c": {"sex": [""]}, "d": {"sex": ["f"] + [""] * 9}}),
    "groups in": ({}, {"all": {"sex": lambda rows, seed: counted(rows, seed) % 80}}),
    "Cut points need numbers": (
        {"sensitive": "years:12"},
        {"a": {"years": ["1", "old"]}, "b": {"years": ["Old", "Old", "new"]}},
    ),
    "should hold numbers": (
        {},
        {
            "d": {"skill": [1, 2, 3, "high"]},
            "b": {"years": [1, 2, 3, "few"], "skill": ["High"], "sex": ["f", "m", ""]},
        },
    ),
    "numbers at some sites and text": ({}, {"c": {"years": ["few", "many"]}}),
    "Mend them, or add --missing": ({"weight": "w"}, {"all": {"w": [1]}, "b": {"w": [1, "x"]}}),
    "is negative": ({"weight": "w"}, {"all": {"w": [1, -1]}, "b": {"w": [1, -2]}}),
    "must say train": ({"split": "s"}, {"all": {"s": ["train", "x"]}, "b": {"s": ["test", "y"]}}),
    "in several parts": (
        {"split": "s", "subject": "who"},
        {"all": {"s": ["train"], "who": people}, "b": {"s": ["test"]}},
    ),
    "no row to train on": ({"split": "s"}, {"all": {"s": ["test"]}, "b": {"s": ["train"]}}),
    "to hold out": ({"hold_out": "e"}, {}),
    "header row": (PRIVATE, {"a": {"sex": None}, "c": {"hired": None}}),
}


def same(one, other):
    (text, arrays), (other_text, other_arrays) = pack(one), pack(other)
    assert json.loads(text) == json.loads(other_text)
    np.testing.assert_equal(arrays, other_arrays)


@pytest.mark.parametrize("case", READ)
def test_holders_read_what_one_process_reads(case, cluster, caplog):
    settings, changes = READ[case]
    plan = resolve(ROLES | {"data": site_files(**changes)} | settings)
    fits = 0 if plan.settings.epsilon else 2
    aggregator = workflow.in_this_process(plan)
    warnings = caplog.messages
    aggregator.connection.share(workflow.read(aggregator, plan, fits).shared_encoding)
    sent = aggregator.connection.message([])

    def held(host):
        rows = host.rows
        people = None if rows.subjects is None else np.unique(rows.subjects, return_inverse=True)[1]
        arrays = [rows.features.values, rows.features.codes, rows.cells, rows.weights, people]
        return [arrays, rows.counts, host.column_statistics(fits) if fits else None]

    cluster.cores = 3 if len(case) % 2 else 2
    holders = Holders(plan, 4, 0)
    holders.read(fits)
    assert sorted(holders.take_warnings()) == sorted(warnings)
    for at, node in enumerate(simulated_nodes(plan, 4)):
        holder = cluster.actors[holders.names[at % cluster.cores]].holder
        same(holder.apply(at, sent, held), held(node.host_for(sent)))


@pytest.mark.parametrize("words", REFUSED)
def test_holders_refuse_what_one_process_refuses(words, cluster):
    settings, changes = REFUSED[words]
    settings = ROLES | {"data": site_files(**changes)} | settings
    with pytest.raises(InputError, match=words) as alone:
        fairshift.train(**settings, engine="stacked")
    with pytest.raises(InputError) as shared:
        fairshift.train(**settings)
    assert str(shared.value) == str(alone.value)
    assert cluster.actors
    assert not Path("runs").exists()


CELLS = {
    "sex": [
        ["f", "m"],
        ["F", "m", "m ", ""],
        ["1", "2", "?"],
        ["01", "1.0", "2"],
        [1, 2],
        [1.0, 2.5],
    ],
    "hired": [["yes", "no"], ["Yes", "NO", "no", ""], ["no"], ["yes", "no", "no", "No"]],
    "ward": [[1, 0], [True, False], [0.5, None], ["07", "7", "x", "y", "y"], ["x", "X", "7.0"]],
    "who": [list(range(40)), ["?", *range(20, 60)], [f"0{one}" for one in range(50)]],
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_awkward_files_are_read_or_refused_alike(seed, cluster):
    random = np.random.default_rng(seed)

    def drawn(pools):
        pool = pools[random.integers(len(pools))]
        return [pool[at] for at in random.integers(len(pool), size=60)]

    changes = {site: {name: drawn(pools) for name, pools in CELLS.items()} for site in SITES}
    for own in changes.values():
        own["who"] = [str(one) for one in own["who"]]
    files = site_files(**changes, typed=[site for site in SITES if random.random() < 0.5])
    options = {"subject": "who", "categorical": "ward", "hold_out": "b", "use_sensitive": True}
    plan = resolve(
        ROLES | {"data": files} | {key: options[key] for key in options if random.random() < 0.6}
    )

    def outcome(connect):
        try:
            setup = workflow.read(connect(), plan, 1)
        except InputError as refusal:
            return str(refusal)
        return setup.model_copy(update={"run": ""})

    shared = outcome(lambda: aggregator_over(launcher.Simulation(plan), plan))
    same(shared, outcome(lambda: workflow.in_this_process(plan)))


@pytest.mark.slow
def test_the_limit_on_rows_is_for_each_process_and_no_file_is_read_twice(cluster, monkeypatch, cli):
    readers, read = defaultdict(list), loading.read_table

    def noting(path, *arguments, **options):
        readers[threading.current_thread()].append(path.stem)
        return read(path, *arguments, **options)

    monkeypatch.setattr(loading, "read_table", noting)
    monkeypatch.setattr(limits, "ROWS", 120)
    command = ["train", *site_files(), *ROLE_FLAGS, "--rounds", 1, "--out", "run"]
    assert cli(*command).status == 0
    assert sorted(readers.values()) == [["a", "c"], ["d", "b"]]
    assert threading.current_thread() not in readers
    assert cli(*command, "--check").status == cli(*command, "--resume").status == 0

    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    cluster.cores = 1
    for engine in ("flower", "stacked"):
        refused = cli(*command, "--overwrite", "--engine", engine)
        assert (refused.status, "for each process" in refused.err) == (2, True)
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_large_files_get_more_nodes(monkeypatch):
    files = [Path(f"{site}.csv") for site in range(20)]
    for file in files:
        file.write_text("0123456789")
    plan = resolve({"data": list(map(str, files)), "batch_size": 16})
    assert launcher.node_count(plan, 20) == 2
    monkeypatch.setattr(launcher, "NODE_BYTES", 25)
    assert launcher.node_count(plan, 20) == 8


def results(folder):
    found = {}
    for path in sorted(Path(folder).rglob("m*.*")):
        found[str(path.relative_to(folder))] = path.read_bytes()
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {"folds": 2, "subject": "who"},
        {"method": f"{__name__}:Remembering", "hold_out": "c"},
        {"method": "local"},
        {"secure": True, "budget": "dp=0.2", "each_site": True},
    ],
)
def test_a_run_over_holders_gives_the_bytes_of_nodes_that_read_all(settings, cluster):
    settings = FLOWER | {"data": site_files(all={"who": people})} | settings
    fairshift.train(**settings, out="held")
    LocalGrid.simulating(4).serve(settings, "all")
    assert results("held") == results("all")
    for page in Path("all").rglob("report.html"):
        own = Path("held", *page.parts[1:])
        assert str(own.parent.absolute()) in own.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("secure", [False, True])
def test_a_private_run_over_holders_makes_each_sites_folder(secure, cluster):
    rule = {"budget": "dp=0.2", "each_site": True, "secure": secure, "use_sensitive": True}
    run = fairshift.train(site_files(), **ROLES | PRIVATE | rule, rounds=2, out="run")
    assert run.metrics["privacy"]["epsilon"] == pytest.approx(5, rel=0.1)
    for site in SITES:
        assert len(fairshift.load(f"run/sites/{site}").predict(f"{site}.csv")) == 60


@pytest.mark.slow
@pytest.mark.parametrize("secure", [False, True])
def test_a_run_outlives_a_holder_and_gives_the_same_bytes(secure, cluster, caplog):
    settings = FLOWER | {
        "data": site_files(),
        "method": f"{__name__}:Remembering",
        "rounds": 6,
        "secure": secure,
    }
    told = []

    def kill(metrics):
        told.append(metrics["round"])
        if metrics["round"] == 2:
            next(iter(cluster.actors.values())).dead, cluster.cores = True, 1

    fairshift.train(**settings, out="broken", callback=kill)
    assert "workers was lost" in caplog.text
    assert told == [line["round"] for line in history(Path("broken"))] == [1, 2, 3, 4, 5, 6]
    LocalGrid.simulating(4).serve(settings, "unbroken")
    assert model_bytes(Path("broken")) == model_bytes(Path("unbroken"))
