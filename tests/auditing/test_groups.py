"""Impact ratios, the pairs that make a gap, and audits with no labels."""

from itertools import combinations

import numpy as np
import pytest
from fairlearn.metrics import MetricFrame, equalized_odds_difference, selection_rate
from scipy.stats.contingency import relative_risk

from fairshift import InputError
from fairshift.metrics.intervals import for_group_ratios
from fairshift.pipeline.auditing.findings import measure
from fairshift.runs.file_settings import AuditSettings
from tests.auditing.groups import by_rates
from tests.support.tables import applicants

ROWS = applicants(1500, groups=list("abcd")).assign(
    chosen=lambda rows: rows["skill"] + rows["years"] / 4 > 3
)


def measured(rows, **settings):
    return measure(rows, AuditSettings.of(settings))


def rates(by, chosen=ROWS["chosen"]):
    return MetricFrame(
        metrics=selection_rate, y_true=chosen, y_pred=chosen, sensitive_features=ROWS[by]
    )


def test_each_group_is_held_against_the_most_selected_of_the_large_ones():
    rows = by_rates(a=(500, 0.3), b=(800, 0.5), tiny=(4, 1))
    test = measured(rows, score="score", sensitive="group")["test"]
    ratios = {name: group["impact_ratio"] for name, group in test["groups"].items()}
    assert (test["impact_reference"], ratios) == ("b", pytest.approx({"a": 0.6, "b": 1, "tiny": 2}))
    katz = relative_risk(150, 500, 400, 800).confidence_interval()
    assert test["groups"]["a"]["intervals"]["impact_ratio"] == pytest.approx(katz, abs=0.008)
    assert test["impact_ratio"] == pytest.approx(0.3)
    assert test["large_groups"]["impact_ratio"]["value"] == pytest.approx(0.6)

    turned = measured(rows, score="score", sensitive="group", favourable=0)["test"]
    assert turned["groups"]["b"]["impact_ratio"] == pytest.approx(0.5 / 0.7)


@pytest.mark.parametrize("truth", [(0.5, 0.5), (0.04, 0.1), (0.6, 0.95)])
def test_a_groups_interval_covers_its_true_ratio(truth):
    random, rows = np.random.default_rng(0), np.array([60.0, 300.0])
    ends = np.array(
        [for_group_ratios(random.binomial([60, 300], truth), rows, 1)[0] for _ in range(300)]
    )
    assert (
        (ends[:, 0] <= truth[0] / truth[1]) & (truth[0] / truth[1] <= ends[:, 1])
    ).mean() >= 0.92


def test_several_attributes_are_measured_together_and_each_alone():
    metrics = measured(ROWS, prediction="chosen", sensitive=["sex", "degree"])
    assert metrics["test"]["impact_ratio"] == pytest.approx(rates(["sex", "degree"]).ratio())
    assert list(metrics["attributes"]) == ["sex", "degree"]
    for column, own in metrics["attributes"].items():
        expected = rates(column).by_group
        found = {name: group["impact_ratio"] for name, group in own["groups"].items()}
        assert found == pytest.approx((expected / expected.max()).to_dict())


def test_the_pairs_over_an_equalized_odds_budget_are_fairlearns():
    found = measured(ROWS, prediction="chosen", label="hired", sensitive="sex", budget="eo=0.2")
    gaps = {}
    for pair in combinations("abcd", 2):
        own = ROWS[ROWS["sex"].isin(pair)]
        truth, by = own["hired"] == "yes", {"sensitive_features": own["sex"], "agg": "mean"}
        gaps[pair] = 2 * equalized_odds_difference(truth, own["chosen"], **by)
    expected = {pair: gap for pair, gap in gaps.items() if gap > 0.2}
    pairs = {
        tuple(sorted(one["groups"])): one["gap"] for one in found["budget"]["breaches"]["pairs"]
    }
    assert 0 < len(expected) < 6
    assert pairs == pytest.approx(expected)


def test_without_labels_only_what_needs_none_is_given_and_it_is_the_same():
    rows = ROWS.assign(risk=ROWS["skill"].rank(pct=True))
    settings = {"score": "risk", "sensitive": "sex", "site": "city", "budget": "dp=0.1"}
    without, labelled = measured(rows, **settings), measured(rows, label="hired", **settings)
    for ours, theirs in (
        (without["test"], labelled["test"]),
        (without["sites"]["Oslo"]["groups"]["a"], labelled["sites"]["Oslo"]["groups"]["a"]),
    ):
        numbers = {name: value for name, value in ours.items() if isinstance(value, float)}
        assert numbers == pytest.approx({name: theirs[name] for name in numbers})
        assert {"selection_rate", "impact_ratio"} <= numbers.keys() >= ours["intervals"].keys()
    assert without["test"]["undefined"]["accuracy"] == "there are no labels"
    assert (without["calibration"], without["shift"], without["warnings"]) == (None, None, [])


@pytest.mark.parametrize(
    ("budget", "status"),
    [("dp=0.21", 0), ("dp=0.19", 3), ("ratio=0.59", 0), ("ratio=0.61", 3), ("eo=1", 2)],
)
def test_without_labels_a_budget_sets_the_same_exit_statuses(cli, budget, status):
    by_rates(a=(100, 0.3), b=(100, 0.5)).to_csv("a.csv", index=False)
    result = cli("audit", "a.csv", "--score", "score", "--sensitive", "group", "--budget", budget)
    assert (result.status, "needs the true labels" in result.err) == (status, status == 2)


def test_without_labels_positive_names_a_value_of_the_decisions():
    rows = ROWS.assign(said=np.where(ROWS["chosen"], "hire", "reject"))
    with pytest.raises(InputError, match="which value of 'said' counts as positive"):
        measured(rows, prediction="said", sensitive="sex")
    with pytest.raises(InputError, match="name values of a label"):
        measured(rows, score="skill", threshold=0, sensitive="sex", positive="hire")
    test = measured(rows, prediction="said", sensitive="sex", positive="reject", favourable="hire")[
        "test"
    ]
    assert test["selection_rate"] == pytest.approx(1 - ROWS["chosen"].mean())
    assert test["impact_ratio"] == pytest.approx(rates("sex").ratio())


@pytest.mark.parametrize(("rate", "constant"), [(0, True), (0.01, False), (1, True)])
def test_without_labels_only_a_constant_model_is_called_so(rate, constant):
    metrics = measured(by_rates(a=(200, rate), b=(200, rate)), score="score", sensitive="group")
    assert metrics["test"]["near_constant"] == bool(metrics["warnings"]) == constant
