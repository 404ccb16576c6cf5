"""What a release stored opens in every later one. The files beside this test are never remade."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairshift
from fairshift.aggregation.ledger import LEDGER, Ledger
from fairshift.pipeline import train as workflow
from tests.support.grid import LocalGrid, history

pytestmark = pytest.mark.sweep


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


def test_an_audit_reports_and_serves_as_a_baseline():
    if not Path("audited").exists():
        pytest.skip("Only format 3 has a series of audits.")
    assert "<h1" in fairshift.write_report("audited").read_text()
    stored = json.loads(Path("audited/metrics.json").read_text())["drift"]["series"]
    scored = fairshift.load("finished").predict("applicants.csv")
    series = fairshift.audit(scored, against="audited").metrics["drift"]["series"]
    assert [one["metrics"] for one in series[:-1]] == [one["metrics"] for one in stored]


def test_a_deployed_private_run_resumes_and_pays_nothing_twice():
    if not Path("deployed").exists():
        pytest.skip("Format 2's are in private-2, and format 1 has none.")
    homes = [path.with_suffix("") for path in sorted(Path("sites").glob("*.csv"))]
    configs = [
        {"site": home.name, "data": f"{home}.csv", "folder": str(home), "max_epsilon": 8}
        for home in homes
    ]
    kept = history(Path("deployed"))
    LocalGrid(configs).serve({}, "deployed", resume=True)
    assert history(Path("deployed"))[: len(kept)] == kept
    for home in homes:
        assert 7 < Ledger(home / LEDGER, None, 1e-6).epsilon_spent() <= 8 + 1e-9
        assert list(home.rglob("model.json"))
