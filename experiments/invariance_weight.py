"""FATDM's weight γ: fixed, or chosen by leaving each source site out in turn.

    python experiments/invariance_weight.py --acs acs_income --heart heart --keep weights.json

The choice sees none of the held-out site's rows. Each seed draws the shortcut task anew.
"""

import argparse
import json
import tempfile
from pathlib import Path

import pandas as pd
from accuracy_tables import HOSPITALS, heart
from encoded import show
from shortcut import shortcut_task

from fairshift.pipeline import train as workflow
from fairshift.plan import resolve

WEIGHTS = 0, 1, 10
FIGURES = {"accuracy": "Accuracy", "auroc": "AUROC", "equalized_odds_gap": "EO gap"}
CATEGORIES = ["COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "RAC1P"]
ACS = {"label": "PINCP", "positive": "True", "sensitive": "SEX", "categorical": CATEGORIES}
HEART = {"label": "outcome", "positive": "True", "sensitive": "sex"}


def cases(options, seed):
    """Each one's task, rows, held-out site and roles."""
    if options.acs:
        rows = shortcut_task(options.acs, seed)
        yield "Shortcut", rows, "unseen", ACS
        yield "Natural states", rows.drop(columns="habit"), "unseen", ACS
    for site in HOSPITALS if options.heart else ():
        yield "Heart", heart(options.heart), site, HEART


def at_site(rows, site, weight, settings):
    """The figures at a site that does not train. With a weight of 0, FATDM is ERM."""
    method = {"method": "fatdm", "invariance_weight": weight} if weight else {"method": "erm"}
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(path := f"{folder}/rows.csv", index=False)
        plan = resolve(settings | method | {"data": path, "site": "site", "hold_out": site})
        figures = workflow.results_of(plan)["test"]
    return {key: figures[key] for key in FIGURES}


def measure(rows, unseen, settings):
    found = {f"fixed at {weight}": at_site(rows, unseen, weight, settings) for weight in WEIGHTS}
    sources = rows[rows["site"] != unseen]
    left_out = pd.DataFrame(
        at_site(sources, site, weight, settings) | {"weight": weight}
        for weight in WEIGHTS
        for site in sources["site"].unique()
    )
    best = left_out.groupby("weight").mean().idxmax()
    return found | {
        f"by left-out {key}": found[f"fixed at {best[key]}"] for key in ("accuracy", "auroc")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acs", type=Path, help="a folder of ACSIncome files, as in ak.csv.gz")
    parser.add_argument("--heart", type=Path, help="UCI's folder of processed.*.data")
    parser.add_argument("--keep", type=Path, help="a JSON file from which to go on")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    kept, runs = options.keep, []
    done = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for seed in range(options.seeds):
        for task, rows, unseen, roles in cases(options, seed):
            if (name := f"{task} {unseen} {seed}") not in done:
                done[name] = measure(rows, unseen, roles | {"seed": seed})
                if kept:
                    kept.write_text(json.dumps(done))
            runs += [{"task": task, "rule": rule} | own for rule, own in done[name].items()]
    means = pd.DataFrame(runs).groupby(["task", "rule"], sort=False).mean()
    rows = [
        [", γ ".join(names), *(f"{value:.3f}" for value in row)] for names, row in means.iterrows()
    ]
    show(f"At the held-out site, mean of {options.seeds} seeds", ["Case", *FIGURES.values()], rows)


if __name__ == "__main__":
    main()
