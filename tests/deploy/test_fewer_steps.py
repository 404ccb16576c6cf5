"""`deploy add` and `deploy status`, drafts from several files, and refusals that name all."""

from pathlib import Path

import pandas as pd
import pytest
import yaml

import fairshift
from fairshift.client.policy import Policy
from fairshift.deploy import submission
from fairshift.deploy.layout import Layout, read_site_config
from fairshift.errors import InputError, RunError
from tests.privacy.private_runs import PRIVATE
from tests.support.grid import LocalGrid
from tests.support.tables import ROLE_FLAGS, ROLES, applicants


@pytest.fixture
def server_is_down(monkeypatch):
    def refuse(layout):
        raise RunError("Cannot use this federation's SuperLink")

    monkeypatch.setattr("fairshift.deploy.control.connected", refuse)
    monkeypatch.setattr(submission, "connected", refuse)


@pytest.mark.usefixtures("server_is_down")
def test_a_site_is_added_once_with_the_federations_policy(cli, files):
    assert cli("deploy", "init", *files, *ROLE_FLAGS, "--secure").status == 0
    assert "next starts" in cli("deploy", "add", "federation", "Alta").out
    assert list(Layout.open(Path("federation")).members) == ["Alta", "bergen", "oslo", "tromso"]
    added, first = (Path("federation/sites", name) for name in ("Alta", "oslo"))
    assert read_site_config(added)["require_secure"]
    assert (added / "authority.crt").read_bytes() == (first / "authority.crt").read_bytes()

    Path("Voss.pub").write_bytes(Path("federation/server/members/oslo.pub").read_bytes())
    for site, refusal in (("OSLO", "both be called"), ("Voss.pub", "same public key"), ("..", "")):
        refused = cli("deploy", "add", "federation", "Molde", site)
        assert (refused.status, refusal in refused.err) == (2, True)
    assert not Path("federation/sites/Molde").exists()


@pytest.mark.slow
@pytest.mark.usefixtures("no_report")
def test_a_sites_status_tells_what_it_has_spent_and_holds(cli, files):
    cli("deploy", "init", *files, *ROLE_FLAGS)
    folders = [Path("federation/sites", file.stem) for file in files]
    with (folders[0] / "site.toml").open("a") as config:
        config.write("max_epsilon = 3\n")
    before = cli("deploy", "status", folders[0]).out
    for told in ("only with --epsilon", "not ready for --secure", "0 of 3", "no run folder"):
        assert told in before
    LocalGrid([read_site_config(one) | {"folder": str(one)} for one in folders]).serve(
        PRIVATE, "run"
    )
    after = cli("deploy", "status", folders[0]).out
    assert "spent epsilon 1 of 3" in after
    assert fairshift.load(after.split("run folder is ")[1].strip()).metrics["test"]["rows"]


def test_one_config_serves_the_schema_and_the_federation(cli, files):
    pd.read_csv(files[0]).assign(ward=["a", "b"] * 45, note="x").to_csv(files[0], index=False)
    applicants(60).assign(degree="doctor").drop(columns="city").to_csv(
        files[1], index=False, sep=";", decimal=","
    )
    study = ROLES | {"data": list(map(str, files)), "drop": ["note"], "schema": "schema.yaml"}
    Path("study.yaml").write_text(yaml.safe_dump(study | {"epsilon": 1}))
    drafted = cli("schema", "--config", "study.yaml", "--out", "schema.yaml")
    assert "'ward' is left out: not every file has it" in drafted.out
    schema = yaml.safe_load(Path("schema.yaml").read_text())
    assert list(schema["numbers"]) == ["skill", "years"]
    assert schema["categories"]["degree"] == ["college", "doctor", "master", "none"]
    assert cli("schema", *files, "--drop", "nothing", "--out", "other.yaml").status == 2

    assert cli("deploy", "init", *files, "--config", "study.yaml", "--epsilon", 2).status == 0
    stored = yaml.safe_load(Path("federation/server/settings.yaml").read_text())
    assert (stored["epsilon"], stored["label"], "data" in stored) == (2, "hired", False)


def test_one_refusal_names_all_that_a_private_run_needs(files):
    with pytest.raises(InputError) as refused:
        fairshift.train(files, epsilon=1, method="wfds", folds=3, honest_sites=3, label="hired")
    for need in ("with wfds", "folds=3", "--schema", "--sensitive", "--secure"):
        assert need in str(refused.value)
    policy = Policy(site="a", data="a.csv", require_secure=True, max_epsilon=1, subject="id")
    with pytest.raises(InputError) as refused:
        policy.accept(ROLES)
    for need in ("--secure", "--epsilon", "--subject id"):
        assert need in refused.value.shareable
