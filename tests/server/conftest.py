import pytest

from fairshift import running
from tests.support.grid import site_files


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(running, "write_report", lambda folder: None)


@pytest.fixture
def files(tmp_path):
    return site_files(tmp_path)
