from types import SimpleNamespace

import numpy as np
import pytest

from fairshift.aggregation.identity import make_identity, pin
from tests.support.grid import LocalGrid


@pytest.fixture
def members(files, tmp_path):
    """Makes a grid of sites that have pinned each other, and require masks."""
    folders = {file.stem: tmp_path / file.stem for file in files}
    for folder in folders.values():
        folder.mkdir()
    cards = [make_identity(folder, site, replace=False) for site, folder in folders.items()]
    for site, folder in folders.items():
        pin(folder, site, cards)
    configs = [
        {"site": site, "data": f"{folder}.csv", "folder": str(folder), "require_secure": True}
        for site, folder in folders.items()
    ]
    return lambda tamper=None, **policy: LocalGrid([own | policy for own in configs], tamper=tamper)


@pytest.fixture
def seeded_noise(monkeypatch):
    """The product offers no way to seed it. Calling this starts the same draws again."""

    def restart():
        source = SimpleNamespace(token_bytes=np.random.default_rng(0).bytes)
        monkeypatch.setattr("fairshift.aggregation.noise.secrets", source)

    restart()
    return restart
