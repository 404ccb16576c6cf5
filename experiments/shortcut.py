"""Writes the shortcut task: five states of ACSIncome, and one made-up column.

    python experiments/shortcut.py acs_income --out shortcut.csv

`habit` is b · label + c · female + N(0, 1). Each site has its own b and c, as if each recorded the
column in its own way. It tells the label at all four sources, and only the sex at `unseen`.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

STATES = "ak", "de", "vt", "nd", "wy"
SITES = {
    "first": (2000, 2.0, 0.0),
    "second": (2000, 1.5, 0.3),
    "third": (2000, 1.0, -0.3),
    "fourth": (2000, 0.5, 0.0),
    "unseen": (3000, 0.0, 1.5),
}
"""Each site's rows, b and c."""


def shortcut_task(folder, seed):
    """The seed draws which state is which site, their rows, and the noise."""
    random, sites = np.random.default_rng(seed), []
    for state, (site, (size, b, c)) in zip(random.permutation(STATES), SITES.items(), strict=True):
        rows = pd.read_csv(Path(folder) / f"{state}.csv.gz").sample(size, random_state=random)
        habit = b * rows["PINCP"] + c * (rows["SEX"] == 2) + random.normal(size=size)
        sites.append(rows.assign(habit=habit.round(3), site=site))
    return pd.concat(sites, ignore_index=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acs", help="a folder of ACSIncome files, as in ak.csv.gz")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="shortcut.csv")
    options = parser.parse_args()
    shortcut_task(options.acs, options.seed).to_csv(options.out, index=False)


if __name__ == "__main__":
    main()
