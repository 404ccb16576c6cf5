"""`tune` in a table or a curve."""

import pandas as pd
import pytest

from fairshift.errors import InputError
from fairshift.studies.definition import View
from fairshift.studies.frame import RunFrame

AXES = ["method", "weight", "hold_out"]
RUNS = [
    ("dann", "0.1", "a", 0, 0.6, 0.9),
    ("erm", "", "a", 0, None, 0.5),
    ("dann", "1", "a", 0, 0.7, 0.1),
    ("dann", "0.1", "b", 0, 0.8, 0.2),
    ("dann", "1", "b", 0, 0.8, 0.9),
    ("dann", "0.1", "a", 1, None, 0.9),
    ("dann", "1", "a", 1, 0.5, 0.3),
]
RESULTS = RunFrame(
    pd.DataFrame(RUNS, columns=[*AXES, "seed", "validation_auroc", "auroc"]).assign(error=""), AXES
)


def test_each_seed_and_held_out_site_chooses_by_its_own_validation_rows():
    ((_, runs),) = RESULTS.views(View(tune="weight"))
    assert runs["auroc"].tolist() == [0.1, 0.5, 0.2, 0.3]
    assert RESULTS.free_axes(runs, []) == ["method"]


def test_an_axis_to_tune_must_exist():
    with pytest.raises(InputError, match="Did you mean 'weight'"):
        RESULTS.check(View(tune="wieght"), [], [])
