import os
import sys
from types import SimpleNamespace

import pytest
from hypothesis import settings

from fairshift.cli.main import main
from fairshift.engines.processes import OFFLINE
from tests.support.tables import applicants, site_files

# Small tensors gain nothing from threads, and tests stay quick on a busy machine.
os.environ |= OFFLINE | {"OMP_NUM_THREADS": "1"}
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "applicants.csv"
    applicants().to_csv(path, index=False)
    return path


@pytest.fixture
def files(tmp_path):
    return site_files(tmp_path)


@pytest.fixture
def no_report(monkeypatch):
    for module in ("train", "site_folder"):
        monkeypatch.setattr(f"fairshift.pipeline.{module}.write_report", lambda folder: None)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process, and gives its `status`, `out` and `err`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fairshift", *map(str, arguments)])
        monkeypatch.setenv("COLUMNS", "160")
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stopped.value.code or 0, out=out, err=err)

    return run
