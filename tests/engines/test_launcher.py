"""The real thing: Flower and Ray, in a private home that calls nobody."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
import pytest

import fairshift
from fairshift.engines.processes import Processes, free_port
from tests.support.grid import LocalGrid
from tests.support.tables import ROLE_FLAGS

pytestmark = pytest.mark.slow
CHECKOUT = Path(__file__).parents[2]
TRAIN = [sys.executable, "-m", "fairshift", "train"]


def carrying(token):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process.cmdline()] * (process.environ().get("TEST_TOKEN") == token)
    return found


@pytest.mark.drill
def test_flwr_run_works_from_the_checkout(tmp_path):
    overrides = f"rounds=2 clients=3 smoothing=0.2 out='{tmp_path / 'run'}'"
    command = ["flwr", "run", CHECKOUT, "--stream", "--run-config", overrides]
    command += ["--federation-config", "num-supernodes=2 client-resources-num-cpus=1"]
    with Processes() as processes, open("log", "wb") as log:
        port = str(free_port())
        processes.start(command, log, FLWR_LOCAL_SUPERLINK_HTTP_API_PORT=port).wait(timeout=600)
    assert "Saved in" in Path("log").read_text()
    run = fairshift.load("run")
    assert (run.settings["smoothing"], len(run.metrics["sites"])) == (0.2, 3)
    assert (run.folder / "report.html").exists()


def test_an_interrupted_run_leaves_no_process_and_resumes_on_an_existing_cluster(table):
    token = uuid.uuid4().hex
    flags = [table, *ROLE_FLAGS, "--rounds", "40", "--set", "fraction=0.4", "--out", "run"]
    environment = os.environ | {"TEST_TOKEN": token}
    # Tests that run as a shell's background job would pass on its ignored SIGINT.
    attend = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*TRAIN, *flags], env=environment, stdout=subprocess.PIPE, preexec_fn=attend
    ) as training:
        assert any(line.startswith(b"round  4/40") for line in training.stdout)
        assert any("raylet" in command[0] for command in carrying(token))
        training.send_signal(signal.SIGINT)
        said, _ = training.communicate()
    assert training.returncode == 130
    assert b"--resume --out" in said
    assert carrying(token) == []
    assert not Path("run/metrics.json").exists()

    with Processes() as cluster, open("ray.log", "wb") as log:
        address = start_ray(cluster, log)
        resumed = subprocess.run(
            [*TRAIN, "--out", "run", "--resume"],
            env=environment | {"RAY_ADDRESS": address, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"},
            capture_output=True,
        )
        drivers = list(cluster.home.glob("ray/session_latest/logs/python-core-driver-*"))
    assert resumed.returncode == 0, resumed.stderr
    assert len(drivers) == 2, "the cluster's own, and the run's"
    assert carrying(token) == []
    rounds = [
        json.loads(line)["round"] for line in Path("run/history.jsonl").read_text().splitlines()
    ]
    assert rounds == list(range(1, 41))

    LocalGrid.simulating(2).serve(fairshift.load("run").settings, "unbroken")
    assert (
        Path("run/model.safetensors").read_bytes()
        == Path("unbroken/model.safetensors").read_bytes()
    )


def start_ray(processes, log):
    script = (
        "import pathlib, ray, time;"
        "started = ray.init('local', num_cpus=1, include_dashboard=False);"
        "pathlib.Path('draft').write_text(started.address_info['gcs_address']);"
        "pathlib.Path('draft').rename('address'); time.sleep(900)"
    )
    head = processes.start([sys.executable, "-c", script], log)
    while not Path("address").exists():
        assert head.poll() is None
        time.sleep(0.2)
    return Path("address").read_text()


@pytest.mark.drill
def test_a_run_that_fails_inside_flower_exits_with_one(cli, table):
    result = cli("train", table, *ROLE_FLAGS, "--clients", 2, "--set", "learning_rate=1e30")
    assert (result.status, "lower learning_rate" in result.err) == (1, True)


def test_site_files_are_refused_as_the_stacked_engine_refuses_them(cli, files):
    for file, word in zip(files[1:], ("many", "few"), strict=True):
        rows = pd.read_csv(file, dtype=str)
        rows.loc[3, "years"] = word
        rows.to_csv(file, index=False)
    command = "train", *files, *ROLE_FLAGS
    refused = cli(*command)
    assert (refused.status, refused.err) == (2, cli(*command, "--engine", "stacked").err)
    assert "'many' (1), 'few' (1)" in refused.err
    assert not Path("runs").exists()
