"""A federation's folder keeps the meaning that its settings had when it was made."""

import json
from pathlib import Path

import pytest

from fairshift.deploy import submission
from fairshift.plan import as_stored, read_yaml, resolve
from tests.support.tables import ROLE_FLAGS


@pytest.mark.parametrize("stored_format", [1, 2, 3])
def test_a_run_gets_the_defaults_of_the_federations_format(cli, monkeypatch, stored_format):
    cli("deploy", "init", "a", "b", *ROLE_FLAGS, "--budget", "dp=0.1")
    description = Path("federation/server/federation.json")
    content = json.loads(description.read_text())
    description.write_text(json.dumps(content | {"format": stored_format}))
    sent = []
    monkeypatch.setattr(submission, "_run", lambda layout, asked, *_: sent.append(asked))
    assert cli("deploy", "run", "--rounds", 3).status == 0

    values = read_yaml(Path("federation/server/settings.yaml")) | {"rounds": 3}
    values |= {"data": ["federation/sites/a", "federation/sites/b"]}
    (found,) = (json.loads(asked["settings"]) for asked in sent)
    expected = resolve(as_stored(values, stored_format), simulate_sites=False)
    assert resolve(found, simulate_sites=False) == expected
    assert found["reader_version"] == stored_format
