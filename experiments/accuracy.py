"""Sets the default model beside rivals that pool the same rows, and prints Markdown."""

import argparse
import json
import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from accuracy_tables import SMALL, tables
from encoded import show
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from fairshift.pipeline import train as workflow
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from fairshift.sites.splits import Part, fit_count
from fairshift.tables.columns import Kind

OURS = {
    "FedAvg": {"method": "fedavg"},
    "ERM": {"method": "erm", "fairness_weight": 0},
    "Plain FedAvg": {"method": "fedavg", "bins": 0, "server_optimizer": "average"},
}


def boosted(inputs, labels, train, validation):
    """Stopped early on the validation rows."""
    model = lightgbm.LGBMClassifier(n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1)
    return model.fit(
        inputs.iloc[train],
        labels[train],
        eval_X=(inputs.iloc[validation],),
        eval_y=(labels[validation],),
        callbacks=[lightgbm.early_stopping(30, verbose=False)],
    )


def logistic(inputs, labels, train, _):
    """With its penalty from cross-validation on the training rows."""
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), list(inputs.select_dtypes("category"))),
        remainder=numbers,
    )
    penalties = {"C": [0.003, 0.03, 0.1, 0.3, 1, 3]}
    search = GridSearchCV(LogisticRegression(max_iter=500), penalties, scoring="neg_log_loss", cv=3)
    return make_pipeline(encode, search).fit(inputs.iloc[train], labels[train])


RIVALS = {"LightGBM": boosted, "Logistic": logistic}


def as_frame(source):
    def typed(name, column):
        words = name in source.categorical or (column.kinds == Kind.TEXT).any()
        return pd.Categorical(column.codes) if words else column.numbers[column.codes]

    return pd.DataFrame({f"x{at}": typed(*one) for at, one in enumerate(source.inputs.items())})


def rivals_auroc(settings):
    """On the very rows that fairshift trains, validates and tests on."""
    sites = load_sites(settings)
    inputs, labels = as_frame(sites[0].source), sites[0].source.cohort.labels
    rows = np.concatenate([site.rows for site in sites])
    scores = pd.DataFrame(np.nan, inputs.index, list(RIVALS))
    for fold in range(fit_count(settings, final_fit=False)):
        parts = np.concatenate([site.parts(fold) for site in sites])
        train, validation, test = (np.sort(rows[parts == part]) for part in Part)
        for name, fit in RIVALS.items():
            model = fit(inputs, labels, train, validation)
            scores.loc[test, name] = model.predict_proba(inputs.iloc[test])[:, 1]
    scores = scores.dropna()
    return {name: roc_auc_score(labels[scores.index], scores[name]) for name in RIVALS}


def measure(name, values):
    ours = {"FedAvg": OURS["FedAvg"]} if "million" in name else OURS
    ours = ours | ({"FATDM": {"method": "fatdm"}} if name == SMALL else {})
    plans = {name: resolve(values | own | {"engine": "stacked"}) for name, own in ours.items()}
    tests = {name: workflow.results_of(plan)["test"] for name, plan in plans.items()}
    found = {name: test["auroc"] for name, test in tests.items()}
    found |= rivals_auroc(plans["FedAvg"].settings)
    groups = tests["FedAvg"]["groups"].values()
    positives = sum(group["rows"] * group["base_rate"] for group in groups)
    expected = sum(group["rows"] * group["mean_score"] for group in groups)
    return found | {"Accuracy": tests["FedAvg"]["accuracy"], "O/E": positives / expected}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--acs", type=Path, help="a folder of ACSIncome files, as in ak.csv.gz")
    parser.add_argument("--heart", type=Path, help="UCI's folder of processed.*.data")
    parser.add_argument("--keep", type=Path, help="a JSON file from which to go on")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the tables' names")
    options = parser.parse_args()
    kept = options.keep
    by_table = json.loads(kept.read_text()) if kept and kept.exists() else {}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seeds):
            for name, values in tables(options, Path(folder), seed):
                if options.only in name and len(by_table.get(name, ())) == seed:
                    by_table.setdefault(name, []).append(measure(name, values | {"seed": seed}))
                    if kept:
                        kept.write_text(json.dumps(by_table))
    means = {name: pd.DataFrame(own[: options.seeds]).mean() for name, own in by_table.items()}
    means = pd.DataFrame(means).T.reindex(columns=[*OURS, "FATDM", *RIVALS, "Accuracy", "O/E"])
    means.insert(1, "Less the better rival", means["FedAvg"] - means[list(RIVALS)].max(axis=1))
    rows = [
        [name, *(f"{value:.3f}".replace("nan", "") for value in row)]
        for name, row in means.iterrows()
    ]
    show(f"Test AUROC, mean of {options.seeds} seeds", ["Table", *means.columns], rows)


if __name__ == "__main__":
    main()
