"""Inputs on which "Budget met" once stood above a table that said otherwise."""

import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import fairshift
from fairshift.criteria import Budget
from fairshift.metrics.compute import Meter
from fairshift.metrics.noisy import NoisyTally
from fairshift.metrics.tally import Tally
from fairshift.results.gaps import GapMeter
from tests.report.pages import Page
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
SCORED = {"score": "risk", "sensitive": "sex"}


def people(count, seed=0, offset=0.0):
    random = np.random.default_rng(seed)
    skill = random.normal(size=count)
    risk = expit(2 * skill + offset)
    hired = np.where(random.random(count) < risk, "yes", "no")
    sex = random.choice(["f", "m"], count)
    return pd.DataFrame({"skill": skill, "sex": sex, "risk": risk, "hired": hired})


def test_a_group_whose_few_positives_the_noise_hides_is_not_covered():
    others = people(4200, 1, offset=-7).assign(sex="x")
    rows = pd.concat([people(16_800), others]).drop(columns="risk")
    categories = {"sex": ["f", "m", "x"], "hired": ["no", "yes"]}
    schema = {"numbers": {"skill": [-3, 3]}, "categories": categories}
    sites = {f"site-{at}": rows[at::3] for at in range(3)}
    settings = {"schema": schema, "epsilon": 1, "budget": "eopp=0.1", "use_sensitive": True}
    verdict = fairshift.train(sites, **ROLES, **settings, engine="stacked", rounds=10).metrics[
        "budget"
    ]
    assert verdict["status"] != "met"
    assert [(one["group"], one["lacks"]) for one in verdict["left_out"]] == [("x", "positive_rows")]
    assert not verdict["left_out"][0]["within"]
    if verdict["status"] == "partial":
        assert "“x” has too few positive rows for the noise" in verdict["summary"]


def test_a_left_out_group_does_not_pass_by_its_noisy_rate():
    released = np.array([[[900, 100], [200, 800]]] * 2 + [[[1800, 200], [2, 8]]], float)
    noisy = NoisyTally.of_release(released, noise_std=20)
    exact = Tally.of_decisions(released.sum(-1), released[..., 1])
    gaps = GapMeter(Budget.parse("eopp=0.1"), Meter(["f", "m", "x"]), steering=[0, 1])
    assert [one.within for one in gaps.left_out(exact, exact.counts)] == [True]
    assert [one.within for one in gaps.left_out(noisy, noisy.counts)] == [False]


@pytest.mark.slow
def test_own_rules_on_a_rare_outcome_are_not_met_by_their_fitting_rows_alone():
    rows = people(2400, offset=-3.4).drop(columns="risk").assign(city=list("abcd") * 600)
    settings = {"select": 0.1, "budget": "eopp=0.05", "each_site": True, "use_sensitive": True}
    settings["min_group"] = 5  # At 30, these sites have too few positive rows for any rule.
    verdict = fairshift.train(rows, site="city", **ROLES, **QUICK, **settings).metrics["budget"]
    assert max(site["test"]["gap"] or 0 for site in verdict["sites"].values()) > 0.2
    assert verdict["status"] in ("missed", "inconclusive")


def test_a_threshold_under_every_unlabelled_score_is_missed():
    rows = people(4000).assign(risk=lambda rows: (300 + 550 * rows["risk"]).round())
    run = fairshift.repair(rows, **SCORED, threshold=0.5, budget="dp=0.05", confidence=0.95)
    verdict = run.metrics["budget"]
    assert (verdict["status"], verdict["met"]) == ("missed", False)
    assert "the same for everyone. It selects 100.0% of the rows." in verdict["summary"]


@pytest.mark.parametrize("risk", [0.1, 0.9])
def test_a_site_that_selects_nobody_or_everybody_is_missed(risk):
    rows = people(3000).assign(city=list("abc") * 1000)
    rows["risk"] = rows["risk"].mask(rows["city"] == "c", risk + rows["risk"] / 20)
    run = fairshift.repair(rows, **SCORED, site="city", each_site=True, budget="dp=0.2")
    verdict = run.metrics["budget"]
    assert run.metrics["sites"]["c"]["near_constant"]
    assert (verdict["status"], verdict["where"], verdict["met"]) == ("missed", ["c"], False)
    assert Page(run.folder).says("verdict").startswith("Budget missed: the model decides almost")


