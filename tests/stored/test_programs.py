"""A program written against a release keeps working. Its files here are never edited."""

import importlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from fairshift.plan import as_stored

pytestmark = pytest.mark.sweep
HERE = Path(__file__).parent
RECORDED = json.loads((HERE / "programs/release_1.json").read_text())


@pytest.fixture
def program(monkeypatch, no_report):
    shutil.copy(HERE / "format-1/applicants.csv", ".")
    monkeypatch.syspath_prepend(HERE / "programs")
    return importlib.import_module("release_1")


def test_it_runs_with_todays_defaults(program):
    figures = program.main()
    assert figures.keys() == RECORDED.keys()
    assert figures["Everything"][0] > 0.55


def test_with_the_old_defaults_it_gives_the_figures_of_its_release(program):
    expected = {name: pytest.approx(figures, abs=1e-8) for name, figures in RECORDED.items()}
    assert program.main(**as_stored({}, 1)) == expected


@pytest.mark.parametrize("defaults", [{}, as_stored({}, 2)], ids=["today's", "0.2's"])
def test_a_program_of_release_2_finds_its_keys_and_with_its_defaults_its_scores(
    program, defaults, monkeypatch
):
    seeded = SimpleNamespace(token_bytes=np.random.default_rng(0).bytes)
    monkeypatch.setattr("fairshift.aggregation.noise.secrets", seeded)
    recorded = json.loads((HERE / "programs/release_2.json").read_text())
    found = importlib.import_module("release_2").main(**defaults)
    assert found["methods"] == recorded["methods"]
    for name, keys in recorded["keys"].items():
        assert set(keys) - set(found["keys"][name]) == set(), name
    for name, scores in recorded["scores"].items() if defaults else ():
        assert found["scores"][name] == pytest.approx(scores, abs=1e-8), name
