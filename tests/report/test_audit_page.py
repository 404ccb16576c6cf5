import shlex

import pytest

import fairshift
from tests.auditing.groups import by_rates
from tests.report.pages import Page
from tests.support.tables import ROLES, applicants


@pytest.fixture
def scored():
    rows = applicants()
    return rows.assign(risk=rows["skill"].rank().floordiv(61) + 1, chosen=(rows["skill"] > 0) * 1)


def test_a_risk_scale_shows_what_needs_no_probabilities(scored):
    audit = fairshift.audit(scored, out="a", score="risk", threshold=6, site="city", **ROLES)
    page, test = Page("a"), audit.metrics["test"]
    assert f"The gap in the share selected is {test['demographic_parity_gap']:.3f}" in page.says()
    assert (
        f"The gap in missed cases and false alarms is {test['equalized_odds_gap']:.3f}"
        in page.says()
    )
    assert "Cross-entropyUndefined: the scores are not probabilities" in page.says("metrics")
    assert "Not measured: it needs scores that are probabilities" in page.says("calibration")
    assert "Bergen and Oslo" in page.says("shift")
    assert "Bound" not in page.says("shift")
    assert page.part("training") is None


def test_decisions_alone_are_judged_against_a_budget(scored):
    fairshift.audit(scored, out="a", prediction="chosen", site="city", budget="eo=0", **ROLES)
    page = Page("a")
    assert page.says("verdict").startswith("Budget missed")
    assert "Not measured: there are decisions, and no scores" in page.says("shift")


def test_tiny_groups_do_not_make_the_headline_and_the_next_command_runs(cli):
    by_rates(a=(400, 0.7), b=(400, 0.3), c=(40, 0.17), tiny=(8, 1)).to_csv("a.csv", index=False)
    flags = "--score", "score", "--sensitive", "group", "--budget", "dp=0.1", "--out", "a"
    result = cli("audit", "a.csv", *flags)
    page = Page("a")
    for text in (result.out, page.says()):
        assert "Budget missed between “a” and “c”, and in 2 more pairs" in text
        assert "the gap in the share selected is 0.525" in text
        assert "too small for it: “tiny” (8 rows)." in text
        assert "With the small groups that count, it is 0.825" in text
    pairs = [row[0] for row in page.rows("pairs")]
    assert pairs == ["a and c clearly", "a and b clearly", "b and c perhaps by chance"]
    assert page.rows("small")[0][0] == "tiny and c 8 rows"
    assert (page.part("metrics"), "undefined" in result.out) == (None, False)
    assert "Budget partial: it does not cover “tiny”" in cli(*next_command(page)).out


def test_a_budget_that_only_tiny_groups_miss_says_so_and_how_to_leave_them_out(cli):
    by_rates(a=(400, 0.5), b=(400, 0.48), tiny=(8, 1)).to_csv("a.csv", index=False)
    assert not fairshift.audit(
        "a.csv", out="a", score="score", sensitive="group", budget="dp=0.1"
    ).passed
    page = Page("a")
    assert "only because of groups too small to judge" in page.says("verdict")
    assert cli(*next_command(page)).status == 0


def test_each_attribute_and_what_has_moved_have_a_section_and_names_stay_text(scored):
    rows = scored.assign(sex=scored["sex"].map({"f": "<b>f", "m": "m"}))
    fairshift.audit(rows, out="<i>", score="skill", threshold=0, sensitive=["sex", "degree"])
    fairshift.audit(rows.assign(skill=rows["skill"] + 1), out="a", against="<i>")
    page = Page("a")
    assert page.says("moved").startswith("The decisions have moved since the audit “<i>”")
    before, now = ((rows["skill"] >= cut).mean() for cut in (0, -1))
    assert ["Share selected moved", f"{before:.1%}", f"{now:.1%}"] in page.rows("drift")
    assert len(page.rows("attributes")) == 2 + 3
    assert ("<b>f" in page.source, "“<i>" in page.source) == (False, False)


def next_command(page):
    return shlex.split(page.command("verdict"))[1:]
