"""Secure sums on a federation of real processes, with a tap on every site's line."""

import hashlib
import json
import re
import shutil
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import tomli_w
from flwr.cli.build import build_fab_from_disk
from flwr.proto.control_pb2 import StartRunRequest, StreamLogsRequest
from flwr.proto.fab_pb2 import Fab

import fairshift
from fairshift.deploy.control import admit, connected
from fairshift.deploy.layout import Layout
from tests.deploy.disclosure import ANYONE, name_everyone
from tests.deploy.harness import SITES, Federation, until
from tests.deploy.tap import Tap
from tests.privacy.traffic import masked_words
from tests.support import lies
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import site_files
from tests.support.uniformity import is_uniform

pytestmark = pytest.mark.drill
LYING_SERVER = """
from flwr.serverapp import ServerApp

import lies
from fairshift.app import main as honest
from fairshift.errors import RunError

app = ServerApp()

@app.main()
def main(grid, context):
    runs = context.run_config["out"]
    for lie in lies.LIES:
        context.run_config = {**context.run_config, "out": f"{runs}/{lie.__name__}"}
        try:
            with lies.lying(lie):
                honest(grid, context)
        except RunError as error:
            print(f"{lie.__name__} ended: {error}")
"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """Each site runs from its own folder, by the commands that its README gives."""
    with Federation.within(tmp_path_factory.mktemp("secure")) as federation, ExitStack() as taps:
        for file in site_files(federation.home):
            name_everyone(file)
        federation.init(*SITES, "--secure", "--budget", "dp=0.1", "--rounds", 3)
        folders = [
            shutil.move(federation.folder / "sites" / site, federation.home) for site in SITES
        ]
        federation.up()
        cards = [federation.deploy("key", ".", folder=folder) for folder in folders]
        for card in cards:
            card.succeed()
        federation.taps, federation.sites = {}, {}
        for site, folder in zip(SITES, map(Path, folders), strict=True):
            federation.deploy("pin", ".", *(card.log for card in cards), folder=folder).succeed()
            tap = federation.taps[site] = taps.enter_context(Tap.before(federation))
            config = folder / "site.toml"
            config.write_text(config.read_text().replace(str(federation.port), str(tap.port)))
            up = "up", ".", "--data", f"../{site}.csv"
            federation.sites[site] = federation.deploy(*up, folder=folder)
        yield federation


@pytest.fixture(scope="module")
def unbroken(shared):
    shared.deploy("run", "--out", "whole").succeed()
    return fairshift.load(shared.home / "whole")


def assert_nothing_unmasked_has_left(federation):
    """A site does not send an object that another has sent, so the taps are read together."""
    every = Tap()
    every.calls = [call for tap in federation.taps.values() for call in tap.calls]
    assert not ANYONE.search(every.sent_bytes())
    replies = [masked_words(one) for one in every.sent_messages() if one.has_content()]
    masked = [words for words in replies if words is not None]
    assert is_uniform(np.concatenate(masked))
    assert all(is_uniform(words) for words in masked if len(words) > 200)


def test_sites_send_masked_words_and_train_the_model_of_one_process(federation, unbroken):
    assert_nothing_unmasked_has_left(federation)
    assert unbroken.metrics["privacy"]["keys"] == dict.fromkeys(SITES, "site")
    homes = {site: str(federation.home / site) for site in SITES}
    configs = [{"site": site, "folder": at, "data": f"{at}.csv"} for site, at in homes.items()]
    LocalGrid(configs).serve(unbroken.settings, "here")
    assert model_bytes(unbroken.folder) == model_bytes(Path("here"))


@pytest.mark.usefixtures("unbroken")
def test_a_plain_run_is_refused(federation):
    plain = federation.deploy("run", "--no-secure")
    assert (plain.wait(), "require_secure" in plain.output) == (2, True)
    assert_nothing_unmasked_has_left(federation)


def test_a_lying_server_gets_nothing(federation, unbroken, tmp_path):
    app, out, layout = tmp_path / "app", tmp_path / "run", Layout.open(federation.folder)
    app.mkdir()
    shutil.copy(lies.__file__, app)
    (app / "liar.py").write_text(LYING_SERVER)
    with connected(layout) as client:
        config = {"settings": unbroken.settings, "nodes": admit(client, layout)}
        flower = {
            "publisher": "liar",
            "components": {"serverapp": "liar:app", "clientapp": "fairshift.client.app:app"},
            "config": {name: json.dumps(value) for name, value in config.items()}
            | {"out": str(out)},
        }
        project = {"name": "liar", "version": "1.0.0", "description": "", "license": "MIT"}
        content = {"project": project, "tool": {"flwr": {"app": flower}}}
        (app / "pyproject.toml").write_text(tomli_w.dumps(content))
        bundle = build_fab_from_disk(app)
        fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
        run = StreamLogsRequest(run_id=client.StartRun(StartRunRequest(fab=fab)).run_id)
        log = "".join(chunk.log_output for chunk in client.StreamLogs(run))
    for lie, told in lies.LIES.items():
        assert re.search(f"{lie.__name__} ended: .*{told}", log), log
        assert len(history(out / lie.__name__)) == 1
        assert (out / lie.__name__ / "checkpoint.safetensors").exists()
    assert_nothing_unmasked_has_left(federation)


def test_a_site_that_is_killed_in_a_round_stops_the_run(federation, unbroken, tmp_path):
    out, oslo = tmp_path / "run", federation.sites["oslo"]
    before = oslo.output.count("Receiving: train")
    submission = federation.deploy("run", "--out", out, "--set", "round_timeout=120")
    until(lambda: oslo.output.count("Receiving: train") == before + 2, pause=0.01)
    for child, words in oslo.children().items():
        if "flower-supernode" in " ".join(words):
            child.kill()
    assert (submission.wait(), "stops without oslo" in submission.output) == (1, True)
    assert (out / "checkpoint.safetensors").exists()
    federation.deploy("run", "--out", out, "--resume").succeed()
    assert model_bytes(out) == model_bytes(unbroken.folder)
    assert_nothing_unmasked_has_left(federation)
