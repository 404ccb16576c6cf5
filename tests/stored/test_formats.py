"""What a release stored opens in every later one. The files beside this test are never remade."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.pipeline import train as workflow


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda p: p.name
)
def _stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def assert_predicts_as_stored(run):
    found, stored = run.predict("applicants.csv").head(10), pd.read_csv("predictions.csv")
    np.testing.assert_allclose(found["score"], stored["score"], atol=1e-9)
    assert found["prediction"].tolist() == stored["prediction"].tolist()


def test_a_finished_run_predicts_and_reports():
    run = fairshift.load("finished")
    assert_predicts_as_stored(run)
    assert (
        f"{run.metrics['test']['accuracy']:.3f}" in fairshift.write_report("finished").read_text()
    )


def test_a_stored_config_repeats_its_run():
    assert_predicts_as_stored(fairshift.train(config="finished/config.yaml"))


def test_a_checkpoint_resumes():
    kept = Path("interrupted/history.jsonl").read_text().splitlines()[:3]
    assert_predicts_as_stored(fairshift.train(out="interrupted", resume=True))
    assert Path("interrupted/history.jsonl").read_text().splitlines()[:3] == kept


def test_a_study_keeps_its_finished_runs(monkeypatch):
    tables = Path("study/tables.md").read_text()
    monkeypatch.delattr(workflow, "results_of")
    assert fairshift.study("study.yaml", jobs=1, out="study").summary["runs"] == 2
    assert Path("study/tables.md").read_text() == tables


def test_a_later_format_is_refused_by_name():
    path = Path("finished/model.json")
    path.write_text(re.sub(r'"format": \d+', '"format": 99', path.read_text()))
    with pytest.raises(fairshift.InputError, match=r"format 99.*Upgrade"):
        fairshift.load("finished")


def test_every_other_kind_of_model_predicts_and_reports():
    folders = [path.parent for path in Path().glob("others/*/model.json")]
    if not folders:
        pytest.skip("Format 1 has no other kind.")
    for folder in folders:
        stored = pd.read_csv(folder.with_suffix(".csv"))
        found = fairshift.load(folder).predict("applicants.csv").head(10)[stored.columns]
        pd.testing.assert_frame_equal(found, stored, check_dtype=False, atol=1e-9)
        assert "<h1" in fairshift.write_report(folder).read_text()
