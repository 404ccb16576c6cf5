"""Several budgets, the gap in precision, the top of a ranking, and a reference group."""

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame
from sklearn.metrics import precision_score, recall_score

import fairshift
from fairshift import InputError
from fairshift.metrics import intervals
from fairshift.metrics.tally import Tally
from tests.auditing.groups import by_rates
from tests.auditing.monitoring import ROLES, SCHEMA, people
from tests.report.pages import Page

pytestmark = pytest.mark.sweep
SCORES = {"score": "score", "sensitive": "group"}


def scored(seed=0, rows=2000):
    """The scores of “b” are too high, so fewer of its selected are positive."""
    frame = people(seed, rows, weighted=True)
    return frame.assign(score=frame["x"] + (frame["group"] == "b"))


def test_all_budgets_must_hold_and_the_first_that_is_missed_leads(cli):
    by_rates(a=(2000, 0.2), b=(2000, 0.12)).to_csv("a.csv", index=False)
    flags = "audit", "a.csv", "--score", "score", "--sensitive", "group", "--budget", "dp=0.2"
    result = cli(*flags, "--budget", "ratio=0.8", "--out", "a")
    metrics = fairshift.audit(config="a/config.yaml").metrics
    assert [(one["criterion"], one["met"]) for one in metrics["budgets"]] == [
        ("dp", True),
        ("ratio", False),
    ]
    assert (result.status, metrics["budget"]) == (3, metrics["budgets"][1])
    assert metrics["budgets"][0]["summary"].startswith("Budget met")
    assert [row[1:] for row in Page("a").rows("verdict")] == [["0.080", "met"], ["0.600", "missed"]]
    assert cli(*flags, "--budget", "ratio=0.5").status == 0
    assert "one limit of each kind" in cli(*flags, "--budget", "dp=0.1").err
    limits = fairshift.audit("a.csv", against="a").metrics["drift"]["limits"]
    assert [one["standing"] for one in limits] == ["kept", "broken"]


def test_a_budget_that_is_met_does_not_lead_another_that_is_inconclusive():
    rows = by_rates(a=(200, 0.5), b=(200, 0.5))
    audit = fairshift.audit(rows, budget=["ratio=0.5", "dp=0.01"], **SCORES)
    assert [one["status"] for one in audit.metrics["budgets"]] == ["met", "inconclusive"]
    assert audit.metrics["budget"]["summary"].startswith("Budget inconclusive")
    assert audit.passed


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_gap_in_precision_is_fairlearns(weight):
    rows = scored()
    audit = fairshift.audit(
        rows, score="score", threshold=0.5, budget="ppv=0.05", weight=weight, **ROLES
    )
    expected = MetricFrame(
        metrics=precision_score,
        y_true=rows["y"],
        y_pred=rows["score"] >= 0.5,
        sensitive_features=rows["group"],
        sample_params={"sample_weight": rows[weight]} if weight else None,
    )
    test, verdict = audit.metrics["test"], audit.metrics["budget"]
    assert [verdict["test"]["gap"], test["precision_gap"]] == pytest.approx(
        [expected.difference()] * 2
    )
    assert test["precision"] == pytest.approx(expected.overall)
    assert (audit.passed, verdict["criterion"]) == (False, "ppv")
    assert "Where it says “1”, it is right for" in Page(audit.folder).says("verdict")


def test_the_interval_of_the_precision_gap_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    for _ in range(100):
        selected = random.multinomial(120, [0.1, 0.3, 0.3, 0.3]).reshape(2, 2)
        low, high = intervals.overall(Tally.of_decisions(selected + 50.0, selected))[
            "precision_gap"
        ]
        covered += low <= 0.75 - 0.5 <= high
    assert covered >= 90


def test_a_group_with_nobody_selected_has_no_precision_and_no_rule_takes_the_limit():
    rows = scored().assign(score=lambda rows: rows["score"].where(rows["group"] == "a", -9))
    audit = fairshift.audit(rows, score="score", threshold=0, budget="ppv=1", **ROLES)
    assert not audit.passed
    assert "fewer than two groups have anyone selected" in audit.metrics["budget"]["summary"]
    with pytest.raises(InputError, match="only an audit takes ppv"):
        fairshift.repair(rows, score="score", threshold=0, budget="ppv=0.1", **ROLES)
    with pytest.raises(InputError, match=r"ppv=0.1 compares error rates"):
        fairshift.audit(rows, threshold=0, budget=["dp=0.1", "ppv=0.1"], **SCORES)


