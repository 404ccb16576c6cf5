"""Limits beside privacy: a rule at each site, audits across sites, and `constrained`.

It prints results/limits-with-privacy/tables.md. The figures of a private run are the true ones, on
its own test rows. The noise cannot be seeded, so they differ from one call to the next.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from encoded import ACS, show
from privacy_cost import rows_tested
from scipy import special, stats

import fairshift
from fairshift.plan import resolve

STATES = ["ak", "de", "ia", "in", "la", "me", "mo", "nc", "nh", "nv", "or", "sc", "ut", "wy"]
SITES, ROWS, AUDITS, SHIFT = 5, 30_000, 100, 0.4
ROLES = {"label": "y", "sensitive": "group"}
SCHEMA = {"numbers": {"chance": [0, 1]}, "categories": {"group": ["a", "b"], "y": ["0", "1"]}}
THRESHOLDS = {"chance": 0.5, "decile": 6, "points": 575}


def own_rules(acs, folder):
    files = [next(acs.glob(f"{state}.csv*")) for state in STATES]
    codes = [word for name in ACS["categorical"] for word in ("--categorical", name)]
    draft = [
        sys.executable,
        "-m",
        "fairshift",
        "schema",
        *files,
        *codes,
        "--out",
        folder / "s.yaml",
    ]
    subprocess.run(draft, check=True, capture_output=True)
    settings = ACS | {
        "schema": folder / "s.yaml",
        "epsilon": 1,
        "secure": True,
        "engine": "stacked",
    }
    settings |= {"budget": "dp=0.05", "each_site": True, "use_sensitive": False}
    lines = []
    for honest in 1, len(STATES):
        runs = []
        for seed in range(3):
            out = folder / f"acs-{honest}-{seed}"
            fairshift.train(files, out=out, seed=seed, honest_sites=honest, **settings)
            tests = {one: fairshift.load(out / "sites" / one).metrics["test"] for one in STATES}
            gaps = pd.Series({one: own["demographic_parity_gap"] for one, own in tests.items()})
            accuracy = np.mean([own["accuracy"] for own in tests.values()])
            runs.append([accuracy, gaps.mean(), gaps.max(), gaps["ut"]])
        lines.append([str(honest), *(f"{one:.3f}" for one in np.mean(runs, 0))])
    columns = ["honest_sites", "Mean accuracy", "Mean state's gap", "Worst state's", "Utah's"]
    show("A rule at each of 14 states, epsilon 1, dp=0.05: means of 3 runs", columns, lines)


def population(seed):
    """Logits are normal, and higher by SHIFT in one group, so the true gap is known."""
    random = np.random.default_rng(seed)
    group = random.random(ROWS) < 0.3
    chance = special.expit(random.normal(size=ROWS) + SHIFT * group)
    rows = pd.DataFrame({"group": np.where(group, "b", "a"), "chance": chance})
    rows["y"] = (random.random(ROWS) < chance).astype(int)
    rows["decile"], rows["points"] = np.ceil(10 * chance), (300 + 550 * chance).round()
    return rows, {f"site-{at}": rows[at::SITES] for at in range(SITES)}


def audits(folder):
    def tested(data, **settings):
        audit = fairshift.audit(data, out=folder / "audit", overwrite=True, **ROLES, **settings)
        return audit.metrics["test"]

    (rows, sites), lines = population(0), []
    for score, threshold in THRESHOLDS.items():
        one, five = (
            tested(data, score=score, threshold=threshold, secure=data is sites)
            for data in (rows, sites)
        )
        rates = "rows", "selection_rate", "true_positive_rate", "false_positive_rate"
        same = all(one["groups"][g][k] == five["groups"][g][k] for g in "ab" for k in rates)
        lines.append([score, "yes" if same else "no", f"{abs(one['auroc'] - five['auroc']):.1e}"])
    columns = ["Scores", "Counts and rates are the pooled file's", "AUROC differs by"]
    show(f"An audit of {ROWS:,} made-up rows in five files, with --secure", columns, lines)

    private = {"score": "chance", "secure": True, "epsilon": 1, "schema": SCHEMA}
    found = (tested(population(seed)[1], **private) for seed in range(AUDITS))
    low, high = np.transpose([one["intervals"]["demographic_parity_gap"] for one in found])
    truth = stats.norm.cdf(SHIFT) - 0.5
    line = [f"{np.mean((low <= truth) & (truth <= high)):.0%}", f"{max(high - low):.3f}"]
    title = f"The same with --epsilon 1, on {AUDITS} draws of the rows and the noise"
    show(title, ["The gap's interval covers the population's", "Its largest width"], [line])


def constrained(folder):
    cases = {
        "ratio=0.8": (3, {"budget": "ratio=0.8"}),
        "ratio=0.8, --select 0.15": (3, {"budget": "ratio=0.8", "select": 0.15}),
        "dp=0.02, --epsilon 1": (6, {"budget": "dp=0.02", "epsilon": 1}),
    }
    shared, lines = {"method": "constrained", "use_sensitive": False, "engine": "stacked"}, []
    for name, (seeds, own) in cases.items():
        runs = []
        for seed in range(seeds):
            out = folder / "adult"
            run = fairshift.train("adult", out=out, overwrite=True, seed=seed, **shared, **own)
            rows = run.predict(rows_tested(resolve(run.settings).settings))
            selected = rows.prediction == ">50K"
            rates = selected.groupby(rows.sex).mean()
            accuracy = (rows.prediction == rows.income).mean()
            runs.append([accuracy, rates.min() / rates.max(), np.ptp(rates), selected.mean()])
        cells = (
            f"{one.mean():.3f} ({one.min():.3f} to {one.max():.3f})" for one in np.array(runs).T
        )
        lines.append([name, str(seeds), *cells])
    columns = ["Asked", "Seeds", "Accuracy", "Ratio", "Gap", "Selected"]
    show("constrained on Adult over five sites, sex withheld: mean (range)", columns, lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acs", type=Path, help="a folder of ACSIncome files, as in ak.csv.gz")
    acs = parser.parse_args().acs
    logging.getLogger("fairshift").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as temporary:
        own_rules(acs, Path(temporary))
        audits(Path(temporary))
        constrained(Path(temporary))
