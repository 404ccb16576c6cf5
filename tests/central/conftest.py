import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where this test's translators are kept."""
    monkeypatch.setenv("FAIRSHIFT_DATA", str(tmp_path / "cache"))
    return tmp_path / "cache" / "translators"