def test_the_top_of_a_ranking_is_audited_in_one_file_across_sites_and_again():
    rows = scored()
    audit = fairshift.audit(rows, score="score", select=0.02, budget="dp=0.5", **ROLES)
    top = rows["score"].rank(ascending=False) <= 40
    test = audit.metrics["test"]
    assert test["recall"] == pytest.approx(recall_score(rows["y"], top))
    assert test["groups"]["b"]["selection_rate"] == pytest.approx(top[rows["group"] == "b"].mean())
    assert (test["near_constant"], audit.metrics["budget"]["status"]) == (False, "met")
    sites = {"p": rows[:900], "q": rows[900:]}
    across = fairshift.audit(sites, select=0.2, budget=["dp=0.9", "ratio=0.9"], **SCORES).metrics
    assert across["test"]["selection_rate"] == pytest.approx(0.2, abs=0.005)
    assert across["budget"]["criterion"] == "ratio"
    later = fairshift.audit(scored(1).assign(score=lambda rows: rows["score"] + 5), against=audit)
    assert later.metrics["test"]["selection_rate"] == pytest.approx(0.02)


def test_ties_at_the_top_are_decided_alike_with_a_warning():
    rows = by_rates(a=(500, 0.5), b=(500, 0.5)).round(0)
    warnings = fairshift.audit(rows, select=0.3, **SCORES).metrics["warnings"]
    assert warnings[0].startswith("The top 50.0% were audited, not 30.0%")


@pytest.mark.parametrize(
    "other", [{"threshold": 0.5}, {"prediction": "y"}, {"epsilon": 1, "schema": SCHEMA}]
)
def test_select_is_refused_beside_another_way_to_decide(other):
    with pytest.raises(InputError, match=r"leave out --|give --threshold"):
        fairshift.audit(scored(), select=0.1, **SCORES, **other)


def test_ratios_are_over_the_reference_group():
    rows = by_rates(a=(400, 0.6), b=(400, 0.3), c=(400, 0.15), none=(400, 0))
    test = fairshift.audit(rows, reference="B", **SCORES).metrics["test"]
    ratios = [group["impact_ratio"] for group in test["groups"].values()]
    assert (ratios, test["impact_reference"]) == (pytest.approx([2, 1, 0.5, 0]), "b")
    warnings = fairshift.audit(rows, reference="none", **SCORES).metrics["warnings"]
    assert any(one.startswith("No one in none gets the favourable") for one in warnings)
    with pytest.raises(InputError, match="'d', which is no group"):
        fairshift.audit(rows, reference="d", **SCORES)
    both = {"score": "score", "threshold": 0, "sensitive": ["group", "kind"], "reference": "a"}
    by_group = fairshift.audit(scored(), **both).metrics["attributes"]["group"]
    assert by_group["groups"]["b"]["impact_ratio"] > 1


def test_precision_and_a_reference_go_with_noise():
    schema = {"numbers": {"score": [-4, 5]}, "categories": {"group": ["a", "b"], "y": ["0", "1"]}}
    rows, asked = scored(rows=6000), ROLES | {"score": "score", "threshold": 0.5}
    asked |= {"budget": ["dp=0.9", "ppv=0.05"], "reference": "a"}
    exact = fairshift.audit(rows, **asked).metrics["budget"]["test"]["gap"]
    noisy = fairshift.audit(rows, epsilon=2, schema=schema, **asked).metrics
    low, high = noisy["budget"]["test"]["interval"]
    assert (low < exact < high, noisy["test"]["impact_reference"]) == (True, "a")
    with pytest.raises(InputError, match="'c', which is no group"):
        fairshift.audit(rows, epsilon=2, schema=schema, **asked | {"reference": "c"})


@pytest.mark.parametrize("command", [fairshift.audit, fairshift.repair])
def test_a_timeout_is_refused_where_no_site_is_waited_for(command, table):
    with pytest.raises(InputError, match="round_timeout would have no effect"):
        command(table, sensitive="sex", score="skill", budget="dp=0.1", round_timeout=5)
