"""Made-up people whose true chances and group probabilities are known."""

from itertools import permutations

import numpy as np
import pandas as pd

from fairshift.criteria import RATE_LABELS, by_rate, ratio
from fairshift.models.rule import Scored


def people(count, groups=2, *, seed=0, apart=2.0, bias=-0.5, estimated=False):
    """Scores are calibrated, and rise with the group. `apart` is how well inputs show the group."""
    random = np.random.default_rng(seed)
    group = random.integers(groups, size=count)
    evidence = apart * (
        apart / 2 * np.eye(groups)[group] + random.normal(size=(count, groups)) / 2**0.5
    )
    memberships = np.exp(evidence - evidence.max(1, keepdims=True))
    memberships /= memberships.sum(1, keepdims=True)
    logits = bias + memberships @ np.linspace(-1, 1, groups) + 1.3 * random.normal(size=count)
    scores = 1 / (1 + np.exp(-logits))
    cells = 2 * group + (random.random(count) < scores)
    return Scored(scores, cells, groups, memberships if estimated else None)


def table(rows):
    """As a user has them. The score is `x`, and the label `y`."""
    groups = np.array(list("abcdefgh"))[rows.groups]
    return pd.DataFrame({"x": rows.scores, "group": groups, "y": rows.cells % 2})


def rates(rows, decisions, criterion):
    selected, everyone = rows.by_cell(rows.mass * decisions), rows.by_cell(rows.mass)
    return ratio(by_rate(selected, criterion), by_rate(everyone, criterion))


def gap(rows, rule, budget):
    return budget.gap_of(rates(rows, rows.decided(rule), budget.criterion))


def expected_accuracy(rows, decisions):
    return np.mean(decisions * rows.scores + (1 - decisions) * (1 - rows.scores))


def linear_programme(rows, budget, select=None):
    """The expected accuracy of the best thresholds, if each group may draw its own by lot."""
    from scipy.optimize import linprog

    scores, members = rows.scores, rows.groups == np.arange(rows.group_count)[:, None]
    # A variable for each row: the chance that its group's threshold is that row's score.
    decisions = (scores >= scores[:, None]) & (rows.groups == rows.groups[:, None])
    counted = members * RATE_LABELS[budget.criterion][0, rows.cells % 2]
    means = counted / counted.sum(1, keepdims=True) @ decisions.T
    top, room = (budget.limit, 0) if budget.kind == "ratio" else (1, budget.limit)
    pairs = [top * a - b for a, b in permutations(means, 2)]
    left, right = [*pairs, *members], [room] * len(pairs) + [1] * len(members)
    capacity = {"A_eq": [decisions.mean(1)], "b_eq": [select]} if select else {}
    best = linprog(decisions @ (1 - 2 * scores), left, right, **capacity)
    return expected_accuracy(rows, best.x @ decisions)
