"""Fairlearn's ExponentiatedGradient on pooled rows: the mark for the federated methods to reach.

It gets the rows, encoding and five folds of a fairshift run with seed 0, and prints Markdown.
"""

import argparse

import numpy as np
from encoded import ACS, EncodedRows, show
from fairlearn import metrics, reductions
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from fairshift.plan import resolve
from fairshift.sites.splits import Part

TASKS = {
    "COMPAS by sex": {"data": "compas", "budget": "eo=0.04"},
    "COMPAS by race": {"data": "compas", "sensitive": "race", "budget": "dp=0.02"},
    "Adult by sex": {"data": "adult", "budget": "dp=0.02"},
    "Adult by sex, withheld": {"data": "adult", "budget": "dp=0.02", "use_sensitive": False},
}
SHARED = {"clients": 5, "partition": "dirichlet:0.5", "folds": 5, "use_sensitive": True}


def mark(plan):
    criterion, limit = plan.method.limit()
    rows, scored = EncodedRows(plan), []
    for fold in range(plan.settings.folds):
        inputs, labels, groups, _ = rows.take(fold, [Part.TRAIN, Part.VALIDATION])
        # Fairlearn bounds each group's distance from the overall rate, and each rate apart.
        larger = max(groups.mean(), 1 - groups.mean())
        constraint = (
            reductions.DemographicParity(difference_bound=limit * larger)
            if criterion == "dp"
            else reductions.EqualizedOdds(difference_bound=limit * larger / 2)
        )
        model = reductions.ExponentiatedGradient(LogisticRegression(solver="liblinear"), constraint)
        model.fit(inputs, labels, sensitive_features=groups)
        inputs, labels, groups, _ = rows.take(fold, [Part.TEST])
        scored.append([labels, model.predict(inputs, random_state=fold), groups])
    labels, decisions, groups = np.concatenate(scored, axis=1)
    if criterion == "dp":
        gap = metrics.demographic_parity_difference(labels, decisions, sensitive_features=groups)
    else:
        gap = 2 * metrics.equalized_odds_difference(
            labels, decisions, sensitive_features=groups, agg="mean"
        )
    return accuracy_score(labels, decisions), balanced_accuracy_score(labels, decisions), gap


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acs", help="one file of ACSIncome rows with a `state` column")
    if acs := parser.parse_args().acs:
        TASKS["ACS by sex"] = ACS | {"data": acs, "drop": "state", "budget": "dp=0.02"}
    table = [
        [name, task["budget"], *(f"{figure:.3f}" for figure in mark(resolve(SHARED | task)))]
        for name, task in TASKS.items()
    ]
    show(
        "Fairlearn, pooled rows", ["Task", "Budget", "Accuracy", "Balanced accuracy", "Gap"], table
    )
