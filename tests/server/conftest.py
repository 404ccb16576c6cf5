import pytest

from tests.support.grid import site_files


@pytest.fixture
def files(tmp_path):
    return site_files(tmp_path)
