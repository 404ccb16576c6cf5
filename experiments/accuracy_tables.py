"""The tables of accuracy.py, each as the settings that run it."""

import numpy as np
import pandas as pd
from encoded import ACS
from sklearn import datasets

DEALT = {"clients": 5, "partition": "dirichlet:0.5"}
ROLES = {"label": "outcome", "positive": "True", "sensitive": "sex"}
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

    if options.german:
        yield "German credit", saved(german(options.german), folds=5, **DEALT)
    yield "Diabetes", saved(diabetes(), folds=5, **DEALT)
    if options.acs:
        others = ACS | {"data": states(options.acs, "mt nd ri sd vt")}
        yield "ACS, married", others | married_label()
        yield "ACS, over 40 hours", others | {"label": "WKHP:41", "positive": []}


def married_label():
    codes = [name for name in ACS["categorical"] if name != "MAR"]
    return {"label": "MAR", "positive": "1", "negative": [2, 3, 4, 5], "categorical": codes}


def states(folder, names):
    return [str(next(folder.glob(f"{name}.*"))) for name in names.split()]


def heart(folder):
    read = {"names": HEART.split(), "na_values": "?"}
    rows = pd.concat(
        pd.read_csv(folder / f"processed.{site}.data", **read).assign(site=site)
        for site in HOSPITALS
    ).reset_index(drop=True)
    return rows.assign(outcome=rows.pop("num") > 0, chol=rows["chol"].replace(0, np.nan))


def german(path):
    rows = pd.read_csv(path, sep=" ", header=None).add_prefix("a")
    return rows.assign(outcome=rows.pop("a20") == 2, sex=rows.pop("a8").isin(["A92", "A95"]))


def diabetes():
    rows = datasets.load_diabetes(as_frame=True, scaled=False).frame
    progression = rows.pop("target")
    return rows.assign(outcome=progression > progression.median())


def linear(random, rows, columns, intercept=0):
    """Five sites, and a sixth with fresh rows to test on."""
    inputs = random.normal(size=(rows + FRESH_ROWS, columns)).round(4)
    effects = random.normal(size=columns)
    logits = intercept + 1.5 * inputs @ effects / np.linalg.norm(effects)
    sites = np.r_[random.choice(list("abcde"), rows), ["fresh"] * FRESH_ROWS]
    return with_outcome(pd.DataFrame(inputs).add_prefix("x"), logits, random).assign(site=sites)


def shops(random):
    rows = pd.DataFrame(random.normal(size=(60_000, 3)).round(4)).add_prefix("x")
    rows["shop"] = random.integers(5000, size=len(rows))
    logits = 1.2 * rows["x0"] + 1.5 * random.normal(size=5000)[rows["shop"]]
    return with_outcome(rows, logits, random)


def with_outcome(rows, logits, random):
    size = len(rows)
    return rows.assign(outcome=random.logistic(size=size) < logits, sex=random.choice(2, size))
