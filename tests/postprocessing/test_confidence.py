"""A limit that holds for new people. experiments/confidence.py measures it at full size."""

from dataclasses import replace

import numpy as np
import pytest

from fairshift.criteria import Budget
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import fit_rule
from tests.postprocessing.problems import gap, people

SURE = Goal(Budget("dp", 0.05), confidence=0.95)


def test_two_groups_lose_the_normal_margin_of_a_difference():
    rows = people(4000)
    fitted = fit_rule(rows, SURE)
    share = rows.decided(fitted.rule).mean()
    margin = 1.96 * np.sqrt(share * (1 - share) * 2 / 2000)
    assert fitted.confident
    assert gap(rows, fitted.rule, SURE.budget) == pytest.approx(0.05 - margin, abs=0.002)


def test_too_few_rows_say_how_many_would_do():
    fitted = fit_rule(people(500), SURE)
    assert not fitted.confident
    assert 1500 < fitted.rows_needed < 3000
    assert fit_rule(people(fitted.rows_needed), SURE).confident


def test_repeated_people_and_uneven_weights_count_as_fewer_rows():
    rows, subjects = people(500), np.repeat(np.arange(500), 8)
    assert fit_rule(rows[subjects], SURE).confident
    assert not fit_rule(replace(rows[subjects], subjects=subjects), SURE).confident
    weights = np.where(np.arange(4000) < 400, 100.0, 1.0)
    assert not fit_rule(replace(people(4000), weights=weights), SURE).confident


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "groups", "estimated"),
    [("dp=0.1", 4, False), ("eopp=0.15", 2, True), ("ratio=0.8", 2, False), ("eo=0.2", 2, False)],
)
def test_the_limit_holds_in_the_population(text, groups, estimated):
    budget = Budget.parse(text)
    population, held = people(100_000, groups, estimated=estimated), []
    for seed in range(60):
        sample = population[np.random.default_rng(seed).integers(100_000, size=800 * groups)]
        fitted = fit_rule(sample, Goal(budget, confidence=0.95))
        held.append(fitted.confident and gap(population, fitted.rule, budget) <= budget.gap)
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("text", ["dp=0.05", "ratio=0.8", "eo=0.1"])
def test_too_few_rows_still_give_a_stricter_rule(text):
    rows, budget = people(500, 3), Budget.parse(text)
    sure, usual = (fit_rule(rows, Goal(budget, confidence=asked)) for asked in (0.95, None))
    assert sure.rows_needed
    assert gap(rows, sure.rule, budget) < gap(rows, usual.rule, budget)


def test_it_asks_for_no_more_rows_where_ties_are_to_blame():
    rows = people(2000)
    goal = Goal(Budget.parse("ratio=0.8"), confidence=0.95)
    # Only nobody and everybody are selected alike in both groups.
    rows = replace(rows, scores=np.where(rows.scores > 0.7, 0.8, 0.2))
    fitted = fit_rule(rows, goal)
    assert (fitted.confident, fitted.rows_needed) == (False, None)
