"""The job of docs/consortium.md on a federation of real processes, and three faults beside it."""

import hashlib
import json
import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import tomli_w
from flwr.cli.build import build_fab_from_disk
from flwr.proto.control_pb2 import StartRunRequest, StreamLogsRequest
from flwr.proto.fab_pb2 import Fab

from fairshift.aggregation.ledger import LEDGER, Ledger
from fairshift.deploy.control import admit, connected
from fairshift.deploy.layout import Layout
from fairshift.runs.file_settings import RepairSettings
from fairshift.storage import DRAFT
from tests.deploy.harness import Federation, until
from tests.support.tables import ROLES, applicants

pytestmark = pytest.mark.drill
PAGE = (Path(__file__).parents[2] / "docs/consortium.md").read_text()
SITES = "Bergen", "Oslo", "Tromso"
ESCAPING_SERVER = """
from flwr.serverapp import ServerApp

from fairshift.aggregation.aggregator import Connection
from fairshift.app import main as honest

app = ServerApp()
deliver = Connection.deliver

@app.main()
def main(grid, context):
    Connection.deliver = lambda self, sent: deliver(
        self, sent.model_copy(update={"run": "../../escaped"})
    )
    honest(grid, context)
"""


def on_the_page(start):
    """The words of the page's command that starts so."""
    (line,) = re.findall(rf"^(?:\$ )?(fairshift {start}.*)", PAGE.replace("\\\n", " "), re.M)
    return shlex.split(line, comments=True)


def folders(federation, site):
    return sorted((federation.folder / "sites" / site / "runs").glob("[!.]*"))


def spent(federation):
    ledgers = (federation.folder / "sites" / site / LEDGER for site in SITES)
    return [Ledger(ledger, None, 1e-6).epsilon_spent() for ledger in ledgers]


@pytest.fixture(scope="module")
def consortium(tmp_path_factory):
    """Its sites are on this machine, so that one `deploy up` starts them."""
    with Federation.within(tmp_path_factory.mktemp("consortium")) as federation:
        home = federation.home
        for seed, site in enumerate(SITES):
            applicants(1500, seed).drop(columns="city").to_csv(home / f"{site}.csv", index=False)
        (home / "study.yaml").write_text(re.search(r"# study.yaml\n(.*?)```", PAGE, re.S)[1])
        federation.start(*on_the_page("schema")).succeed()
        files = [f"{site}.csv" for site in SITES]
        federation.deploy(
            "init", *files, "--config", "study.yaml", "--port", federation.port
        ).succeed()
        homes, cards = [federation.folder / "sites" / site for site in SITES], []
        for own in homes:
            cards.append(federation.start(*on_the_page("deploy key"), folder=own))
            cards[-1].succeed()
        for own in homes:
            federation.deploy("pin", ".", *(card.log for card in cards), folder=own).succeed()
            with (own / "site.toml").open("a") as config:
                config.write("max_epsilon = 2\n")
        federation.up()
        until(lambda: federation.statuses() == ["online"] * 3, pause=1)
        yield federation


def test_a_site_that_is_killed_while_it_writes_its_folder_gets_it_and_predicts(consortium):
    oslo = consortium.folder / "sites/Oslo"
    run = consortium.start(*on_the_page("deploy run"), "--rounds", 3, "--out", "run")
    run.wait_for("Privacy:")
    status = consortium.deploy("status")
    status.succeed()
    assert "Oslo: connected" in status.output
    assert f"Running into {consortium.home / 'run'}" in status.output

    executor = consortium.service("flower-supernode", "sites/Oslo").parent()
    until(lambda: (oslo / "runs" / DRAFT).exists() or run.process.poll() is not None, pause=0.01)
    executor.suspend()  # Its SuperNode still passes on the acknowledgement.
    run.succeed()
    assert not folders(consortium, "Oslo")
    executor.kill()
    for site in SITES:
        until(lambda site=site: folders(consortium, site))
    (folder,) = folders(consortium, "Oslo")
    until(lambda: not list(oslo.glob("state/*")))
    assert not (oslo / "runs" / DRAFT).exists()

    applicants(3000, 7).to_csv(oslo / "new.csv", index=False)
    words = [word.replace("runs/FOLDER", str(folder)) for word in on_the_page("predict runs/")]
    consortium.start(*words, folder=oslo).succeed()
    rows = pd.read_csv(oslo / "decisions.csv")
    assert abs((rows["prediction"] == "yes").groupby(rows["sex"]).mean().diff().iloc[1]) < 0.12
    assert spent(consortium) == pytest.approx([1, 1, 1])
    until(lambda: consortium.statuses() == ["online"] * 3, pause=1)


def test_a_runs_name_cannot_leave_the_sites_runs(consortium, tmp_path):
    app, layout = tmp_path / "app", Layout.open(consortium.folder)
    app.mkdir()
    (app / "escaping.py").write_text(ESCAPING_SERVER)
    asked = ROLES | {"score": "skill", "select": 0.2, "each_site": True, "data": SITES}
    asked |= {"secure": True, "epsilon": 1, "schema": consortium.home / "schema.yaml"}
    before = len(folders(consortium, "Oslo"))
    with connected(layout) as client:
        config = {"settings": RepairSettings.of(asked).model_dump_json(), "command": "repair"}
        config |= {"nodes": json.dumps(admit(client, layout)), "out": str(tmp_path / "run")}
        components = {"serverapp": "escaping:app", "clientapp": "fairshift.client.app:app"}
        flower = {"publisher": "liar", "components": components, "config": config}
        project = {"name": "escaping", "version": "1.0.0", "description": "", "license": "MIT"}
        content = {"project": project, "tool": {"flwr": {"app": flower}}}
        (app / "pyproject.toml").write_text(tomli_w.dumps(content))
        bundle = build_fab_from_disk(app)
        fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
        run = StreamLogsRequest(run_id=client.StartRun(StartRunRequest(fab=fab)).run_id)
        log = "".join(chunk.log_output for chunk in client.StreamLogs(run))
    assert (tmp_path / "run/report.html").exists(), log
    until(lambda: len(folders(consortium, "Oslo")) == before + 1)
    assert not list(consortium.home.parent.rglob("*escaped*"))


def test_an_audit_past_a_sites_limit_is_refused_before_any_site_spends(consortium):
    audit = "audit", "--score", "skill", "--threshold", 0, "--budget", "dp=0.5"
    before = spent(consortium)
    refused = consortium.deploy(*audit, "--epsilon", 2.5)
    assert (refused.wait(), "past its max_epsilon of 2" in refused.output) == (2, True)
    assert spent(consortium) == before
    consortium.deploy(*audit, "--epsilon", 0.5).succeed()
    assert before[0] < spent(consortium)[0] < 2

    added = consortium.deploy("add", "federation", "Alta")
    added.succeed()
    assert "can connect now" in added.output
    assert len(consortium.statuses()) == 4
