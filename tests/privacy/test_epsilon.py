"""Runs with epsilon, as a user starts and uses them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import fairshift
from fairshift.errors import InputError
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.queries.bounded import ScoreCounts
from fairshift.runs.journal import Journal, Watcher
from fairshift.sites.row_by_row import load_private_sites
from fairshift.sites.splits import Part
from tests.privacy.private_runs import PRIVATE, SCHEMA
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import ROLE_FLAGS, applicants

pytestmark = pytest.mark.sweep
STACKED = PRIVATE | {"engine": "stacked"}
FLAGS = [*ROLE_FLAGS, "--engine", "stacked", "--schema", "schema.yaml"]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    path = tmp_path_factory.mktemp("many") / "many.csv"
    applicants(12_000).to_csv(path, index=False)
    return path


def rows_of_the_test(run, file):
    sites = load_private_sites(resolve(run.settings).settings)
    chosen = np.concatenate([site.rows[site.parts[site.rows] == Part.TEST] for site in sites])
    return pd.read_csv(file).iloc[chosen]


def test_two_runs_with_one_seed_differ(table, no_report):
    first, second = (fairshift.train(table, **STACKED, seed=1, out=out) for out in "ab")
    assert model_bytes(first.folder) != model_bytes(second.folder)


@pytest.mark.parametrize(
    ("sharing", "sites_worth"),
    [({}, 5), ({"secure": True}, 5), ({"secure": True, "honest_sites": 5}, 1)],
)
def test_the_noise_in_a_total_has_the_stated_spread(table, seeded_noise, sharing, sites_worth):
    plan = resolve(STACKED | {"data": str(table)} | sharing)
    aggregator = workflow.in_this_process(plan)
    scoring = workflow._train(
        aggregator, plan, workflow.check(aggregator, plan), Journal(None, Watcher())
    )
    request = scoring.request(
        0, [Part.TEST], ScoreCounts(cells=(1, 1), edges=np.full((1, 5000), 1e4))
    )
    (noisy,) = aggregator.sum([request.model_copy(update={"share": 1})])
    assert noisy.noise_std == pytest.approx(sites_worth**0.5 / 0.23670, rel=1e-4)
    assert noisy.value["sums"][..., 1:].std() == pytest.approx(noisy.noise_std, rel=0.04)


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {"budget": "dp=0.05", "use_sensitive": True},
        {"budget": "dp=0.05", "secure": True, "honest_sites": 5},
        {"budget": "eopp=0.05", "use_sensitive": True, "class_weight": "balanced"},
    ],
)
def test_the_saved_model_is_useful_fair_and_as_reported(many, seeded_noise, no_report, changes):
    run = fairshift.train(many, **STACKED | {"epsilon": 3, "rounds": 20} | changes)
    rows = run.predict(rows_of_the_test(run, many))
    accuracy = (rows.prediction == rows.hired).mean()
    rows = rows[rows.hired == "yes"] if "eopp" in changes["budget"] else rows
    gap = np.ptp((rows.prediction == "yes").groupby(rows.sex).mean())
    assert accuracy > 0.74
    assert gap < 0.08
    low, high = run.metrics["test"]["intervals"]["accuracy"]
    assert low < accuracy < high < low + 0.06
    low, high = run.metrics["budget"]["test"]["interval"]
    assert low <= gap <= high


def test_a_capacity_is_filled_and_a_held_out_site_is_the_test(many, seeded_noise, no_report):
    schema = SCHEMA | {"categories": SCHEMA["categories"] | {"city": ["Bergen", "Oslo", "Tromso"]}}
    sites = {"schema": schema, "site": "city", "hold_out": "Tromso"}
    run = fairshift.train(many, **STACKED | sites, select=0.2, budget="dp=0.05", use_sensitive=True)
    assert list(run.metrics["sites"]) == ["Tromso"]
    assert (run.predict(many).prediction == "yes").mean() == pytest.approx(0.2, abs=0.03)


def test_flower_gives_the_model_of_one_process_for_the_same_noise(table, seeded_noise, no_report):
    settings = PRIVATE | {"data": str(table), "budget": "dp=0.1", "epsilon": 8}
    LocalGrid.simulating(1).serve(settings, "flower")
    seeded_noise()
    assert model_bytes(fairshift.train(**settings, engine="stacked").folder) == model_bytes(
        Path("flower")
    )
    LocalGrid.simulating(2).serve(settings | {"secure": True, "honest_sites": 5}, "masked")
    privacy = fairshift.load("masked").metrics["privacy"]
    assert privacy["epsilon_if_one_site_is_honest"] > privacy["epsilon"] == 8


def test_a_simulation_resumes_without_asking_again(table, seeded_noise, no_report, monkeypatch):
    settings = STACKED | {"budget": "dp=0.1", "epsilon": 8}
    whole = fairshift.train(table, **settings)

    def interrupt(self, line):
        if line["round"] == 2:
            raise KeyboardInterrupt

    seeded_noise()
    monkeypatch.setattr(Watcher, "progressed", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fairshift.train(table, **settings, out="run")
    resumed = fairshift.train(out="run", resume=True)
    assert model_bytes(resumed.folder) == model_bytes(whole.folder)
    assert resumed.metrics["privacy"] == whole.metrics["privacy"]
    assert [line["round"] for line in history(resumed.folder)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"method": "wfds"}, "wfds: its loss ties a batch's rows together"),
        ({"method": "constrained", "budget": "dp=0.1", "smoothing": 1}, "no sum over rows"),
        ({"method": "erm"}, "cannot work with erm"),
        ({"method": "fairshift.strategies.fedavg:FedAvg"}, "cannot work with fairshift.strat"),
        ({"local_steps": 5}, "cannot work with local_steps=5"),
        ({"model": "mlp"}, "cannot work with model=mlp"),
        ({"folds": 3}, "cannot work with folds=3"),
        ({"fraction": 0.5}, "cannot work with fraction=0.5"),
        ({"weight": "years"}, "cannot work with weight=years"),
        ({"budget": "dp=0.1", "select": 0.2}, "cannot meet both --select and --budget"),
        ({"schema": None}, "fairshift schema FILE"),
        ({"honest_sites": 2}, "give --secure"),
        ({"honest_sites": 6, "secure": True}, "honest_sites is 6, and there are 5"),
        ({"epsilon": 0}, "epsilon=0 is not valid"),
        ({"delta": 0.5}, "delta=0.5 is not valid"),
        ({"sensitive": "city"}, "schema has no column 'city'"),
        ({"sensitive": "years"}, "Give it cut points"),
    ],
)
def test_what_cannot_work_is_refused_by_name_before_training(table, changes, told):
    with pytest.raises(InputError, match=told):
        fairshift.train(table, **STACKED | changes, out="run")
    assert not Path("run/history.jsonl").exists()


@pytest.mark.slow
def test_from_a_drafted_schema_to_decisions_a_report_and_a_new_rule(cli, many, seeded_noise):
    assert cli("schema", many, "--out", "schema.yaml").status == 0
    trained = cli("train", many, *FLAGS, "--epsilon", 2, "--budget", "dp=0.05", "--out", "run")
    assert "epsilon 2 and delta 1e-06, for each row" in trained.out
    assert cli("predict", "run", many, "--out", "decided.csv").status == 0
    decided = pd.read_csv("decided.csv")
    assert (decided.prediction == decided.hired).mean() > 0.72
    assert cli("report", "run").status == 0
    assert "Differential privacy with ε = 2" in Path("run/report.html").read_text()
    adapted = cli("adapt", "run", many, "--budget", "dp=0.02", "--out", "adapted")
    assert (adapted.status, "--epsilon" in adapted.out) == (0, True)
    assert not (fairshift.load("adapted").metrics.get("privacy") or {}).get("epsilon")


def test_a_draft_holds_nothing_that_few_people_have(cli):
    rows = applicants().assign(name=[f"Kari {at}" for at in range(600)], id=range(600))
    rows.loc[:8, "degree"], rows.loc[0, "years"] = "wizardry", 987_654
    rows.to_csv("rows.csv", index=False)
    drafted = cli("schema", "rows.csv", "--out", "schema.yaml")
    schema = yaml.safe_load(Path("schema.yaml").read_text())
    assert list(schema["numbers"]) == ["skill", "years"]
    assert schema["numbers"]["years"][1] < 25
    assert list(schema["categories"]) == ["degree", "sex", "city", "hired"]
    assert schema["categories"]["degree"] == ["college", "master", "none"]
    assert "'name' is left out" in drafted.out
    assert cli("schema", "rows.csv", "--out", "schema.yaml").status == 2


def test_without_epsilon_a_schema_still_says_what_is_read(no_report):
    rows = applicants(groups=("f", "m", "x"))
    rows.loc[:50, "degree"] = "wizardry"
    run = fairshift.train(rows, **STACKED | {"epsilon": None, "method": "fedavg"})
    assert list(run.metrics["data"]["columns"]) == ["degree", "skill", "years"]
    assert list(run.metrics["test"]["groups"]) == ["f", "m"]
    assert "wizardry" not in (run.folder / "model.json").read_text()


def _rare_outcome():
    rows = applicants(4000)
    return rows.assign(hired=rows.hired.where(rows.index % 50 == 0, "no"))


@pytest.mark.parametrize(
    ("rows", "budget", "told"),
    [
        (lambda: applicants(12), "dp=0.05", "test rows are too few for the noise"),
        (lambda: applicants(300), "eo=0.05", "few for this epsilon"),
        (_rare_outcome, "eopp=0.05", "rarer label, which is few for this epsilon"),
        (lambda: applicants(4000).assign(sex=["f"] * 15 + ["m"] * 3985), "ratio=0.8", "out f ("),
    ],
)
def test_too_few_rows_give_a_warning_and_no_promise(cli, seeded_noise, rows, budget, told):
    rows().to_csv("rows.csv", index=False)
    Path("schema.yaml").write_text(yaml.safe_dump(SCHEMA))
    flags = "--epsilon", 1, "--rounds", 3, "--budget", budget, "--out", "run"
    assert cli("train", "rows.csv", *FLAGS, *flags).status == 0
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert told in " ".join(metrics["warnings"])
    assert not metrics["budget"]["met"]


def warnings_of(rows, **changes):
    run = fairshift.train(rows, **PRIVATE | {"engine": "stacked", "epsilon": 8} | changes)
    return " ".join(run.metrics["warnings"])


def test_a_delta_above_one_over_the_rows_is_named():
    assert "delta=0.01 is large for about" in warnings_of(applicants(2000), delta=0.01)
    assert "delta" not in warnings_of(applicants(2000), delta=1e-4)


@pytest.mark.parametrize(("name", "factor"), [("years", 365), ("years", 0.01), ("skill", 1000)])
def test_a_number_far_outside_its_range_is_named(name, factor):
    rows = applicants(2000)
    assert "ends of the schema's range" not in warnings_of(rows)
    assert f"'{name}' lies at the ends" in warnings_of(rows.assign(**{name: rows[name] * factor}))


def test_figures_of_people_say_so_and_how_rows_differ():
    rows = applicants(2000).assign(person=np.arange(2000) // 2)
    assert "of people, not rows" in warnings_of(rows, subject="person", select=0.1)
