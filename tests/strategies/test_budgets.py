from dataclasses import replace

import numpy as np
import pytest

import fairshift
from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.strategies.constrained import Constrained
from tests.support.federations import federation_of, feedback_of, tally_of
from tests.support.tables import ROLES, applicants

pytestmark = pytest.mark.sweep
TRAINED = ROLES | {"engine": "stacked", "rounds": 30, "local_steps": 4}


@pytest.mark.parametrize("criterion", ["dp", "eopp", "fpr", "eo"])
def test_the_sites_prices_add_up_to_the_global_penalty(criterion):
    random = np.random.default_rng(0)
    scores, cells = random.random(300), random.integers(6, size=300)
    counts = np.bincount(cells).reshape(1, 3, 2)
    method, federation = Constrained(budget=f"{criterion}=0.1"), federation_of(counts)
    state = method.start(federation)
    state["multipliers"] = random.random(state["multipliers"].shape)
    prices = method.instruct(state, federation, 1)["prices"].ravel()

    def rate(group, labels):
        return scores[(cells // 2 == group) & np.isin(cells % 2, labels)].mean()

    compared = {"dp": [[0, 1]], "eopp": [[1]], "fpr": [[0]], "eo": [[0], [1]]}[criterion]
    expected = 0
    for (choice, one, other), multiplier in np.ndenumerate(state["multipliers"]):
        differences = [rate(one, labels) - rate(other, labels) for labels in compared]
        expected += multiplier * sum(
            d * s for d, s in zip(differences, (1, (-1) ** choice), strict=False)
        )
    assert (prices[cells] * scores).mean() == pytest.approx(expected)


def test_multipliers_rise_when_violated_and_fall_to_zero_when_not():
    rows = np.full((1, 2, 2), 50)
    method = Constrained(budget="dp=0.1", multiplier_step=2, aim=1)
    federation = federation_of(rows, server_optimizer="average")
    unfair = feedback_of(tally_of(rows, np.array([[[30, 40], [10, 20]]])))
    state = method.update(method.start(federation), federation, unfair)
    # A gap of 0.4 is 0.3 too wide, and two equal groups divide the step by 4.
    assert state["multipliers"].ravel() == pytest.approx([0, 0.15, 0, 0])
    fair = feedback_of(tally_of(rows, rows // 2))
    # The overshoot halves the step. The same slack then comes again, and the step grows.
    for expected in (0.125, 0.09125, 0.0456875, 0, 0):
        state = method.update(state, federation, fair)
        assert state["multipliers"].ravel() == pytest.approx([0, expected, 0, 0])


@pytest.mark.parametrize("method", ["constrained", "thresholds"])
@pytest.mark.parametrize(
    ("budget", "options"),
    [
        ("dp=0.05", {"site": "sex"}),
        ("eo=0.1", {"use_sensitive": True}),
        ("eopp=0.05", {}),
        ("dp=0.15", {"sensitive": ["sex", "degree"], "use_sensitive": True, "rounds": 60}),
    ],
)
def test_a_budget_is_met_by_a_useful_model(method, budget, options):
    rows = applicants(3000)
    run = fairshift.train(rows, **TRAINED | options, method=method, budget=budget)
    verdict = run.metrics["budget"]
    assert verdict["met"]
    assert verdict["selection"]["gap"] <= verdict["limit"]
    assert run.metrics["test"]["accuracy"] > 0.7


def test_a_budget_combines_with_wfds():
    options = {"pgd_steps": 2, "smoothing": 0.2, "budget": "dp=0.05"}
    assert fairshift.train(applicants(2000), **TRAINED, **options).metrics["budget"]["met"]


def test_a_missed_budget_is_said_plainly(cli, table):
    flags = ["--label", "hired", "--sensitive", "sex", "--engine", "stacked", "--rounds", "2"]
    result = cli("train", table, *flags, "--budget", "eo=0.001", "--out", "run")
    assert "Budget missed" in result.out
    assert fairshift.load("run").metrics["budget"]["met"] is False


def test_a_budget_that_only_a_constant_model_meets_is_said_plainly():
    rows = applicants(1000)
    rows["hired"] = np.where((rows["sex"] == "m") & (rows["skill"] > -2), "yes", "no")
    rows["years"] += 100 * (rows["sex"] == "m")
    rows = rows[(rows["sex"] == "m") | (rows["skill"] > 0.5)]
    verdict = fairshift.train(rows, **TRAINED, method="thresholds", budget="dp=0").metrics["budget"]
    assert not verdict["met"]
    assert "missed: the model decides almost the same" in verdict["summary"]


def test_a_budget_that_the_test_rows_refute_is_a_warning():
    far = applicants(1500, seed=1)
    far["skill"] += 3 * (far["sex"] == "m")
    sites = {"near": applicants(1500), "far": far}
    settings = {"engine": "stacked", "rounds": 10, "method": "thresholds", "hold_out": "far"}
    metrics = fairshift.train(sites, **ROLES, **settings, budget="dp=0.05").metrics
    assert metrics["budget"]["met"]
    assert metrics["budget"]["refuted"]
    assert any("Budget missed at “far”" in warning for warning in metrics["warnings"])


def test_a_group_too_small_to_judge_is_named():
    rows = applicants(1000)
    rows.loc[:11, "sex"] = "x"
    verdict = fairshift.train(rows, **TRAINED | {"rounds": 3}, budget="dp=0.1").metrics["budget"]
    assert verdict["small_groups"] == [one["group"] for one in verdict["left_out"]] == ["x"]


def test_group_thresholds_decide_at_prediction_time_and_need_the_attribute():
    rows = applicants(2000)
    run = fairshift.train(rows, **TRAINED, method="thresholds", budget="dp=0.02")
    assert any("needs sex at prediction time" in warning for warning in run.metrics["warnings"])
    selected = (run.predict(rows)["prediction"] == "yes").groupby(rows["sex"]).mean()
    assert abs(selected["f"] - selected["m"]) < 0.05
    with pytest.raises(fairshift.InputError, match="no column 'sex'"):
        run.predict(rows.drop(columns="sex"))


def merit_of(selected, round_number=50, rows=((900, 100), (900, 100)), **settings):
    rows = np.array([rows])
    feedback = replace(feedback_of(tally_of(rows, np.array([selected]))), round=round_number)
    federation = federation_of(rows, rounds=100, **settings)
    return Constrained(budget="dp=0.02").merit(federation, feedback)


def test_a_useful_near_miss_beats_a_near_constant_model_and_a_wider_miss():
    within, near = merit_of([[20, 60], [20, 50]]), merit_of([[20, 70], [15, 50]])
    far, near_constant = merit_of([[40, 90], [5, 40]]), merit_of([[0, 2], [0, 2]])
    assert within == pytest.approx(1 - (40 + 90) / 2000)
    assert within > near > far > near_constant


def test_a_barely_trained_round_is_never_kept():
    assert merit_of([[20, 60], [20, 50]], round_number=24) is None


def test_the_threshold_says_which_errors_count():
    few, many = [[10, 30]] * 2, [[200, 80]] * 2
    assert merit_of(few) > merit_of(many)
    assert merit_of(few, threshold=0.1) < merit_of(many, threshold=0.1)


def test_a_group_under_min_group_steers_nothing():
    rows, selected = np.array([[[50, 50]] * 2 + [[0, 1]]]), np.array([[[5, 40]] * 2 + [[0, 1]]])
    method, federation = Constrained(budget="dp=0.05"), federation_of(rows, rounds=3)
    feedback = replace(feedback_of(tally_of(rows, selected)), round=3)
    assert not method.update(method.start(federation), federation, feedback)["multipliers"].any()
    assert method.merit(federation, feedback) == pytest.approx(171 / 201)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_constrained_meets_a_tight_budget_over_three_groups_as_well_as_a_rule(seed):
    task = {"sensitive": "age:30,50", "use_sensitive": True, "budget": "dp=0.01", "seed": seed}
    constrained, rule = (
        workflow.results_of(resolve(task | {"method": method}))
        for method in ("constrained", "rule")
    )
    assert constrained["budget"]["met"]
    assert constrained["test"]["accuracy"] > rule["test"]["accuracy"] - 0.01
