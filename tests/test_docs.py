"""The docs' examples run, in the order of their page, and the docs name what exists."""

import inspect
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch

import fairshift
from fairshift import flower
from fairshift.engines.processes import Processes
from fairshift.engines.superlink import flwr_run
from fairshift.methods import FEDERATED, REGISTERED, find_method
from fairshift.settings import Settings
from tests.support.grid import LocalGrid
from tests.support.tables import QUICK, ROLES

CHECKOUT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]}
BLOCK = re.compile(r"^```(\w+)\n(# (\S+\.\w+)\n)?(.*?)^```", re.M | re.S)


def examples(page):
    """Writes the blocks that start with a file's name, and yields those that are to be run."""
    for language, _, name, code in BLOCK.findall(PAGES[page].read_text()):
        if name:
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_text(code)
        elif language in ("sh", "python"):
            yield language, code


@pytest.fixture
def readers_files(monkeypatch):
    """The example files, made by the script that the manual gives its readers."""
    list(examples("data.md"))
    runpy.run_path("example_files.py")
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [name for name, path in PAGES.items() if re.search("```(sh|python)", path.read_text())]
)
def test_the_examples_run(page, readers_files, cli):
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            # In this process where no shell is needed, which saves importing torch each time.
            if line.startswith("fairshift ") and not re.search(r"[|&$*;]|\s[<>]", line):
                result = cli(*shlex.split(line, comments=True)[1:])
                assert result.status == 0, (line, result.err)
            else:
                assert subprocess.run(["bash", "-c", line]).returncode == 0, line


def test_a_method_from_outside_runs_in_both_engines(readers_files, table):
    list(examples("extending.md"))
    assert len(Path("minimax.py").read_text().splitlines()) < 60
    settings = ROLES | QUICK | {"data": str(table), "precision": "float64"}
    own = settings | {"method": "minimax:Minimax", "step": 5}
    LocalGrid.simulating(2).serve(own, "flower")
    runs = (
        fairshift.load("flower"),
        fairshift.train(**own),
        fairshift.train(**settings, method="fedavg"),
    )
    through_flower, stacked, plain = (run.metrics["test"]["cross_entropy"] for run in runs)
    assert through_flower == pytest.approx(stacked, abs=1e-9)
    assert abs(stacked - plain) > 1e-5


@pytest.mark.slow
def test_another_flower_app_trains_a_fair_model():
    list(examples("extending.md"))
    project = Path("own_app/pyproject.toml")
    project.write_text(project.read_text().replace('out = ""', f"out = '{Path.cwd()}/model.pt'"))
    with Processes() as processes, open("log", "wb") as log:
        flwr_run(processes, project.parent.absolute(), 2, log).wait(timeout=600)
    assert Path("model.pt").exists(), Path("log").read_text()
    weights = torch.load("model.pt")
    useful, proxy, _ = (weights["head.weight"] @ weights["encoder.weight"])[0]
    # The label gives the column that stands in for the group half the weight of the other.
    assert useful > 1
    assert abs(proxy) < 0.3 * useful


def test_the_server_optimiser_takes_two_rounds_by_hand(readers_files):
    list(examples("extending.md"))
    assert len(Path("momentum.py").read_text().splitlines()) < 20
    method, state, weights = find_method("momentum:Momentum")(), {}, {"w": np.array(1.0)}
    for change, expected in (0.2, 1.2), (-0.4, 1.2 + 0.5 * 0.2 - 0.4):
        state, weights = method.advance(state, None, weights, {"w": np.array(change)})
        assert weights["w"] == pytest.approx(expected)


def test_every_public_argument_is_documented():
    public = [getattr(fairshift, name) for name in fairshift.__all__ if name.islower()]
    public += [fairshift.Run.predict, fairshift.Run.predict_aif360]
    for function in (*public, flower.Strategy, flower.train_site):
        heads = re.findall(r"^ {4}\**([\w, ]+):", inspect.getdoc(function), re.M)
        described = {name for head in heads for name in head.split(", ")}
        assert inspect.signature(function).parameters.keys() - described <= {"self"}, function


def test_every_setting_and_method_is_documented():
    text = "".join(path.read_text() for path in PAGES.values())
    own = [key for name in REGISTERED for key in find_method(name).model_fields]
    assert [
        key for key in (*Settings.model_fields, *own, *REGISTERED) if f"`{key}`" not in text
    ] == []


def test_flwr_run_takes_every_federated_setting():
    listed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["flwr"]["app"][
        "config"
    ]
    own = {key for name in FEDERATED for key in find_method(name).model_fields}
    requests = {"out", "config", "settings", "resume", "overwrite"}
    assert listed.keys() == Settings.model_fields.keys() | own | requests


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists()
        if anchor and f'<a id="{anchor}">' not in path.read_text():
            titles = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
