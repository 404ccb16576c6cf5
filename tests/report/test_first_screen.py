"""What a reader who knows neither the field nor this program needs a page to say."""

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.notices import Notice
from fairshift.report.wording import roughly, times
from tests.auditing.groups import by_rates
from tests.privacy.private_runs import PRIVATE
from tests.report.pages import UNFAIR, Page, run_folder, words
from tests.support.tables import QUICK, ROLES, applicants

SCORES = {"score": "score", "sensitive": "group"}


def tiles(page):
    found = page.root.findall(".//dl[@class='tiles']/div")
    return {words(tile.find("dt")): words(tile.find("dd")) for tile in found}


def test_the_title_names_the_outcome_and_each_tile_says_what_it_is():
    page = Page(run_folder({"a": UNFAIR}))
    assert words(page.root.find(".//h1")) == "A model's decisions on “hired”, in people"
    assert "How well the scores rank people" in tiles(page)["AUROC"]
    assert "The least favoured group's chance" in tiles(page)["Impact ratio"]


def test_the_direction_of_the_ratio_is_said_to_be_assumed_until_it_is_given():
    rows = applicants().rename(columns={"hired": "reoffended"})
    roles = ROLES | {"label": "reoffended", "score": "skill", "threshold": 0}
    assumed = tiles(Page(fairshift.audit(rows, **roles).folder))["Impact ratio"]
    assert assumed.endswith("Assumes that people want “yes”. If not, add --favourable no.")
    assert "Assumes" not in Page(fairshift.audit(rows, favourable="no", **roles).folder).source


@pytest.mark.parametrize("budget", [None, "dp=0.1"])
def test_with_small_groups_a_gap_has_one_value_and_one_interval(budget):
    rows = by_rates(a=(400, 0.7), b=(400, 0.3), tiny=(8, 1))
    rows["y"] = np.random.default_rng(0).random(len(rows)) < rows["score"]
    audit = fairshift.audit(rows, label="y", positive="True", budget=budget, **SCORES)
    page, large = Page(audit.folder), audit.metrics["test"]["large_groups"]
    interval = "{:.3f} to {:.3f}".format(*large["demographic_parity_gap"]["interval"])
    assert tiles(page)["Demographic parity gap"].startswith(f"0.40095%: {interval}")
    listed = next(row for row in page.rows("metrics") if row[0].startswith("Demographic"))
    assert listed[1] == f"0.400{interval}0.700 with all groups"
    if budget:
        assert page.rows("pairs")[0][1] == f"0.400 ({interval})"


def test_a_private_page_opens_with_its_epsilon_and_shows_no_empty_fingerprint():
    page = Page(fairshift.train(applicants(2000), engine="stacked", **PRIVATE).folder)
    assert "privacy ε = 1: one row can make any result at most about 2.7 times" in page.says()
    assert "e^ε, about 2.7 times" in page.says("privacy")
    assert sum(float(row[1][:-1]) for row in page.rows("privacy")) == pytest.approx(100, abs=0.2)
    assert "fingerprint" not in page.says("repeat")
    assert "a run with epsilon does not release it" in page.says("calibration")


def test_e_to_the_epsilon_never_reads_as_1():
    assert [times(one) for one in (0.01, 0.1, 3, 1000)] == [
        "about 1.010 times",
        "about 1.11 times",
        "about 20 times",
        "over a million times",
    ]


def test_the_thresholds_on_a_page_repeat_the_decisions():
    rows = by_rates(a=(500, 0.6), b=(500, 0.3))
    rows["score"] = 1 - 2e-5 * (1 - rows["score"])
    run = fairshift.repair(rows, threshold=0.99999, budget="dp=0.05", **SCORES)
    shown = {row[0]: float(row[-1]) for row in Page(run.folder).rows("groups")}
    decided = rows["score"] >= rows["group"].map(shown)
    assert decided.tolist() == (run.predict(rows)["prediction"] == 1).tolist()
    assert [roughly(one) for one in (0.999985, 0.999994, 0.51234)] == [
        "0.999985",
        "0.999994",
        "0.5123",
    ]


def test_a_capacity_leads_with_precision_and_recall():
    rows = applicants(2000)
    run = fairshift.repair(rows, score="skill", select=0.1, budget="dp=0.02", **ROLES)
    page, decided = Page(run.folder), run.predict(rows)
    found = pd.crosstab(decided["prediction"], rows["hired"])["yes"]
    precision = found["yes"] / (decided["prediction"] == "yes").sum()
    assert list(tiles(page))[:2] == ["Precision", "Recall"]
    assert page.rows("verdict")[0][1:3] == [f"{precision:.1%}", f"{found['yes'] / found.sum():.1%}"]
    assert "ccuracy" not in page.says()


def test_commands_in_a_warning_are_set_as_code_and_users_backticks_stay():
    warnings = [Notice.of("counts_people"), Notice.of("one_group", column="`<b>` --x")]
    page = Page(run_folder({"a": UNFAIR}, warnings=warnings))
    assert "share of rows that predict selects" in page.says("warnings")
    assert "'`<b>` --x' has one group" in page.says("warnings")


@pytest.mark.slow
def test_a_comparison_gives_a_verdict_its_methods_their_warnings_and_the_limit():
    settings = ROLES | QUICK | {"budget": "dp=0.2", "seeds": 1, "jobs": 1, "rounds": 12}
    result = fairshift.compare(applicants(6000), methods=["fedavg", "thresholds"], **settings)
    page, runs = Page(result.folder), result.results.set_index("method")
    assert page.says("verdict").startswith("Budget met by thresholds")
    assert page.rows("verdict") == [
        [method, f"{run['gap']:.3f}", f"{run['accuracy']:.1%}", status]
        for (method, run), status in zip(runs.iterrows(), ["not aimed at", "met"], strict=True)
    ]
    assert (
        "thresholds: The rule is a threshold for each group, so the model needs sex" in page.says()
    )
    assert [row[0] for row in page.rows("methods")] == ["fedavg", "thresholds"]
    assert "limit" in page.root.find(".//figure").itertext()
