"""What --epsilon costs on Adult over five sites. It prints results/privacy-cost/tables.md.

A private run reports noisy figures. These are the true ones: the saved model's decisions on the
run's own test rows. The noise cannot be seeded, so each seed is run several times.
"""

import logging
import tempfile

import numpy as np
import pandas as pd
from encoded import show
from sklearn.metrics import roc_auc_score

import fairshift
from fairshift.datasets.presets import PRESETS
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from fairshift.sites.row_by_row import load_private_sites
from fairshift.sites.splits import Part

SEEDS, DRAWS, EPSILONS = range(5), 3, (0.3, 1, 3, 8)
NOISES = {"each site's own": {}, "shared by five": {"secure": True, "honest_sites": 5}}
ADULT = PRESETS["adult"].read()
FIGURES = "Accuracy", "AUROC", "Gap", "Smallest group's accuracy", "Its selection rate"
CLAIMS = "Status is met", "Accuracy and AUROC within their intervals"


def rows_tested(settings):
    if settings.epsilon:
        own = [
            site.rows[site.parts[site.rows] == Part.TEST] for site in load_private_sites(settings)
        ]
    else:
        own = [site.rows[site.parts(0) == Part.TEST] for site in load_sites(settings)]
    return ADULT.iloc[np.concatenate(own)]


def true_figures(**settings):
    with tempfile.TemporaryDirectory() as folder:
        run = fairshift.train("adult", out=f"{folder}/run", engine="stacked", **settings)
        rows = run.predict(rows_tested(resolve(run.settings).settings))
        test, verdict = run.metrics["test"], run.metrics["budget"]
    groups, right = rows[settings["sensitive"]], rows.prediction == rows.income
    rates = (rows.prediction == ">50K").groupby(groups).mean()
    smallest = groups.value_counts().idxmin()
    auroc = roc_auc_score(rows.income == ">50K", rows.score)
    true = right.mean(), auroc, np.ptp(rates), right[groups == smallest].mean(), rates[smallest]
    found = dict(zip(FIGURES, true, strict=True))
    return found | {
        "met": verdict["status"] == "met",
        "covered": np.mean(
            [
                test["intervals"][name][0] <= value <= test["intervals"][name][1]
                for name, value in (("accuracy", true[0]), ("auroc", auroc))
            ]
        ),
    }


def line(draws, **settings):
    runs = pd.DataFrame(true_figures(seed=seed, **settings) for seed in [*SEEDS] * draws)
    cells = [f"{runs[name].mean():.4f} ± {runs[name].std():.4f}" for name in FIGURES]
    return [*cells, f"{runs.Gap.max():.3f}", f"{runs.met.mean():.0%}", f"{runs.covered.mean():.0%}"]


def study(sensitive, budget, draws):
    task = {"sensitive": sensitive, "use_sensitive": True, "budget": budget}
    rows = [
        [f"{epsilon:g}", name, *line(draws, epsilon=epsilon, **task, **noise)]
        for name, noise in NOISES.items()
        for epsilon in EPSILONS
    ]
    rows.append(["none", "none", *line(1, method="rule", **task)])
    columns = ["ε", "Noise", *FIGURES, "Largest gap", *CLAIMS]
    title = f"Adult by {sensitive}, {budget}: mean ± sd of {len(SEEDS)} seeds, {draws} run(s) each"
    show(title, columns, rows)


if __name__ == "__main__":
    logging.getLogger("fairshift").setLevel(logging.ERROR)
    study("sex", "dp=0.02", DRAWS)
    study("race", "dp=0.05", 1)
