"""The box that opens a page, and the sites and frontier that bear it out."""

import pytest

from tests.report.pages import FAIR, UNFAIR, Page, run_folder, tally, tips
from tests.support.results import results_of

LARGE = tally(*[(5000, 1000, 5000, 4000)] * 2)
NEVER = tally((900, 0, 100, 2), (900, 0, 100, 2))
RULE = {"group": "estimated", "threshold": 0.5, "fitted_on": [], "own_rules": [], "frontier": []}
RULE |= dict.fromkeys(["select", "confidence", "confident"])
FORMAT_1_KEYS = "criterion", "limit", "test", "small_groups", "met", "selection", "summary"


def page_of(sites, *, chosen=FAIR, held_out=(), budget="dp=0.05", format_1=False, **stored):
    evidence = {"budget": budget, "fitted": [chosen], "held_out": held_out}
    if format_1:
        verdict = results_of(sites, **evidence)["budget"]
        stored["budget"] = {key: verdict[key] for key in FORMAT_1_KEYS}
    return Page(run_folder(sites, stored=stored, **evidence))


@pytest.mark.parametrize("format_1", [False, True])
def test_a_held_out_site_over_the_limit_comes_first_with_its_cause_and_remedy(format_1):
    page = page_of({"iowa": FAIR, "utah": UNFAIR}, held_out=["utah"], format_1=format_1)
    said = page.says("verdict")
    assert said.startswith("Budget missed at “utah”, where the model never trained")
    assert "is 0.300, against a limit of 0.05" in said
    assert "true outcomes differ more there, by 0.250 against 0.000" in said
    assert page.command("verdict").startswith("fairshift adapt ")
    assert page.says().index(said) < page.says().index("AUROC")


def test_a_held_out_site_is_named_also_where_training_missed_the_budget():
    said = page_of({"iowa": FAIR, "utah": UNFAIR}, chosen=UNFAIR, held_out=["utah"]).says("verdict")
    assert said.startswith("Budget missed On the rows that the model was chosen on")
    assert "It clearly misses the limit at “utah”: 0.300" in said


def test_a_held_out_site_of_one_group_tests_nothing():
    women = tally((100, 20, 100, 80), (0, 0, 0, 0))
    said = page_of({"iowa": FAIR, "utah": women}, held_out=["utah"]).says("verdict")
    assert said.startswith("Budget inconclusive: the test rows cannot check it")
    assert "fewer than two groups have rows" in said


def test_outcomes_are_not_blamed_where_they_are_alike():
    shifted = tally((100, 5, 100, 50), (100, 40, 100, 95))
    said = page_of({"iowa": FAIR, "utah": shifted}, held_out=["utah"]).says("verdict")
    assert "Likely cause: its people differ" in said


def test_a_site_that_the_total_hides_is_named_and_drawn_against_the_limit():
    page = page_of({"large": LARGE, "small": UNFAIR})
    assert page.says("verdict").startswith("Budget met over all sites, but not at “small”")
    assert page.command("verdict").endswith("config.yaml --method rule --each-site")
    assert [row[0] for row in page.rows("site-verdicts")] == [
        "small missed",
        "large within the limit",
    ]
    drawn = page.part("site-verdicts")
    assert [dot.get("cx") for dot in drawn.iter("circle")] == ["75.0%", "0.0%"]
    assert {line.get("x1") for line in drawn.findall(".//*[@class='limit']")} == {"12.5%"}


def test_a_ratio_is_told_and_drawn_as_a_ratio():
    page = page_of({"large": LARGE, "small": UNFAIR}, budget="ratio=0.8")
    assert "It clearly misses the limit at “small”: 0.400" in page.says("verdict")
    assert [dot.get("cx") for dot in page.part("site-verdicts").iter("circle")] == [
        "40.0%",
        "100.0%",
    ]


@pytest.mark.parametrize(
    ("chosen", "tested", "changes", "heading", "flags"),
    [
        (UNFAIR, UNFAIR, {}, "Budget missed On", "--method rule"),
        (UNFAIR, UNFAIR, {"rule": RULE}, "Budget missed On", "yaml --use-sensitive"),
        (FAIR, UNFAIR, {}, "Budget missed on", "rule --confidence 0.9 --set set_aside=0.3"),
        (NEVER, NEVER, {}, "Budget missed: the model", None),
    ],
)
def test_each_failure_has_its_own_next_step(chosen, tested, changes, heading, flags):
    page = page_of({"a": tested}, chosen=chosen, **changes)
    assert page.says("verdict").startswith(heading)
    command = page.command("verdict")
    assert command.endswith(flags) if flags else command is None


def test_a_rare_outcome_that_is_never_predicted_leads_to_class_weights():
    rarely = tally(*[(9000, 0, 1000, 80)] * 2)
    page = Page(run_folder({"a": rarely}))
    assert page.says("verdict").startswith("The model decides almost the same for everyone")
    assert page.command("verdict").endswith("--set class_weight=balanced")


def test_without_a_budget_it_gives_the_direction_or_says_that_none_is_proven():
    assert Page(run_folder({"a": UNFAIR})).says("verdict").startswith("“m” gets “yes” more often")
    said = Page(run_folder({"a": UNFAIR}, criterion="eopp")).says("verdict")
    assert said.startswith("The model misses more true “yes” for “f” than for “m”")
    page = Page(run_folder({"a": FAIR}))
    assert page.says("verdict").startswith("No gap between the groups is proven")
    assert page.command("verdict") is None


def test_it_does_not_deny_every_gap_beside_one_that_is_proven():
    selected_alike = tally((300, 110, 100, 90), (100, 10, 300, 190))
    said = Page(run_folder({"a": selected_alike}, criterion="dp")).says("verdict")
    assert said.startswith("No gap in the share selected is proven")


def test_the_frontier_marks_the_chosen_point_and_names_the_budget_behind_each_other():
    points = [(0.016, 0.02, 0.75), (0.16, 0.15, 0.81), (None, 0.3, 0.83)]
    frontier = [
        {
            "limit": limit,
            "gap": gap,
            "accuracy": accuracy,
            "balanced_accuracy": 0.7,
            "selection_rate": 0.5,
        }
        for limit, gap, accuracy in points
    ]
    page = page_of({"a": FAIR}, rule=RULE | {"frontier": frontier})
    assert [row[:3] for row in page.rows("frontier")] == [
        ["dp=0.02", "0.020", "0.750"],
        ["dp=0.05 this run", "0.000", "0.800"],
        ["dp=0.2", "0.150", "0.810"],
        ["no limit", "0.300", "0.830"],
    ]
    assert tips(page.chart("Accuracy against"))[-1].endswith("gap 0, Accuracy 0.8")
    again, refitted = page.commands("frontier")
    assert again.endswith("config.yaml --budget dp=0.02")
    assert refitted.endswith("people.csv --budget dp=0.02")
