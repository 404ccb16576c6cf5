"""The shipped study of WFDS, on made-up rows with the real columns."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairshift.studies.definition import Study, read_study
from fairshift.studies.folder import check_views
from fairshift.studies.jobs import expand

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "wfds_tasks.py"))
COLUMNS = ["AGEP", "COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "WKHP", "SEX", "RAC1P"]


@pytest.fixture
def tasks():
    random = np.random.default_rng(0)
    for state in {*SCRIPT["MIXED"], *SCRIPT["SOURCES"], *SCRIPT["UNSEEN"]}:
        rows = pd.DataFrame(random.integers(1, 7, (60, len(COLUMNS))), columns=COLUMNS)
        rows = rows.assign(SEX=rows["SEX"] % 2 + 1, PINCP=rows["AGEP"] > 3)
        rows.to_csv(f"{state}.csv.gz", index=False)
    return SCRIPT["tasks"](".", seed=0)


def test_the_shift_moves_one_sexs_numbers_and_nothing_else(tasks):
    states, numbers = tasks["states"], SCRIPT["NUMBERS"]
    unseen, sources = (states[(states["site"] == "unseen") == kept] for kept in (True, False))
    lower = tasks["measurement"].query("site == 'women lower'")
    expected = np.outer(unseen["SEX"] == 2, -0.3 * sources[numbers].std())
    np.testing.assert_allclose(lower[numbers] - unseen[numbers], expected, atol=1e-3)
    assert lower.drop(columns=[*numbers, "site"]).equals(unseen.drop(columns=[*numbers, "site"]))
    assert tasks["races"]["RAC1P"].nunique() == 4


def test_every_task_compares_both_scopes_with_fedavg(tasks):
    for name, rows in tasks.items():
        rows.to_csv(f"{name}.csv", index=False)
    study = Study.of(read_study("wfds"), {"seeds": 1}, quick=False)
    jobs, _ = expand(study)
    check_views(study, jobs)
    scopes = {}
    for job in jobs:
        scopes.setdefault(job.labels["task"], set()).add(job.plan.flat().get("gap_scope"))
    assert list(scopes.values()) == [{None, "site", "federation"}] * 7
