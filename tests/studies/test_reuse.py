"""A finished run is reused while it still holds, in any format, and the user is told."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml
from PIL import Image

import fairshift
from fairshift.pipeline import train as workflow
from fairshift.plan import SHARED, as_stored, resolve
from fairshift.settings import FORMAT_1, LATER_SETTINGS
from fairshift.studies import execution, records
from fairshift.studies.definition import Study
from fairshift.studies.jobs import expand, job_name
from tests.support import pictures
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES, applicants

OWN_CODE = {
    "own_method.py": "import fairshift\nclass Own(fairshift.FedAvg):\n def f(self): import aid\n",
    "aid.py": "RATE = 1\n",
    "own_encoder.py": "import torch\ndef small(inputs): return torch.nn.Linear(inputs, 2)\n",
}
STORED = Path(__file__).parents[1] / "stored" / "format-1"
METRICS = json.loads((STORED / "finished" / "metrics.json").read_text())


@pytest.fixture
def measured(table, monkeypatch):
    """The plans that a study runs. Training itself is beside the point here."""
    for name, code in OWN_CODE.items():
        Path(name).write_text(code)
    applicants(50).to_csv("public.csv", index=False)
    monkeypatch.syspath_prepend(Path.cwd())
    plans = []
    monkeypatch.setattr(workflow, "results_of", lambda plan: plans.append(plan) or METRICS)
    monkeypatch.setattr(execution, "check_data", lambda jobs: None)
    yield plans
    for name in OWN_CODE:
        sys.modules.pop(Path(name).stem, None)


def compare(methods=("fedavg", "wfds", "own_method:Own"), data="applicants.csv", **settings):
    settings = ROLES | QUICK | settings
    return fairshift.compare(data, methods=methods, seeds=1, jobs=1, out="out", **settings)


def edit(name):
    text = Path(name).read_text()
    Path(name).write_text(text + ("# edited\n" if name.endswith(".py") else text.splitlines()[1]))


def rewrite_as_format_1():
    """As that release stored them: without the later keys, and named after what is left."""
    study = json.loads(Path("out/study.json").read_text()) | {"format": 1}
    study["settings"] = {
        key: v for key, v in study["settings"].items() if key.removeprefix(SHARED) not in FORMAT_1
    }
    (data,) = {tuple(job.data) for job in expand(Study.of(study, {}, quick=False))[0]}
    Path("out/study.json").write_text(json.dumps(study))
    for path in list(Path("out/records").iterdir()):
        values = json.loads(path.read_text())["settings"]
        values = {key: value for key, value in values.items() if key not in LATER_SETTINGS}
        path.unlink()
        record = {"format": 1, "settings": values | {"selection": "last"}, "metrics": METRICS}
        path.with_stem(job_name(record["settings"], list(data))).write_text(json.dumps(record))


@pytest.mark.parametrize(
    ("edited", "key", "repeated"),
    [
        ("own_method.py", "method", ["own_method:Own"]),
        ("aid.py", "method", ["own_method:Own"]),
        ("public.csv", "reference", ["wfds"]),
        ("own_encoder.py", "encoder", ["fedavg", "wfds", "own_method:Own"]),
    ],
)
def test_only_the_runs_that_an_edit_touches_are_repeated(measured, caplog, edited, key, repeated):
    own = {"encoder": "own_encoder:small", "reference": "public.csv"}
    compare(**own)
    compare(**own)
    assert len(measured) == 3
    assert "Reusing 3 of the 3 runs" in caplog.text
    edit(edited)
    compare(**own)
    assert [plan.settings.method for plan in measured[3:]] == repeated
    assert (
        f"Repeating {len(repeated)} of the 3 runs, because this has changed: {key}" in caplog.text
    )


def test_a_changed_image_repeats_a_run_and_a_touched_one_does_not(measured):
    settings = {"methods": ["fedavg"], "data": pictures.scans(), **pictures.ROLES, "positive": 1}
    compare(**settings)
    os.utime("scans/images/7.png", (0, 2e9))
    compare(**settings)
    assert len(measured) == 1
    Image.new("L", (16, 16)).save("scans/images/7.png")
    compare(**settings)
    assert len(measured) == 2


def test_runs_of_another_release_are_kept_with_a_warning(measured, cli, monkeypatch):
    command = "compare", "applicants.csv", *ROLE_FLAGS, "--methods", "fedavg", "--jobs", 1
    assert "Reusing" not in cli(*command, "--out", "out").out
    monkeypatch.setattr(records, "release", lambda: "later")
    assert "Reusing 3 of the 3 runs" in cli(*command, "--out", "out").out
    assert re.search("Another release .* made 3 of the 3", Path("out/report.html").read_text())
    assert "Another release" not in cli(*command, "--out", "out", "--overwrite").out
    assert len(measured) == 6


def test_a_comparison_of_format_1_goes_on_in_format_1(measured):
    methods = ["constrained", "own_method:Own"]
    compare(methods, budget="dp=0.1", server_optimizer="average")
    rewrite_as_format_1()
    compare(methods, budget="dp=0.1")
    assert len(measured) == 2

    os.utime("aid.py", (0, 4e9))
    compare([*methods, "fedavg"], budget="dp=0.1", resume=True)
    assert [plan.settings.method for plan in measured[2:]] == ["own_method:Own", "fedavg"]
    assert measured[-1].settings.model_dump(include=set(FORMAT_1)) == FORMAT_1
    assert json.loads(Path("out/study.json").read_text())["format"] == 1

    applicants(seed=1).to_csv("applicants.csv", index=False)
    compare([*methods, "fedavg"], budget="dp=0.1")
    assert len(measured) == 4 + 3
    compare(methods, budget="dp=0.1", overwrite=True)
    assert json.loads(Path("out/study.json").read_text())["format"] > 1


def test_a_comparison_of_format_1_from_a_config_file_goes_on(measured):
    config = STORED / "finished" / "config.yaml"
    fairshift.compare(config=config, methods=["fedavg"], seeds=1, jobs=1, out="out")
    rewrite_as_format_1()
    fairshift.compare(config=config, methods=["fedavg"], seeds=1, jobs=1, out="out")
    assert len(measured) == 1


@pytest.mark.parametrize("marker", [{"format": 1}, {}])
def test_only_a_study_file_of_format_1_keeps_the_old_defaults(measured, marker):
    values = ROLES | {"data": "applicants.csv", "engine": "stacked", "budget": "dp=0.1"}
    Path("study.yaml").write_text(yaml.safe_dump(marker | values))
    fairshift.study("study.yaml", jobs=1)
    assert measured == [resolve(as_stored(values, 1) if marker else values)]
