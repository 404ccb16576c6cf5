"""The embedded Adult data: UCI's training and test files, joined, without `fnlwgt`.

Becker and Kohavi, 1996, UCI Machine Learning Repository. CC BY 4.0.
"""

import sys
from pathlib import Path

import pandas as pd

from fairshift.errors import InputError


def read() -> pd.DataFrame:
    # Flower runs a copy of the package that lacks data files, so look past that copy too.
    for root in (Path(__file__).parents[2], *map(Path, sys.path)):
        path = root / "fairshift" / "datasets" / "adult.csv.gz"
        if path.is_file():
            return pd.read_csv(path, dtype=str, na_filter=False)
    raise InputError("The embedded Adult data is missing. Install fairshift again.")
