"""Rules for known groups, against exact solutions."""

from dataclasses import replace

import numpy as np
import pytest

from fairshift.criteria import Budget
from fairshift.models.rule import Rule, Scored
from fairshift.postprocessing.asking import together
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import RuleSearch, fit_rule
from fairshift.postprocessing.worth import Bins
from fairshift.queries.scores import ScoreHistogram
from tests.postprocessing.problems import expected_accuracy, gap, linear_programme, people, rates

DP = Budget("dp", 0.05)


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("text", ["dp=0.03", "eopp=0.05", "fpr=0.03", "ratio=0.9"])
def test_a_rule_is_as_accurate_as_the_linear_programme(text, groups):
    budget = Budget.parse(text)
    for seed in range(3):
        rows = people(150 * groups, groups, seed=seed)
        rule = fit_rule(rows, Goal(budget, aim=1)).rule
        assert budget.allows(gap(rows, rule, budget))
        assert expected_accuracy(rows, rows.decided(rule)) > linear_programme(rows, budget) - 0.002


@pytest.mark.parametrize(
    ("groups", "count", "limit"), [(2, 300, 0.05), (2, 300, 0.15), (3, 150, 0.2)]
)
def test_equalized_odds_matches_an_exhaustive_search(groups, count, limit):
    budget = Budget("eo", limit)
    for seed in range(4):
        rows = people(count, groups, seed=seed)
        gains, both_rates = 0, []
        for group in range(groups):
            own = rows[rows.groups == group]
            decisions = own.scores >= np.r_[own.scores, 2][:, None]
            along_own_axis = (-1,) + (1,) * group
            gains = gains + (decisions @ (2 * own.scores - 1)).reshape(along_own_axis)
            both = [decisions[:, own.cells % 2 == label].mean(1) for label in (0, 1)]
            both_rates.append([rate.reshape(along_own_axis) for rate in both])
        gaps = sum(
            np.ptp(np.broadcast_arrays(*rate), axis=0) for rate in zip(*both_rates, strict=True)
        )
        best = np.mean(1 - rows.scores) + gains[gaps <= limit].max() / count

        rule = fit_rule(rows, Goal(budget, aim=1, min_group=1)).rule
        assert budget.allows(gap(rows, rule, budget))
        assert expected_accuracy(rows, rows.decided(rule)) > best - 0.002


def test_a_rule_that_needs_no_change_is_one_threshold():
    fitted = fit_rule(people(500), Goal(Budget("dp", 0.9), threshold=0.3))
    assert fitted.rule == fitted.unlimited == Rule(threshold=0.3)


def test_an_adverse_label_turns_the_ratio_round():
    rows = people(4000, bias=-1.5)
    rule = fit_rule(rows, Goal(Budget.parse("ratio=0.9").turned(True), aim=1)).rule
    spared = 1 - rates(rows, rows.decided(rule), "dp")
    assert spared.min() / spared.max() == pytest.approx(0.901, abs=0.001)


@pytest.mark.parametrize("text", [None, "dp=0.02", "eopp=0.05", "ratio=0.9", "eo=0.1"])
def test_a_capacity_is_filled(text):
    rows, budget = people(1500, 3, bias=-2.8), text and Budget.parse(text)
    rule = fit_rule(rows, Goal(budget, select=0.15, aim=1, min_group=1)).rule
    assert rows.decided(rule).mean() == pytest.approx(0.15, abs=0.003)
    assert budget.allows(gap(rows, rule, budget)) if budget else not rule.cuts
    if text and text != "eo=0.1":
        best = linear_programme(rows, budget, 0.15)
        assert expected_accuracy(rows, rows.decided(rule)) > best - 0.002


def test_a_tiny_group_does_not_steer():
    rows = people(3000)
    with_one = Scored(np.r_[rows.scores, 0.9], np.r_[rows.cells, 5], 3)
    fitted = fit_rule(with_one, Goal(DP))
    assert fitted.steering == [0, 1]
    *others, own = fitted.rule.cuts
    assert others == pytest.approx(fit_rule(rows, Goal(DP)).rule.cuts, abs=0.002)
    assert own == pytest.approx(np.take(others, rows.groups).mean())
    shared = Rule(threshold=0.5, cuts=[0.1, 0.2, 0.3])
    alone = fit_rule(with_one[with_one.groups != 1], Goal(DP, fallback=shared))
    assert (alone.rule, alone.steering) == (shared, [])


def test_ties_give_the_nearest_useful_rule_and_not_a_constant():
    # Above each cut, the groups have 90, 50 and 20, and 60, 30 and 5 of 100 rows.
    scores = np.repeat([1, 2, 3, 4] * 2, [10, 40, 30, 20, 40, 30, 25, 5]).astype(float)
    rows = Scored(scores, np.repeat([0, 2], 100), 2)
    rule = fit_rule(rows, Goal(Budget("dp", 0.02), threshold=2.5)).rule
    assert gap(rows, rule, DP) == pytest.approx(0.1)
    assert 0.2 < rows.decided(rule).mean() < 0.6


@pytest.mark.parametrize("distort", [lambda s: s**4, lambda s: np.log(s / (1 - s)) * 50 + 600])
def test_labels_undo_a_distortion_of_the_scores(distort):
    rows = people(5000)
    distorted = replace(rows, scores=distort(rows.scores))
    rule = fit_rule(distorted, Goal(DP, calibrate=True, cost=0.5)).rule
    best = expected_accuracy(rows, rows.decided(fit_rule(rows, Goal(DP)).rule))
    assert expected_accuracy(rows, distorted.decided(rule)) > best - 0.002


def test_a_weight_counts_like_repeated_rows():
    rows = people(600)
    times = 1 + 4 * (rows.scores < 0.3) * (rows.groups == 1)
    weighted = fit_rule(replace(rows, weights=times * 0.01), Goal(DP)).rule
    assert weighted == fit_rule(rows[np.repeat(np.arange(600), times)], Goal(DP)).rule
    assert weighted != fit_rule(rows, Goal(DP)).rule


def test_64_groups():
    rows = people(20_000, 64, apart=5)
    assert gap(rows, fit_rule(rows, Goal(DP)).rule, DP) <= 0.04 + 1e-9


def test_the_frontier_trades_accuracy_for_the_gap():
    rows = people(3000)
    bins = Bins.of(rows.scores, 0.5)
    search = RuleSearch(
        Goal(DP), bins, ScoreHistogram(edges=bins.edges, criterion="dp").answer(rows)
    )
    points = together(dict(enumerate(one.run() for one in search.frontier())), None).values()
    assert all(gap(rows, point.rule, DP) <= point.limit for point in points)
    assert (np.diff([expected_accuracy(rows, rows.decided(one.rule)) for one in points]) > 0).all()


@pytest.mark.parametrize("estimated", [False, True])
def test_any_small_problem_gets_a_rule(estimated):
    random = np.random.default_rng(0)
    for seed in range(40):
        count, groups = random.choice([3, 20, 200]), random.integers(2, 5)
        rows = people(count, groups, seed=seed, bias=random.choice([-6, 0, 4]), estimated=estimated)
        rows = replace(rows, scores=rows.scores.round(random.choice([0, 1, 9])))
        goal = Goal(
            Budget.parse(random.choice(["dp=0", "dp=0.1", "eopp=0.1", "eo=0.1", "ratio=1"])),
            select=random.choice([None, 0.2]),
            confidence=random.choice([None, 0.9]),
            calibrate=random.choice([False, True]),
            min_group=1,
        )
        rule = Rule.model_validate_json(fit_rule(rows, goal).rule.model_dump_json())
        assert rows.decided(rule).shape == (count,)
