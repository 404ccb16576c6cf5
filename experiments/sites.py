"""Where a budget holds: over a federation of 14 US states, in each of them, and in other states.

It prints Markdown. Every method gets the same training, validation and test rows.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import boosted
from encoded import ACS, show
from fairlearn.postprocessing import ThresholdOptimizer

import fairshift
from fairshift.plan import resolve
from fairshift.sites.loading import load_sites
from fairshift.sites.splits import Part

TRAINING = ["ak", "de", "ia", "in", "la", "me", "mo", "nc", "nh", "nv", "or", "sc", "ut", "wy"]
LIMIT, LARGE, LOCAL_ROWS = 0.05, 8000, 4000
BUDGET = {"budget": f"dp={LIMIT}"}
TRAINED = {
    "fedavg": {"method": "fedavg"},
    "constrained": BUDGET,
    "rule": BUDGET | {"method": "rule"},
    "rule --each-site": BUDGET | {"each_site": True},
    "wfds": {"method": "wfds", "gap_scope": "site"},
}
ADAPTED = "rule", "wfds"


def judged(rows, decisions):
    rates = pd.Series(np.asarray(decisions, float)).groupby(rows["SEX"].to_numpy()).mean()
    return {"accuracy": np.mean(decisions == rows["PINCP"].to_numpy()), "gap": np.ptp(rates)}


def in_federation(tests, decide):
    decisions = {state: decide(state, rows) for state, rows in tests.items()}
    each = pd.DataFrame({state: judged(tests[state], decisions[state]) for state in tests}).T
    pooled = judged(pd.concat(tests.values()), np.concatenate(list(decisions.values())))
    return {
        "Accuracy": each["accuracy"].mean(),
        "Global gap": pooled["gap"],
        "Mean state's gap": each["gap"].mean(),
        "Worst state's": each["gap"].max(),
        "Utah's": each["gap"]["ut"],
    }


def in_others(tests, decide):
    each = pd.DataFrame([judged(rows, decide(state, rows)) for state, rows in tests.items()])
    return {
        "Accuracy": each["accuracy"].mean(),
        "Mean gap": each["gap"].mean(),
        "Worst gap": each["gap"].max(),
        f"Share within {LIMIT}": (each["gap"] <= LIMIT).mean(),
    }


def deciding(run, *, by_site=False):
    def decide(state, rows):
        return run.predict(rows, site=state if by_site else None)["prediction"].to_numpy(bool)

    return decide


def adapting(run, local, folder):
    """Each state fits the rule to rows of its own, which have no labels."""

    def decide(state, rows):
        own = local[state].drop(columns="PINCP")
        adapted = fairshift.adapt(run, own, **BUDGET, confidence=0.95, out=folder, overwrite=True)
        return deciding(adapted)(state, rows)

    return decide


def fairlearn_on_pooled_rows(rows, parts, seed):
    """LightGBM without the attribute, then thresholds that read it and draw lots."""
    kinds = {name: pd.CategoricalDtype(rows[name].unique()) for name in ACS["categorical"]}

    def inputs(some):
        known = {
            name: some[name].where(some[name].isin(kind.categories)) for name, kind in kinds.items()
        }
        return some.drop(columns=["SEX", "PINCP"]).assign(**known).astype(kinds)

    train, validation = (np.flatnonzero(parts == part) for part in (Part.TRAIN, Part.VALIDATION))
    scorer = boosted(inputs(rows), rows["PINCP"].to_numpy(int), train, validation)
    seen = rows[parts != Part.TEST]
    optimizer = ThresholdOptimizer(
        estimator=scorer, prefit=True, predict_method="predict_proba", tol=0.8 * LIMIT
    ).fit(inputs(seen), seen["PINCP"].astype(int), sensitive_features=seen["SEX"])
    return lambda _, some: optimizer.predict(
        inputs(some), sensitive_features=some["SEX"], random_state=seed
    ).astype(bool)


def one_seed(files, states, seed, folder):
    shared = ACS | {"data": [str(files[state]) for state in TRAINING], "seed": seed}
    parts = {site.name: site.parts(0) for site in load_sites(resolve(shared).settings)}
    tests = {state: states[state][parts[state] == Part.TEST] for state in TRAINING}
    others = {
        state: rows.sample(frac=1, random_state=seed)
        for state, rows in states.items()
        if state not in TRAINING and len(rows) >= LARGE
    }
    local = {state: rows[:LOCAL_ROWS] for state, rows in others.items()}
    remaining = {state: rows[LOCAL_ROWS:] for state, rows in others.items()}

    inside, outside = {}, {}
    for name, settings in TRAINED.items():
        run = fairshift.train(**shared, **settings, engine="stacked", out=folder / name)
        by_site = "each_site" in settings
        inside[name] = in_federation(tests, deciding(run, by_site=by_site))
        if not by_site:
            outside[name] = in_others(remaining, deciding(run))
        if name in ADAPTED:
            decide = adapting(run, local, folder / "adapted")
            outside[f"{name}, then adapt"] = in_others(remaining, decide)
    pooled = pd.concat([states[state] for state in TRAINING], ignore_index=True)
    decide = fairlearn_on_pooled_rows(pooled, np.concatenate([parts[s] for s in TRAINING]), seed)
    name = "ThresholdOptimizer, pooled LightGBM"
    inside[name], outside[name] = in_federation(tests, decide), in_others(remaining, decide)
    return {
        f"The {len(tests)} states that train": pd.DataFrame(inside).T,
        f"{len(remaining)} other states": pd.DataFrame(outside).T,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acs", type=Path, help="a folder of ACSIncome files, as in ak.csv.gz")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.getLogger("fairshift").setLevel(logging.ERROR)
    files = {file.name[:2]: file for file in sorted(options.acs.glob("??.csv*"))}
    states, results = {state: pd.read_csv(file) for state, file in files.items()}, []
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            results.append(one_seed(files, states, seed, Path(folder)))
    for title in results[0]:
        by_method = pd.concat(result[title] for result in results).groupby(level=0, sort=False)
        cells = by_method.mean().map("{:.3f}".format) + by_method.std().map(" ± {:.3f}".format)
        show(title, ["Method", *cells.columns], cells.reset_index().to_numpy().tolist())
    print(f"Mean ± standard deviation over {options.seeds} seeds.")


if __name__ == "__main__":
    main()
