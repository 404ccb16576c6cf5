"""The study files of the centralized methods, on made-up rows with the real columns."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.studies.definition import Study, read_study
from fairshift.studies.folder import check_views
from fairshift.studies.jobs import expand
from tests.support.pictures import scans

KINDS = "age", "rotation", "sources", "variants"
X_RAYS = [f"{collection}-{kind}" for collection in ("nih", "mimic") for kind in KINDS]


@pytest.fixture
def manifest():
    path = scans(patients=100)
    rows = pd.read_csv(path)
    ill = rows["effusion"]
    rows.assign(cardiomegaly=ill, edema=ill, anchor_age=rows["age"]).to_csv(path, index=False)
    return path


def states(names="abc", size=50, ending=".csv"):
    columns = ["AGEP", "COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "WKHP", "SEX", "RAC1P"]
    values = np.random.default_rng(0).integers(1, 3, size=(size, len(columns)))
    rows = pd.DataFrame(values, columns=columns).assign(PINCP=values[:, 0] > 1)
    for name in names:
        rows.to_csv(name + ending, index=False)
    return [name + ending for name in names]


@pytest.fixture
def shortcut():
    script = runpy.run_path(str(Path(__file__).parents[2] / "experiments" / "shortcut.py"))
    states(script["STATES"], 3000, ".csv.gz")
    return script["shortcut_task"](".", seed=0)


def test_the_shortcut_fades_at_the_sources_and_tells_only_the_sex_at_the_unseen_site(shortcut):
    effects = []
    for _, rows in shortcut.groupby("site", sort=False):
        design = np.column_stack([rows["PINCP"], rows["SEX"] == 2]).astype(float)
        effects.append(np.linalg.lstsq(design, rows["habit"])[0])
    expected = [[2, 0], [1.5, 0.3], [1, -0.3], [0.5, 0], [0, 1.5]]
    np.testing.assert_allclose(effects, expected, atol=0.12)


@pytest.mark.slow
def test_the_fatdm_study_has_five_tasks_and_skips_the_x_rays_without_them(shortcut, manifest):
    shortcut.to_csv("shortcut.csv", index=False)
    for data, tasks in ({"data": str(manifest)}, 5), ({}, 3):
        study = Study.of(read_study("fatdm"), data | {"seeds": 1}, quick=False)
        jobs, skipped = expand(study)
        check_views(study, jobs)
        assert len({job.labels["task"] for job in jobs}) == tasks
        assert bool(skipped) != bool(data)
        assert all(job.plan.settings.hold_out for job in jobs)


@pytest.mark.slow
@pytest.mark.parametrize("name", [*X_RAYS, "acs-areas"])
def test_every_run_and_table_of_a_study_is_valid(name, manifest):
    data = str(manifest) if name in X_RAYS else states()
    study = Study.of(read_study(name), {"data": data, "seeds": 1}, quick=False)
    jobs, _ = expand(study)
    check_views(study, jobs)
    assert {job.plan.settings.image_size == 256 for job in jobs} == {name.startswith("mimic")}
    assert all(job.plan.settings.hold_out for job in jobs)


@pytest.mark.slow
def test_the_quick_mimic_study_gives_twenty_rows_of_areas(manifest):
    result = fairshift.study("mimic-age", manifest, quick=True, jobs=1, translator_steps=2)
    (areas,) = result.summary["tables"]
    assert not result.summary["failed"]
    assert areas["columns"][3:] == ["erm", "fatdm"] and len(areas["rows"]) == 20
    assert all(0 <= float(cell) <= 1 for row in areas["rows"] for cell in row[3:])
