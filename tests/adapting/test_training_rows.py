"""What `adapt` can tell of the rows that trained a model, and what it says that it can tell."""

import shutil

import pandas as pd
import pytest

import fairshift
from tests.privacy.private_runs import PRIVATE
from tests.support.tables import QUICK, ROLES, applicants, site_files

pytestmark = pytest.mark.usefixtures("no_report")
EACH = {"budget": "dp=0.05", "each_site": True, "engine": "stacked"}
SECURE = ROLES | QUICK | EACH | {"secure": True}
NOISY = PRIVATE | EACH | {"epsilon": 8, "rounds": 8}
ALONE = ROLES | QUICK | {"method": "local"}


@pytest.fixture(autouse=True)
def _no_pages(monkeypatch):
    monkeypatch.setattr("fairshift.pipeline.adapting.folder.write_report", lambda folder: None)


def adapted(folder, data):
    metrics = fairshift.adapt(folder, data, budget="dp=0.3", confidence=0.95).metrics
    return metrics["rule"]["on_training_rows"], metrics["budget"]["summary"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "of_whole_run"),
    [
        (SECURE, "is not detected, since the run has only one"),
        (NOISY, "is not detected. A run with --epsilon"),
        (ALONE, "is not detected, since the run has only one"),
    ],
    ids=["secure", "epsilon", "local"],
)
def test_a_sites_folder_knows_a_copy_and_the_run_admits_that_it_cannot(
    tmp_path, settings, of_whole_run
):
    files = site_files(tmp_path, rows=600)
    run = fairshift.train(files, **settings)
    own, copy = run.folder / "sites/bergen", shutil.copy(files[0], "copy.csv")
    for data in (copy, pd.read_csv(copy)[::-1]):
        seen, said = adapted(own, data)
        assert seen
        assert said.startswith("Budget inconclusive")
    seen, said = adapted(own, applicants(600, 7))
    assert not seen
    assert ("another site's is not" in said) == (settings is not ALONE)
    assert adapted(own, files[1])[0] == (settings is not ALONE)
    assert adapted(run.folder, files[0])[0]
    assert of_whole_run in adapted(run.folder, copy)[1]


def test_no_check_is_claimed_of_rows_without_labels(table):
    run = fairshift.train(table, **ROLES, **QUICK)
    _, said = adapted(run.folder, pd.read_csv(table).drop(columns="hired"))
    assert "is not detected if it lacks the label" in said
