"""Rules over estimated groups, and fitting from the sums of several sites."""

from dataclasses import replace

import numpy as np
import pytest

from fairshift.criteria import Budget
from fairshift.postprocessing.asking import together
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.quadratic import minimise
from fairshift.postprocessing.search import RuleSearch, fit_rule
from fairshift.postprocessing.worth import Bins
from fairshift.queries.query import Request
from fairshift.queries.scores import ScoreHistogram
from tests.postprocessing.problems import expected_accuracy, gap, people

BUDGETS = ["dp=0.02", "ratio=0.9", "eopp=0.03", "fpr=0.02", "eo=0.06"]


@pytest.mark.parametrize("groups", [2, 4])
@pytest.mark.parametrize("text", BUDGETS)
def test_the_true_groups_meet_the_limit_though_the_estimate_is_too_sure(text, groups):
    rows, budget = people(6000, groups, estimated=True), Budget.parse(text)
    too_sure = rows.memberships**2 / (rows.memberships**2).sum(1, keepdims=True)
    rows = replace(rows, memberships=too_sure)
    rule = fit_rule(rows, Goal(budget)).rule
    assert rule.estimates_group
    assert 0.6 * budget.gap < gap(rows, rule, budget) <= budget.gap
    assert 0.3 < rows.decided(rule).mean() < 0.5


@pytest.mark.parametrize("text", BUDGETS)
def test_a_sure_estimate_is_as_good_as_knowing(text):
    rows, goal = people(6000, 3, apart=8, estimated=True), Goal(Budget.parse(text))
    rules = [fit_rule(one, goal).rule for one in (rows, replace(rows, memberships=None))]
    estimated, known = (expected_accuracy(rows, rows.decided(rule)) for rule in rules)
    assert estimated > known - 0.002


def test_a_capacity_holds_on_fresh_rows():
    rows, fresh = (people(20_000, bias=-3, seed=seed, estimated=True) for seed in (0, 1))
    budget = Budget("dp", 0.02)
    rule = fit_rule(rows, Goal(budget, select=0.15)).rule
    assert 0.14 < fresh.decided(rule).mean() < 0.16
    assert budget.allows(gap(rows, rule, budget))


@pytest.mark.parametrize("heads", [0, 3])
def test_sums_over_sites_give_the_rule_of_the_pooled_rows_in_few_exchanges(heads):
    rows, goal = people(5000, 3, estimated=bool(heads)), Goal(Budget("eo", 0.06))
    bins, exchanges = Bins.fixed(goal.threshold), []

    def fit(sites):
        def total(asked):
            exchanges.append(len(sites))
            answers = [asked.answer(site) for site in sites]
            assert {name: one.shape for name, one in answers[0].items()} == asked.shapes(
                Request(queries=[], sites=[], groups=3)
            )
            return {name: sum(answer[name] for answer in answers) for name in answers[0]}

        sums = total(ScoreHistogram(edges=bins.edges, criterion="eo"))
        searches = {0: RuleSearch(goal, bins, sums, heads).run()}
        return together(searches, lambda asks: {0: [total(asks[0][0].query)]})[0].rule

    pooled, federated = fit([rows]), fit([rows[rows.groups == group] for group in range(3)])
    assert federated.cuts == pytest.approx(pooled.cuts, abs=1e-5)
    assert goal.budget.allows(gap(rows, federated, goal.budget))
    assert exchanges.count(3) <= (9 if heads else 1)


def test_a_quadratic_programme_worked_by_hand():
    # The point of x + y <= 1, y >= 0 that is nearest (3, 1).
    left, right = np.array([[1.0, 1], [0, -1]]), np.array([1.0, 0])
    point, multipliers = minimise(np.eye(2), np.array([-3.0, -1]), left, right)
    assert [*point, *multipliers] == pytest.approx([1, 0, 2, 1], abs=1e-6)


@pytest.mark.slow
def test_a_near_miss_is_preferred_to_selecting_almost_no_one():
    rows = people(12_000, 40, estimated=True, apart=4)
    assert rows.decided(fit_rule(rows, Goal(Budget("eo", 0.1))).rule).mean() > 0.05
