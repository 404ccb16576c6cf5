import json
import statistics
from pathlib import Path

import pandas as pd
import pytest
import yaml

import fairshift
from fairshift.pipeline import train as workflow
from fairshift.results.summary import Table
from fairshift.studies.definition import Study, read_study, shipped
from fairshift.studies.folder import check_views
from fairshift.studies.jobs import expand
from fairshift.studies.markup import latex, markdown
from tests.report.pages import Page
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
BASE = ROLES | QUICK | {"data": "applicants.csv", "site": "city"}


@pytest.fixture
def write(table):
    def study_file(**keys):
        Path("study.yaml").write_text(yaml.safe_dump(BASE | keys, sort_keys=False))
        return "study.yaml"

    return study_file


@pytest.fixture
def measured(monkeypatch):
    plans, measure = [], workflow.results_of
    monkeypatch.setattr(workflow, "results_of", lambda plan: plans.append(plan) or measure(plan))
    return plans


def test_a_table_holds_the_mean_and_spread_of_the_single_runs(write, table):
    name = write(seeds=3, grid={"method": ["fedavg", "wfds"], "smoothing": [0, 0.5]})
    result = fairshift.study(name, jobs=1)
    singles = [fairshift.train(**BASE, smoothing=0.5, seed=seed).metrics for seed in range(3)]
    accuracies = [metrics["test"]["accuracy"] for metrics in singles]
    rows = result.summary["tables"][0]["rows"]
    assert [row[:2] for row in rows] == [["fedavg", ""], ["wfds", "0"], ["wfds", "0.5"]]
    assert rows[2][2] == f"{statistics.mean(accuracies):.3f} ± {statistics.stdev(accuracies):.3f}"
    tidy = pd.read_csv(result.folder / "results.csv")
    worst = max(site["demographic_parity_gap"] for site in singles[2]["sites"].values())
    assert len(tidy) == 9
    assert tidy["worst_site_gap"].iloc[-1] == pytest.approx(worst, abs=1e-6)
    assert rows[2][2] in (result.folder / "tables.md").read_text()
    assert rows[2][2].replace("±", r"$\pm$") in (result.folder / "tables.tex").read_text()


def test_finished_runs_are_skipped_until_their_data_changes(write, measured):
    folder = fairshift.study(write(seeds=3), jobs=1).folder
    next((folder / "records").iterdir()).unlink()
    fairshift.study("study.yaml", jobs=1)
    assert len(measured) == 3 + 1
    with pytest.raises(fairshift.InputError, match="other settings"):
        fairshift.study(write(seeds=4), jobs=1)
    fairshift.study("study.yaml", jobs=1, resume=True)
    assert len(measured) == 5
    applicants(seed=1).to_csv("applicants.csv", index=False)
    fairshift.study("study.yaml", jobs=1)
    assert len(measured) == 9


def test_a_folders_own_study_file_repeats_it(write):
    first = fairshift.study(write(grid={"smoothing": [0, 1]}), rounds=2, jobs=1)
    again = fairshift.study(first.folder / "study.json", jobs=1, out="again")
    assert again.results.equals(first.results)


def test_one_failure_stops_no_other_run_and_is_tried_again(cli, write, measured):
    result = cli("study", write(grid={"learning_rate": [1e30, 0.1]}), "--jobs", 1, "--out", "out")
    assert result.status == 1
    assert "lower learning_rate" in result.out
    summary = json.loads(Path("out/summary.json").read_text())
    assert (summary["runs"], len(summary["failed"])) == (1, 1)
    cli("study", "study.yaml", "--jobs", 1, "--out", "out")
    assert [plan.settings.learning_rate for plan in measured] == [1e30, 0.1, 1e30]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": {"smothing": [1]}}, "Did you mean 'smoothing'"),
        ({"grid": {"smoothing": []}}, "grid"),
        ({"grid": {"smoothing": [-1]}}, "smoothing=-1"),
        ({"tables": [{"rows": "metod"}]}, "Did you mean 'method'"),
        ({"tables": [{"figures": "acuracy"}]}, "Did you mean 'accuracy'"),
        ({"data": None}, "names no data"),
        ({"label": "absent"}, "no column 'absent'"),
        (
            {"grid": {key: list(range(1, 200)) for key in ("rounds", "local_steps", "pgd_steps")}},
            "limit",
        ),
    ],
)
def test_a_faulty_study_is_refused_before_it_runs(cli, write, keys, message):
    result = cli("study", write(**keys))
    assert (result.status, message in result.err) == (2, True)
    assert not Path("runs").exists()


def test_quick_and_the_command_line_change_the_file():
    content = BASE | {"seeds": 5, "grid": {"smoothing": [0, 1], "criterion": ["dp", "eo"]}}
    content["quick"] = {"seeds": [7], "grid": {"smoothing": [1]}, "rounds": 1}
    jobs, _ = expand(Study.of(content, {"criterion": "eopp", "data": "adult"}, quick=True))
    (plan,) = [job.plan for job in jobs]
    assert (plan.settings.seed, plan.settings.rounds, plan.method.smoothing) == (7, 1, 1)
    assert (plan.settings.criterion, plan.settings.data) == ("eopp", ("adult",))


