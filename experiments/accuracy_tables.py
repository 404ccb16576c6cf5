"""The tables of accuracy.py, each as the settings that run it."""

import numpy as np
import pandas as pd
from encoded import ACS
from sklearn import datasets

DEALT = {"clients": 5, "partition": "dirichlet:0.5"}
ROLES = {"label": "outcome", "positive": "True", "sensitive": "sex"}
SMALL = "ACS income, 1,000 rows"
FRESH_ROWS = 10_000
HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
HOSPITALS = "cleveland", "hungarian", "switzerland", "va"


def tables(options, folder, seed):
    random = np.random.default_rng(seed)

    def saved(frame, **settings):
        frame.to_parquet(folder / "table.parquet")
        return ROLES | {"data": str(folder / "table.parquet")} | settings

    yield "Adult", {"data": "adult"}
    yield "COMPAS", {"data": "compas", "class_weight": "none", "folds": 5} | DEALT
    if options.acs:
        yield "ACS income", ACS | {"data": states(options.acs, "ak de hi ms ut")}
    if options.heart:
        codes = ["cp", "restecg", "slope", "thal"]
        yield "Heart", saved(heart(options.heart), site="site", categorical=codes, folds=5)

    apart = {"site": "site", "hold_out": "fresh"}
    yield "Linear, 400 rows, 10 columns", saved(linear(random, 400, 10), **apart)
    yield "Linear, 3,000 rows, 300 columns", saved(linear(random, 3000, 300), **apart)
    yield "Linear, 20,000 rows, 1% positive", saved(linear(random, 20_000, 20, -5.6), **apart)
    yield "5,000 shops, 60,000 rows", saved(shops(random), categorical="shop", **DEALT)

    yield "Interactions, 10,000 rows, skewed sites", saved(interactions(random, 10_000), **apart)
    yield "Breast cancer, 569 rows", saved(bundled("breast_cancer", 0, random), folds=3, **DEALT)
    yield "Digits as a table, 1,797 rows", saved(bundled("digits", 4, random), **DEALT)
    if options.acs:
        others = ACS | {"data": states(options.acs, "mt nd ri sd vt")}
        yield "ACS, over 40 hours", others | {"label": "WKHP:41", "positive": []}
        few = pd.read_csv(*states(options.acs, "ne")).sample(frac=1, random_state=seed)
        yield SMALL, saved(few.assign(site=dealt(random, 1000, len(few) - 1000)), **ACS | apart)
    if not seed:
        yield "Interactions, a million rows", saved(interactions(random, 10**6), **apart)


def states(folder, names):
    return [str(next(folder.glob(f"{name}.*"))) for name in names.split()]


def heart(folder):
    read = {"names": HEART.split(), "na_values": "?"}
    rows = pd.concat(
        pd.read_csv(folder / f"processed.{site}.data", **read).assign(site=site)
        for site in HOSPITALS
    ).reset_index(drop=True)
    return rows.assign(outcome=rows.pop("num") > 0, chol=rows["chol"].replace(0, np.nan))


def bundled(name, cut, random):
    rows = getattr(datasets, f"load_{name}")(as_frame=True).frame
    return rows.assign(outcome=rows.pop("target") > cut, sex=random.choice(2, len(rows)))


def dealt(random, rows, fresh):
    """Five sites, and a sixth with fresh rows to test on."""
    return np.r_[random.choice(list("abcde"), rows), ["fresh"] * fresh]


def interactions(random, rows):
    """The sites differ sharply, in one input and in the outcome."""
    x = random.normal(size=(rows + FRESH_ROWS, 12)).round(3)
    logits = x[:, 0] * x[:, 1] + 1.5 * (x[:, 2] > 0) * (x[:, 3] > 0.5) - abs(x[:, 4]) + x[:, 5] / 2
    table = with_outcome(pd.DataFrame(x).add_prefix("x"), logits, random)
    sites = pd.qcut((x[:, 0] + 2 * table["outcome"])[:rows], 5, list("abcde"))
    return table.assign(site=np.r_[sites, ["fresh"] * FRESH_ROWS])


def linear(random, rows, columns, intercept=0):
    inputs = random.normal(size=(rows + FRESH_ROWS, columns)).round(4)
    effects = random.normal(size=columns)
    logits = intercept + 1.5 * inputs @ effects / np.linalg.norm(effects)
    sites = dealt(random, rows, FRESH_ROWS)
    return with_outcome(pd.DataFrame(inputs).add_prefix("x"), logits, random).assign(site=sites)


def shops(random):
    rows = pd.DataFrame(random.normal(size=(60_000, 3)).round(4)).add_prefix("x")
    rows["shop"] = random.integers(5000, size=len(rows))
    logits = 1.2 * rows["x0"] + 1.5 * random.normal(size=5000)[rows["shop"]]
    return with_outcome(rows, logits, random)


def with_outcome(rows, logits, random):
    size = len(rows)
    return rows.assign(outcome=random.logistic(size=size) < logits, sex=random.choice(2, size))
