"""Writes the ACSIncome tables of `fairshift study wfds`.

    python experiments/wfds_tasks.py acs_income

races.csv holds the four largest races of five states. In states.csv, four states train and three
others are pooled as `unseen`. measurement.csv has those unseen rows four times, with the age,
schooling and hours of the women or of the men 0.3 standard deviations lower or higher. That shift
is made up.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

MIXED = "ak", "de", "hi", "ms", "ut"
SOURCES, UNSEEN = ("ak", "de", "vt", "nd"), ("wy", "ri", "me")
ROWS = 3500
"""The most that are drawn from each of those."""
NUMBERS = ["AGEP", "SCHL", "WKHP"]
SHIFTS = {
    "women lower": (2, -0.3),
    "women higher": (2, 0.3),
    "men lower": (1, -0.3),
    "men higher": (1, 0.3),
}
"""Each shifted site's value of SEX, and its error in standard deviations."""


def tasks(folder, seed):
    """Each table by its name. The seed draws the rows."""
    random = np.random.default_rng(seed)

    def state(name):
        rows = pd.read_csv(Path(folder) / f"{name}.csv.gz").assign(site=name)
        return rows.astype(dict.fromkeys(NUMBERS, float))

    def drawn(names):
        some = [
            rows.sample(min(ROWS, len(rows)), random_state=random) for rows in map(state, names)
        ]
        return pd.concat(some, ignore_index=True)

    mixed, sources, unseen = pd.concat(map(state, MIXED)), drawn(SOURCES), drawn(UNSEEN)
    shifted = []
    for site, (sex, error) in SHIFTS.items():
        rows = unseen.assign(site=site)
        rows.loc[rows["SEX"] == sex, NUMBERS] += error * sources[NUMBERS].std()
        shifted.append(rows.round(3))
    return {
        "races": mixed[mixed["RAC1P"].isin(mixed["RAC1P"].value_counts().index[:4])],
        "states": pd.concat([sources, unseen.assign(site="unseen")]),
        "measurement": pd.concat([sources, *shifted]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("acs", help="a folder of ACSIncome files, as in ak.csv.gz")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name, rows in tasks(options.acs, options.seed).items():
        rows.to_csv(f"{name}.csv", index=False)


if __name__ == "__main__":
    main()
