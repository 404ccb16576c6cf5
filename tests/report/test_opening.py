import pytest

from tests.report.pages import FAIR, UNFAIR, Page, run_folder, tally, words


def test_it_says_how_accurate_how_fair_and_how_sure():
    said = Page(run_folder({"a": UNFAIR})).says()
    assert "right on 80.0% of 800 test rows" in said
    assert "0.80095%: 0.771 to 0.826" in said
    assert "It predicts “yes” for 50.0% of “m” and 20.0% of “f”" in said
    assert "The gap in the share selected is 0.300" in said
    assert "more than chance would explain" in said


def test_a_gap_of_zero_is_not_taken_for_proof_of_fairness():
    said = Page(run_folder({"a": FAIR})).says()
    assert "neither prove a gap nor rule out one as large as 0.0" in said
    assert "more than chance" not in said


def test_the_criterion_decides_which_rates_are_told():
    said = Page(run_folder({"a": UNFAIR}, criterion="eo")).says()
    assert "it says so for 80.0% of “m” and 50.0% of “f”" in said
    assert "wrongly says so for 20.0% of “m” and 10.0% of “f”" in said
    assert "The gap in missed cases and false alarms is 0.400" in said


def test_gaps_that_cancel_between_sites_are_not_hidden():
    often, seldom = (100, 70, 100, 90), (100, 10, 100, 30)
    said = Page(run_folder({"a": tally(often, seldom), "b": tally(seldom, often)})).says()
    assert "The gap in the share selected is 0.000" in said
    assert "The least fair site is “a”, with a gap of 0.600" in said


def test_a_near_constant_model_is_flagged_wherever_its_gaps_appear():
    never = tally((100, 0, 100, 0), (100, 0, 100, 0))
    page = Page(run_folder({"a": never, "b": never}))
    assert "decides almost the same for everyone, so it is of little use" in page.says()
    assert "near constant" in page.says("metrics")
    assert "near constant" in page.rows("sites")[1][0]
    assert "undefined no row selected" in page.says("groups")


def test_a_gap_that_rests_on_a_tiny_group_says_so():
    sites = {"a": tally((500, 50, 500, 400), (500, 90, 500, 400), (2, 2, 3, 3))}
    page = Page(run_folder(sites, ["f", "m", "x"]))
    assert "49.0% of “m” and 45.0% of “f”" in page.says("verdict")
    assert "The gap in the share selected is 0.040" in page.says("verdict")
    assert "“x” (5 rows). With all groups, the gap in the share selected is 0.550" in page.says()
    assert "Too small to judge" in page.says("warnings")


def test_an_undefined_gap_gives_its_reason_and_no_number():
    page = Page(run_folder({"a": tally((1, 0, 1, 1), (2, 0, 0, 0))}, criterion="eopp"))
    reason = "fewer than two groups have positive rows"
    assert f"The gap in missed cases is undefined ({reason})." in page.says()
    assert [f"Equal opportunity gapUndefined: {reason}.", "undefined"] in page.rows("metrics")
    assert "undefined no positive rows" in page.says("groups")


@pytest.mark.parametrize(
    ("selection", "test", "heading", "warns"),
    [
        (FAIR, FAIR, "Budget met On", False),
        (FAIR, UNFAIR, "Budget missed on the test rows", True),
        (FAIR, tally((100, 20, 100, 80), (100, 27, 100, 87)), "Budget inconclusive: the", True),
        (UNFAIR, FAIR, "Budget missed On the rows that the model was chosen on", True),
    ],
)
def test_a_budget_is_judged_once(selection, test, heading, warns):
    page = Page(run_folder({"a": test}, budget="dp=0.05", fitted=[selection]))
    assert page.says("verdict").startswith(heading)
    assert ("warning" in page.part("verdict").get("class")) == warns
    assert words(page.root).count(heading.partition(" On")[0]) == 1
