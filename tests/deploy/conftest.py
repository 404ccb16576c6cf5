import pytest

from tests.deploy.harness import until


@pytest.fixture
def federation(shared):
    """A module's `shared` one. Each drill leaves it to recover by itself, for the next."""
    until(lambda: shared.statuses() == ["online"] * 3, pause=2)
    return shared
