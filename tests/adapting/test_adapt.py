import shutil
from pathlib import Path

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, equal_opportunity_difference, selection_rate

import fairshift
from fairshift import InputError
from tests.support.tables import QUICK, ROLES, applicants

pytestmark = pytest.mark.sweep
STORED = Path(__file__).parents[1] / "stored/format-1"
NEW = applicants(2000, seed=1).assign(city="Molde")
NEW["years"] += 2 * (NEW["sex"] == "m")
UNLABELLED = NEW.drop(columns="hired")


def rates(decided, **sample_params):
    chosen = decided["prediction"] == "yes"
    by = {"sensitive_features": decided["sex"], "sample_params": sample_params}
    return MetricFrame(metrics=selection_rate, y_true=chosen, y_pred=chosen, **by)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    def trained(**settings):
        own = {"site": "city", "rounds": 6, "local_steps": 6} | settings
        return fairshift.train(
            applicants(900), out=tmp_path_factory.mktemp("run"), **ROLES | QUICK | own
        )

    return trained


@pytest.fixture(scope="module")
def run(train):
    return train(method="rule", budget="dp=0.05", each_site=True)


@pytest.fixture(scope="module")
def wfds(train):
    return train(method="wfds", fairness_weight=0.01)


def test_a_new_site_needs_no_labels_and_the_run_is_left_alone(run, cli):
    UNLABELLED.to_csv("molde.csv", index=False)
    before = contents(run.folder)
    result = cli("adapt", run.folder, "molde.csv", "--out", "molde")
    assert (result.status, "within the limit on these rows" in result.out) == (0, True)
    assert contents(run.folder) == before

    adapted = fairshift.load("molde")
    old, new = run.predict(NEW), adapted.predict(NEW.drop(columns=["sex", "city"]))
    gap = rates(new.assign(sex=NEW["sex"])).difference()
    assert gap <= 0.05 < rates(old).difference()
    assert adapted.metrics["test"]["demographic_parity_gap"] == pytest.approx(gap)
    assert adapted.metrics["test"]["accuracy"] is None
    assert new["score"].equals(old["score"])
    assert fairshift.adapt(config="molde/config.yaml").metrics == adapted.metrics


def test_another_budget_replaces_the_runs_and_an_adapted_folder_adapts_again(run):
    loose = fairshift.adapt(run, NEW, budget="ratio=0.6")
    tight = fairshift.adapt(loose, NEW, budget="eopp=0.02")
    assert 0.6 <= rates(loose.predict(NEW)).ratio() < 0.8
    truth, chosen = NEW["hired"] == "yes", tight.predict(NEW)["prediction"] == "yes"
    assert equal_opportunity_difference(truth, chosen, sensitive_features=NEW["sex"]) <= 0.02
    assert tight.metrics["budget"]["cost"]["accuracy"] == pytest.approx((truth == chosen).mean())


def test_the_two_model_files_are_all_that_a_site_needs(run):
    Path("copy").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(run.folder / name, "copy")
    with pytest.raises(InputError, match="no budget to keep"):
        fairshift.adapt("copy", UNLABELLED)
    alone, whole = (
        fairshift.adapt("copy", UNLABELLED, budget="dp=0.05"),
        fairshift.adapt(run, UNLABELLED),
    )
    assert alone.predict(NEW).equals(whole.predict(NEW))


def test_a_model_with_no_second_head_gets_thresholds_and_says_that_it_needs_the_group(wfds):
    adapted = fairshift.adapt(wfds, UNLABELLED, budget="dp=0.03")
    assert "needs sex" in adapted.metrics["warnings"][0]
    assert rates(adapted.predict(NEW)).difference() <= 0.03
    with pytest.raises(InputError, match="no column 'sex'"):
        adapted.predict(NEW.drop(columns="sex"))


def test_a_run_of_format_1_hands_on_its_budget():
    adapted = fairshift.adapt(STORED / "finished", UNLABELLED)
    assert (adapted.settings["budget"], adapted.settings["min_group"]) == ("dp=0.2", 30)
    assert rates(adapted.predict(NEW)).difference() <= 0.2


