"""How often a repair whose status is `met` keeps its limit in the whole population."""

import argparse
import itertools
import logging
import tempfile

import numpy as np
import pandas as pd
from encoded import show
from scipy.special import expit
from scipy.stats import norm

import fairshift
from fairshift.criteria import Budget, by_rate

ROWS_A_GROUP = 500, 2000, 5000, 20_000
BUDGETS = "dp=0.1", "eopp=0.12", "eo=0.18", "ratio=0.8"
QUANTILES = norm.ppf(np.arange(0.5, 4000) / 4000)


def people(means, deviates):
    """Two groups of equal size, whose scores are their true chances."""
    scores = expit(means[:, None] + 1.3 * deviates)
    return pd.DataFrame({"group": np.repeat(["a", "b"], scores.shape[1]), "risk": scores.ravel()})


def true_gap(run, budget, means):
    everyone = people(means, QUANTILES)
    chances = everyone["risk"].to_numpy().reshape(2, -1)
    selected = (run.predict(everyone)["prediction"].astype(int) == 1).to_numpy().reshape(2, -1)
    masses = np.stack([1 - chances, chances], axis=1)
    chosen, rows = (masses * selected[:, None]).sum(-1), masses.sum(-1)
    return budget.gap_of(by_rate(chosen, budget.criterion) / by_rate(rows, budget.criterion))


def repairs(rows, confidence, draws, folder):
    """For each that is not refused, whether it is met, and whether it is truly within its limit."""
    for seed, budget in zip(range(draws), itertools.cycle(BUDGETS), strict=False):
        random = np.random.default_rng([rows, seed])
        # From no gap to about three times the limit, so that some lie just beyond it.
        means = random.uniform(-0.5, 0.5) + np.array([0, random.uniform(0, 1.2)])
        sample = people(means, random.standard_normal((2, rows)))
        sample["outcome"] = (random.random(len(sample)) < sample["risk"]).astype(int)
        settings = {"label": "outcome", "budget": budget, "confidence": confidence}
        try:
            run = fairshift.repair(
                sample, score="risk", sensitive="group", out=folder, overwrite=True, **settings
            )
        except fairshift.InputError:
            continue
        limit = Budget.parse(budget)
        yield run.metrics["budget"]["status"] == "met", limit.allows(true_gap(run, limit, means))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=120)
    draws, table = parser.parse_args().draws, []
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home:
        for confidence, rows in itertools.product([None, 0.95], ROWS_A_GROUP):
            met, within = np.array(list(repairs(rows, confidence, draws, f"{home}/out"))).T
            shares = [f"{within[own].mean():.1%}" if own.any() else "" for own in (met, ~met)]
            table.append(
                [str(confidence or "none"), f"{rows:,}", f"{len(met)}", f"{met.sum()}", *shares]
            )
    headers = ["Confidence", "Rows a group", "Repairs", "Met", "Of those, within", "Of the others"]
    show("Repairs whose true gap is within the limit", headers, table)
