"""A site without a verdict is given its true cause: in metrics.json, the terminal and the page."""

import json
from pathlib import Path

import pandas as pd
import pytest

import fairshift
from tests.report.pages import Page
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

pytestmark = pytest.mark.sweep
PEOPLE = applicants(400, seed=1)
WOMAN, HIRED = PEOPLE["sex"] == "f", PEOPLE["hired"] == "yes"
SITES = {
    "Whole": (PEOPLE, None, ""),
    "Men": (PEOPLE[~WOMAN], "one_group", "has rows of one group only"),
    "Refused": (PEOPLE[~HIRED], "one_label", "has one value of the label only"),
    "Hired": (PEOPLE[HIRED], "one_label", "has one value of the label only"),
    "Skewed": (
        PEOPLE[~(WOMAN & HIRED)],
        "no_positives",
        "has fewer than two groups with enough positive rows",
    ),
    "Kind": (
        PEOPLE[WOMAN | HIRED],
        "no_negatives",
        "has fewer than two groups with enough negative rows",
    ),
    "Small": (PEOPLE[:40], "small_groups", "has fewer than two groups of"),
}
TRAIN = ["--engine", "stacked", "--rounds", "3", "--use-sensitive"]


def file_of(*sites):
    rows = pd.concat([SITES[site][0].assign(city=site) for site in sites], ignore_index=True)
    rows.assign(risk=rows["skill"].rank(pct=True)).to_csv("rows.csv", index=False)
    return "rows.csv"


@pytest.fixture(params=["train", "adapt", "repair"])
def fit(request, cli):
    """Gives each of these sites its own rule, by one of the three commands."""

    def run(sites, *flags):
        command = [request.param, file_of(*sites)]
        if request.param == "adapt":
            run = fairshift.train(PEOPLE, **ROLES, **QUICK, method="fedavg", drop="city")
            command.insert(1, run.folder)
        else:
            command += ROLE_FLAGS + (TRAIN if request.param == "train" else ["--score", "risk"])
        result = cli(*command, "--site", "city", "--each-site", *flags, "--out", "out")
        assert result.status == 0, result.err
        return json.loads(Path("out/metrics.json").read_text()), result.out, Page(Path("out"))

    return run


def test_each_site_without_a_verdict_has_its_own_cause(fit):
    metrics, terminal, page = fit(SITES, "--budget", "eo=0.3")
    verdict, shown = metrics["budget"], dict(page.rows("site-verdicts"))
    assert {name: site["cause"] for name, site in verdict["sites"].items()} == {
        name: cause for name, (_, cause, _) in SITES.items()
    }
    assert set(verdict["unjudged_sites"]) == SITES.keys() - {"Whole"}
    for name, (_, cause, words) in SITES.items():
        assert not cause or any(row.startswith(f"{name} not judged: it {words}") for row in shown)
    for text in verdict["summary"], terminal:
        assert "Men, which has rows of one group only" in text
        assert "each of which has one value of the label only" in text
    assert "Small, which has fewer than two groups of --min-group people" in verdict["summary"]
    assert "large enough" not in page.says("verdict")


def test_one_label_is_no_obstacle_to_parity(fit):
    metrics, _, _ = fit(["Whole", "Refused"], "--budget", "dp=0.3")
    assert metrics["budget"]["unjudged_sites"] == []


def test_where_no_site_has_a_rule_the_page_blames_neither_rows_nor_scores(fit):
    metrics, terminal, page = fit(["Men", "Refused", "Hired"], "--budget", "eo=0.3")
    assert not metrics["budget"]["met"]
    for text in page.says("verdict"), terminal:
        assert "Men, which has rows of one group only" in text
        assert "rows enough" not in text and "share a score" not in text


def test_a_site_with_one_group_is_not_told_to_loosen_the_budget(fit):
    flags = "--budget", "dp=0.6", "--select", "0.3", "--confidence", "0.6", "--min-group", "10"
    metrics, terminal, page = fit(["Whole", "Men"], *flags)
    assert metrics["budget"]["sites"]["Men"]["cause"] == "one_group"
    assert (metrics["rule"]["confident"], metrics["rule"]["doubt"]) == (True, None)
    assert "oosen" not in terminal + page.source + json.dumps(metrics)


def test_a_confidence_without_two_groups_to_compare_says_that():
    rows = pd.concat([PEOPLE[~WOMAN], PEOPLE[WOMAN][:20]])
    run = fairshift.train(rows, **ROLES, **QUICK, budget="dp=0.3", confidence=0.8)
    assert (run.metrics["rule"]["confident"], run.metrics["rule"]["doubt"]) == (False, "no_groups")
    assert "oosen" not in json.dumps(run.metrics)


def test_a_group_that_was_lost_with_its_rows_is_not_blamed_on_the_column():
    rows = PEOPLE.assign(hired=PEOPLE["hired"].mask(WOMAN))
    lost = f"one group only .* {WOMAN.sum()} rows were left out: 'hired' is blank"
    with pytest.raises(fairshift.InputError, match=lost):
        fairshift.train(rows, **ROLES, **QUICK)


@pytest.mark.slow
def test_beside_a_held_out_site_the_others_are_said_to_have_validation_rows():
    sites = {name: applicants(400, seed).drop(columns="city") for seed, name in enumerate("abc")}
    settings = ROLES | QUICK | {"budget": "dp=0.05", "each_site": True, "use_sensitive": True}
    verdict = fairshift.train(sites, **settings, hold_out="c").metrics["budget"]
    assert verdict["where"][0] != "c"
    assert "validation rows" in verdict["summary"]
    assert "the test rows" not in verdict["summary"]
