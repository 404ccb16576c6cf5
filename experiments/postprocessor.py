"""`FairPostprocessor` against Fairlearn's ThresholdOptimizer, over one LightGBM at one limit.

    python experiments/postprocessor.py --acs FOLDER

Each seed splits a table 50/20/30. LightGBM learns from the first part, both rules are fitted on the
second, and the third is scored. Nothing is tuned. It needs lightgbm and fairlearn.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.postprocessing import ThresholdOptimizer
from lightgbm import LGBMClassifier

from fairshift import FairPostprocessor
from fairshift.datasets.presets import PRESETS

SEEDS, LIMIT, ACS_ROWS = range(5), 0.02, 50_000
CONSTRAINTS = {"dp": "demographic_parity", "eopp": "true_positive_rate_parity"}
ACS_CODES = ["COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "RAC1P"]


def adult() -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    rows = PRESETS["adult"].read()
    X = rows.drop(columns=["income", "sex"])
    for name, cells in X.items():
        numbers = pd.to_numeric(cells, errors="coerce").astype(float)
        X[name] = cells.astype("category").cat.codes if numbers.isna().any() else numbers
    return X, (rows["income"] == ">50K").astype(int), rows["sex"].astype(object)


def acs(folder: Path) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    rows = pd.concat(map(pd.read_csv, sorted(folder.glob("*.csv*"))), ignore_index=True)
    rows = rows.sample(ACS_ROWS, random_state=0, ignore_index=True)
    return rows[[*ACS_CODES, "AGEP", "WKHP"]], rows["PINCP"].astype(int), rows["SEX"]


def trials(X: pd.DataFrame, y: pd.Series, groups: pd.Series, seed: int):
    order = np.random.default_rng(seed).permutation(len(y))
    learn, tune, test = np.split(order, [len(y) // 2, len(y) * 7 // 10])
    model = LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1).fit(X.iloc[learn], y[learn])
    for kind, constraint in CONSTRAINTS.items():
        shared = {"estimator": model, "prefit": True}
        rules = {
            "ThresholdOptimizer": ThresholdOptimizer(constraints=constraint, tol=LIMIT, **shared),
            "FairPostprocessor": FairPostprocessor(budget=f"{kind}={LIMIT}", **shared),
        }
        for name, rule in rules.items():
            rule.fit(X.iloc[tune], y[tune], sensitive_features=groups[tune])
            found = rule.predict(X.iloc[test], sensitive_features=groups[test], random_state=seed)
            tested = pd.DataFrame({"y": y[test], "group": groups[test], "decision": found})
            compared = tested[tested["y"] == 1] if kind == "eopp" else tested
            gap = np.ptp(compared.groupby("group")["decision"].mean().to_numpy())
            yield kind, name, (found == y[test]).mean(), gap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acs", type=Path, required=True, help="ACSIncome, a CSV for each state")
    logging.getLogger("fairshift").setLevel(logging.ERROR)
    tables = {"Adult": adult(), "ACS": acs(parser.parse_args().acs)}
    found = pd.DataFrame(
        [(name, *one) for name in tables for seed in SEEDS for one in trials(*tables[name], seed)],
        columns=["data", "budget", "rule", "accuracy", "gap"],
    )
    print(found.groupby(["data", "budget", "rule"], sort=False).mean().round(4).to_string())


if __name__ == "__main__":
    main()
