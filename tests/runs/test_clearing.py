"""null clears a stored setting, whichever it is and wherever it was stored."""

import json
from pathlib import Path

import pytest
import yaml

import fairshift
from fairshift.methods import find_method
from fairshift.settings import Settings
from tests.support.tables import QUICK, ROLE_FLAGS, ROLES


@pytest.fixture
def submit(cli, monkeypatch):
    """Gives the settings that `deploy run` would send to the server."""
    sent = []
    monkeypatch.setattr(
        "fairshift.deploy.submission._run", lambda _, asked, *rest: sent.append(asked)
    )

    def run(*flags):
        result = cli("deploy", "run", *flags)
        assert result.status == 0, result.err
        return json.loads(sent.pop()["settings"])

    return run


@pytest.mark.parametrize(
    "stored",
    [
        ["--budget", "dp=0.05"],
        ["--budget", "eo=0.05", "--set", "aim=0.5"],
        ["--budget", "ratio=0.8", "--each-site", "--confidence", 0.9],
        ["--budget", "dp=0.05", "--method", "rule"],
    ],
)
def test_a_federations_budget_is_cleared(stored, cli, submit):
    assert cli("deploy", "init", "a", "b", *ROLE_FLAGS, *stored).status == 0
    assert submit()["budget"]
    cleared = submit("--set", "budget=null")
    Path("federation/server/settings.yaml").write_text(yaml.safe_dump(ROLES))
    assert cleared == submit()


def test_what_else_is_asked_stays(cli, submit):
    cli("deploy", "init", "a", "b", *ROLE_FLAGS, "--budget", "dp=0.05", "--select", 0.2)
    for cleared, kept in (("budget", "select"), ("select", "budget")):
        found = submit("--set", f"{cleared}=null")
        assert (found.get(cleared), bool(found[kept])) == (None, True)


def test_every_key_returns_to_its_default(cli, submit):
    cli("deploy", "init", "a", "b", *ROLE_FLAGS, "--rounds", 7, "--drop", "city", "--seed", 3)
    keys = {*Settings.model_fields, *find_method("wfds").model_fields} - {*ROLES, "data"}
    cleared = submit(*(word for key in keys for word in ("--set", f"{key}=null")))
    Path("federation/server/settings.yaml").write_text(yaml.safe_dump(ROLES))
    assert cleared == submit()
    assert "There is no setting 'budgett'" in cli("deploy", "run", "--set", "budgett=null").err


def test_a_config_is_cleared_alike_in_every_command(table, no_report):
    first = fairshift.train(table, **ROLES | QUICK, budget="dp=0.1", drop="city")
    cleared = {"config": first.folder / "config.yaml", "budget": None, "drop": None}
    settings = fairshift.train(**cleared).settings
    assert (settings["method"], settings["drop"], "budget" in settings) == ("wfds", [], False)
    assert fairshift.compare(methods=["fedavg"], seeds=1, jobs=1, **cleared).summary["runs"] == 1

    scored = ROLES | {"score": "skill", "threshold": 0, "budget": "dp=0.1", "min_group": 9}
    config = fairshift.audit(table, **scored).folder / "config.yaml"
    settings = fairshift.audit(config=config, budget=None, min_group=None, missing=None).settings
    assert (settings["budget"], settings["min_group"], settings["missing"]) == (None, 1, [])