def test_a_file_of_several_sites_keeps_a_rule_for_each(run):
    rows = UNLABELLED.assign(city=np.repeat(["Molde", "Alta", "Vik"], [1000, 980, 20]))
    rows.loc[rows["city"] == "Alta", "years"] -= 4 * (rows["sex"] == "m")
    adapted = fairshift.adapt(run, rows)
    decided = adapted.predict(rows)
    assert all(
        rates(decided[rows["city"] == city]).difference() <= 0.05 for city in ("Molde", "Alta")
    )
    assert adapted.metrics["budget"]["unjudged_sites"] == ["Vik"]


def test_a_capacity_is_filled_within_the_budget(run):
    decided = fairshift.adapt(run, UNLABELLED, select=0.15).predict(NEW)
    assert rates(decided).overall == pytest.approx(0.15, abs=0.005)
    assert rates(decided).difference() <= 0.05


def test_weights_steer_the_rule_and_the_verdict(wfds):
    rows = UNLABELLED.assign(w=np.where((NEW["sex"] == "m") & (NEW["skill"] > 0), 5, 1))
    weighted = fairshift.adapt(wfds, rows, budget="dp=0.03", weight="w")
    decided = weighted.predict(rows)
    gap = rates(decided, sample_weight=rows["w"]).difference()
    assert gap <= 0.03 < rates(decided).difference()
    assert weighted.metrics["budget"]["test"]["gap"] == pytest.approx(gap)


def test_labels_that_only_some_rows_have_do_not_choose_the_rows(run):
    partly = NEW.assign(hired=NEW["hired"].where(NEW["skill"] > 0))
    metrics = fairshift.adapt(run, partly).metrics
    assert (metrics["test"]["rows"], metrics["labelled"]) == (2000, False)
    assert any("The labels were not used" in warning for warning in metrics["warnings"])


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        (UNLABELLED, {"budget": "eo=0.1"}, "Add the column 'hired' .* or limit dp or ratio"),
        (NEW.assign(hired="no"), {"budget": "eo=0.1"}, "needs rows of both outcomes"),
        (NEW.drop(columns="sex"), {}, "no column 'sex'"),
        (
            NEW.query("sex == 'm'"),
            {},
            "two groups in 'sex' with at least 30 rows each. Add rows of f",
        ),
        (NEW[:40], {}, "or lower --min-group"),
        (NEW[:300], {"confidence": 0.95}, r"300 rows are too few .* About [\d,]+ like them would"),
        (NEW[:40], {"select": 0.01}, "At least 100 would do"),
        (NEW.drop(columns="city"), {"each_site": True}, "no column 'city'"),
        (NEW, {"sensitive": "degree"}, "A run keeps its sensitive"),
        (NEW, {"select": 0.2, "threshold": 0.3}, "leave out --threshold"),
        (NEW, {"rounds": 3}, "no setting 'rounds'"),
    ],
)
def test_what_is_lacking_is_named_and_nothing_is_written(run, rows, settings, message):
    with pytest.raises(InputError, match=message):
        fairshift.adapt(run, rows, out="new", **settings)
    assert not Path("new").exists()


@pytest.mark.parametrize("inside", ["", "adapted"])
def test_the_source_is_no_place_to_write(run, inside):
    Path("link").symlink_to(run.folder)
    with pytest.raises(InputError, match="is never changed"):
        fairshift.adapt(run, NEW, out=Path("link", inside), overwrite=True)


@pytest.mark.usefixtures("no_report")
def test_the_capacity_of_constrained_is_inherited(train):
    run = train(method="constrained", budget="dp=0.05", select=0.2)
    decided = fairshift.adapt(run, NEW).predict(NEW)
    assert rates(decided).overall == pytest.approx(0.2, abs=0.01)


@pytest.mark.usefixtures("no_report")
def test_the_verdict_on_constrained_tests_its_capacity():
    """Half of the rows share the highest score, so no threshold selects 30%."""
    rows = applicants(1500)
    rows = rows[["sex", "hired"]].assign(skilled=(rows["skill"] > 0).astype(int))
    settings = {"method": "constrained", "budget": "dp=0.3", "select": 0.3, "rounds": 6}
    verdict = fairshift.train(rows, **ROLES | QUICK | settings).metrics["budget"]
    assert (verdict["status"], verdict["test"]["off_capacity"]) == ("missed", True)
    assert verdict["reason"] == "off_capacity"
    assert "was to select 30" in verdict["summary"]
