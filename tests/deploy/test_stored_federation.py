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
    plans = []
    monkeypatch.setattr(submission, "_run", lambda layout, plan, *_, **__: plans.append(plan))
    assert cli("deploy", "run", "--rounds", 3).status == 0

    values = read_yaml(Path("federation/server/settings.yaml")) | {"rounds": 3}
    values |= {"data": ["federation/sites/a", "federation/sites/b"]}
    assert plans == [resolve(as_stored(values, stored_format), simulate_sites=False)]
    assert plans[0].settings.reader_version == stored_format