def test_a_capacity_that_tied_scores_cannot_fill_is_missed():
    rows = people(2000).assign(risk=lambda rows: rows["risk"].round())
    run = fairshift.repair(rows, **SCORED, select=0.1, budget="dp=0.05")
    verdict = run.metrics["budget"]
    assert (verdict["status"], verdict["met"]) == ("missed", False)
    assert "the rule selects 0.0%, and was to select 10.0%" in verdict["summary"]
    assert sum("10.0%" in warning for warning in run.metrics["warnings"]) == 1
    page = Page(fairshift.repair(rows, **SCORED, select=0.1).folder)
    assert page.says("verdict").startswith("The rule selects 0.0% of these rows, and was to")


@pytest.fixture(scope="module")
def two_sites(tmp_path_factory):
    """A run on two files. It leaves out the column `note`, which its fingerprint covers."""
    home = tmp_path_factory.mktemp("two-sites")
    for seed, name in enumerate(["north", "south"]):
        rows = applicants(2000, seed).drop(columns="city")
        rows.assign(note=[f"case {seed} {at}" for at in rows.index]).to_csv(
            home / f"{name}.csv", index=False
        )
    files = [home / "north.csv", home / "south.csv"]
    return fairshift.train(files, out=home / "run", **ROLES, **QUICK, budget="dp=0.2"), files


@pytest.mark.parametrize("form", ["copy", "frame", "shuffled and pooled", "adapted twice"])
def test_rows_that_trained_the_model_are_known_by_their_fingerprint(two_sites, form):
    run, files = two_sites
    data = shutil.copy(files[0], "copy.csv") if form == "copy" else pd.read_csv(files[0])
    if form == "shuffled and pooled":
        data = pd.concat(map(pd.read_csv, files)).sample(frac=1, random_state=0)
    if form == "adapted twice":
        run = fairshift.adapt(run, applicants(500, 7))
    metrics = fairshift.adapt(run, data, confidence=0.95).metrics
    assert (metrics["budget"]["status"], metrics["rule"]["confident"]) == ("inconclusive", False)
    assert "needs rows that the model has not seen" in metrics["budget"]["summary"]


def test_new_rows_under_a_training_files_name_are_new(table):
    run = fairshift.train(table, **ROLES, **QUICK, budget="dp=0.2")
    applicants(2000, 7).to_csv(table, index=False)
    verdict = fairshift.adapt(run, table, confidence=0.95).metrics["budget"]
    assert verdict["status"] == "met"
    assert "a partial overlap is not" in verdict["summary"]


@pytest.mark.parametrize("each_site", [False, True])
def test_a_group_that_the_run_has_seen_and_the_file_lacks_is_not_covered(each_site):
    run = fairshift.train(
        applicants(900, groups=("f", "m", "x")), **ROLES, **QUICK, budget="dp=0.2"
    )
    verdict = fairshift.adapt(run, applicants(2000, 7), site="city", each_site=each_site).metrics[
        "budget"
    ]
    assert verdict["summary"].startswith("Budget partial: it does not cover “x”")


def test_a_repair_is_met_once_it_leaves_room_for_chance_as_its_output_advises(cli):
    rows = people(4000)
    rows.assign(risk=rows["risk"] ** (1 + (rows["sex"] == "f"))).to_csv("rows.csv", index=False)
    flags = "--score", "risk", "--sensitive", "sex", "--budget", "dp=0.08"
    first = cli("repair", "rows.csv", *flags).out
    assert "Budget inconclusive: within the limit on these rows, and not yet shown" in first
    second = cli(*first.split("  fairshift ")[-1].split()).out
    assert "Budget met, with a confidence of 0.95" in second


@pytest.mark.parametrize("flags", [[], ["--each-site"]])
def test_the_closing_output_is_short_and_ends_with_its_one_verdict(cli, flags):
    rows = applicants(2000).assign(city=list("abcde") * 400)
    rows.loc[:4, "hired"] = None
    rows.to_csv("rows.csv", index=False)
    quick = "--engine", "stacked", "--rounds", 2, "--site", "city", "--budget", "dp=0.05"
    out = cli("train", "rows.csv", *ROLE_FLAGS, *quick, *flags).out
    closing = out.rpartition("round 2/2")[2].splitlines()[1:]
    assert len(closing) <= 40
    warnings = [line for line in out.splitlines() if line.startswith("Warning")]
    assert len(warnings) == len(set(warnings)) > 0
    assert out.count("\nBudget ") == 1
    assert out.split("\n\n")[-1].startswith("Budget ")
