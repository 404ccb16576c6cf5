import pytest

import fairshift
from tests.report.pages import Page
from tests.support.tables import ROLES, applicants


@pytest.fixture
def scored():
    rows = applicants()
    return rows.assign(risk=rows["skill"].rank().floordiv(61) + 1, chosen=(rows["skill"] > 0) * 1)


def test_a_risk_scale_shows_what_needs_no_probabilities(scored):
    audit = fairshift.audit(scored, out="a", score="risk", threshold=6, site="city", **ROLES)
    page, test = Page("a"), audit.metrics["test"]
    assert f"The demographic parity gap is {test['demographic_parity_gap']:.3f}" in page.says()
    assert f"The equalized odds gap is {test['equalized_odds_gap']:.3f}" in page.says()
    assert "Cross-entropyUndefined: the scores are not probabilities" in page.says("figures")
    assert "Not measured: it needs scores that are probabilities" in page.says("calibration")
    assert "Bergen and Oslo" in page.says("shift")
    assert "Bound" not in page.says("shift")
    assert page.part("training") is None


def test_decisions_alone_are_judged_against_a_budget(scored):
    fairshift.audit(scored, out="a", prediction="chosen", site="city", budget="eo=0", **ROLES)
    page = Page("a")
    assert page.says("verdict").startswith("Budget not met")
    assert "Not measured: there are decisions, and no scores" in page.says("shift")