def test_a_setting_is_chosen_on_validation_figures(write):
    tables = [{"rows": "method", "choose_within": 0.0, "figures": "validation_gap"}]
    result = fairshift.study(write(grid={"fairness_weight": [0, 1, 3]}, tables=tables), jobs=1)
    fairest = result.results.loc[result.results["validation_gap"].idxmin()]
    expected = ["wfds", f"fairness_weight={fairest['fairness_weight']}"]
    assert result.summary["tables"][0]["rows"][0][:2] == expected


def test_a_table_of_areas_has_twenty_rows_and_scales_to_its_methods(write):
    grid = {"method": ["fedavg", "wfds"], "fairness_weight": [0.5, 2]}
    result = fairshift.study(write(grid=grid, tables=[{"kind": "areas"}]), jobs=1)
    (table,) = result.summary["tables"]
    assert table["columns"][3:] == ["fedavg", "wfds"]
    assert len(table["rows"]) == 20
    points = result.results.assign(error=lambda runs: 1 - runs["auroc"])[["error", "mean_distance"]]
    error, unfairness = ((points - points.min()) / (points.max() - points.min())).iloc[0]
    assert table["rows"][0][3] == f"{1 - (1 - error) * (1 - unfairness):.3f}"


def test_compare_gives_every_method_the_same_rows_and_marks_pooling(cli, table):
    flags = ["--site", "city", "--hold-out", "each", "--rounds", 2, "--set", "epochs=1"]
    flags += ["--budget", "eo=0.1", "--seeds", 1, "--jobs", 1, "--out", "out"]
    result = cli("compare", table, *ROLE_FLAGS, "--methods", "fedavg,constrained,erm", *flags)
    assert result.status == 0
    rows = json.loads(Path("out/summary.json").read_text())["tables"][0]["rows"]
    assert [row[1] for row in rows] == ["at the sites", "at the sites", "pooled"]
    tidy = pd.read_csv("out/results.csv")
    assert tidy.groupby("method")["hold_out"].agg(tuple).unique().tolist() == [
        ("Bergen", "Oslo", "Tromso")
    ]
    assert set(tidy["criterion"]) == {"eo"}
    judged = tidy[tidy["method"] == "constrained"]["budget_status"].value_counts()
    notes = json.loads(Path("out/summary.json").read_text())["tables"][0]["notes"]
    (note,) = (note for note in notes if note.startswith("constrained: the budget is"))
    assert judged.sum() == 3 and all(f"{one} in {count}" in note for one, count in judged.items())

    page = Page("out")
    assert "Outcome “hired” · groups by “sex”" in page.says()
    assert all(term in page.says("terms") for term in ("demographic parity", "equalized odds"))
    assert "dashed" not in page.says("curves")
    each = json.loads(Path("out/summary.json").read_text())["tables"][1]
    expected = tidy.sort_values("hold_out", kind="stable")
    assert [(*row[:2], row[3]) for row in each["rows"]] == [
        (run.hold_out, run.method, f"{run.accuracy:.3f}") for run in expected.itertuples()
    ]
    assert each["notes"][0] == "One seed."


def test_sites_are_found_as_the_runs_will_read_them():
    rows = applicants()
    rows.loc[::5, "hired"] = "withdrew"
    rows["count"] = (rows["city"] != "Oslo") * 1
    rows.to_csv("applicants.csv", index=False)
    content = BASE | {"negative": ["no", "withdrew"], "weight": "count", "hold_out": "each"}
    jobs, _ = expand(Study.of(content, {}, quick=False))
    assert [job.labels["hold_out"] for job in jobs] == ["Bergen", "Tromso"]


def test_labels_stay_text_in_tables(write):
    name = write(grid={"variant": {"=1+1": {}, "<script>|a_b": {"rounds": 1}}})
    folder = fairshift.study(name, jobs=1).folder
    assert (folder / "results.csv").read_text().splitlines()[1].startswith("'=1+1,")
    assert "<script>|" not in (folder / "report.html").read_text()
    table = Table(title="", columns=["a"], keys=1, rows=[[r"<b>|\input{x} 5%"]], notes=[])
    assert r"| \<b\>\|\\input{x} 5% |" in markdown(table)
    assert r"$<$b$>$$|$\textbackslash{}input\{x\} 5\% \\" in latex(table)


@pytest.mark.parametrize("name", shipped(superseded=True))
@pytest.mark.parametrize("quick", [False, True])
def test_shipped_studies_are_sound(name, quick, monkeypatch):
    monkeypatch.setattr("fairshift.studies.jobs._site_names", lambda settings: ["a", "b"])
    content = read_study(name)
    files = ["a.csv", "b.csv"] if name == "acs-areas" else ["a.csv"]
    study = Study.of(content, {} if "data" in content else {"data": files}, quick=quick)
    jobs, _ = expand(study.model_copy(update={"seeds": [0]}))
    check_views(study, jobs)
    assert jobs


@pytest.mark.drill
def test_ray_and_flower_give_the_figures_of_one_process(write):
    name = write(seeds=2, precision="float64")
    alone = fairshift.study(name, jobs=1, out="alone").results["cross_entropy"]
    spread = fairshift.study(name, jobs=2, out="spread")
    assert (spread.folder / "ray.log").exists()
    assert spread.results["cross_entropy"].tolist() == pytest.approx(alone.tolist(), abs=1e-9)
    flower = fairshift.study(write(precision="float64"), engine="flower", out="flower")
    assert flower.results["cross_entropy"].tolist() == pytest.approx([alone[0]], abs=1e-9)
