"""How often a rule fitted with --confidence 0.95 keeps its limit in the whole population."""

import argparse
from dataclasses import replace

import numpy as np
from encoded import show

from fairshift.criteria import Budget, by_rate
from fairshift.models.rule import Scored
from fairshift.postprocessing.goal import Goal
from fairshift.postprocessing.search import fit_rule

POPULATION, ROWS_A_GROUP = 200_000, 1500
BUDGETS = "dp=0.08", "eopp=0.12", "fpr=0.08", "eo=0.18", "ratio=0.8"


def population(groups):
    """The last group is twice the size of the first. Inputs show a person's group only in part."""
    random = np.random.default_rng(groups)
    sizes = np.linspace(1, 2, groups)
    group = random.choice(groups, POPULATION, p=sizes / sizes.sum())
    odds = sizes * np.exp(1.5 * random.normal(1.5 * np.eye(groups)[group]))
    memberships = odds / odds.sum(1, keepdims=True)
    logits = random.normal(memberships @ np.linspace(-1.3, 0.7, groups), 1.3)
    scores = 1 / (1 + np.exp(-logits))
    return Scored(scores, 2 * group + (random.random(POPULATION) < scores), groups, memberships)


def share_within(people, budget, draws):
    everyone, gaps = by_rate(people.by_cell(people.mass), budget.criterion), []
    for seed in range(draws):
        drawn = np.random.default_rng(seed).integers(
            POPULATION, size=ROWS_A_GROUP * people.group_count
        )
        rule = fit_rule(people[drawn], Goal(budget, confidence=0.95)).rule
        selected = by_rate(people.by_cell(people.decided(rule)), budget.criterion)
        gaps.append(budget.gap_of(selected / everyone))
    return f"{np.mean(np.array(gaps) <= budget.gap):.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=500)
    draws, table = parser.parse_args().draws, []
    for groups in (2, 4):
        estimated = population(groups)
        for how, people in {
            "known": replace(estimated, memberships=None),
            "estimated": estimated,
        }.items():
            shares = [share_within(people, Budget.parse(text), draws) for text in BUDGETS]
            table.append([f"{groups}, {how}", *shares])
    show(f"Draws of {draws} whose true gap is within the limit", ["Groups", *BUDGETS], table)
