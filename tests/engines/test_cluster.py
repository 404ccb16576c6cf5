"""A Ray cluster of two nodes on this machine, of which one is killed during a run."""

import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import fairshift
from fairshift.engines.processes import Processes, free_port
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import ROLE_FLAGS

pytestmark = pytest.mark.drill
ROUNDS = 60
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}


def start_node(processes, name, *options):
    command = ["ray", "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    command += ["--object-store-memory=100000000", "--disable-usage-stats", *options]
    with open(f"{name}.log", "wb") as log:
        node = processes.start(command, log, **ON_LOOPBACK)
    while "Ray runtime started" not in (said := Path(f"{name}.log").read_text()):
        assert node.poll() is None, said
        time.sleep(0.2)
    return psutil.Process(node.pid)


def workers_of(node):
    return [one for one in node.children(True) if "ClientAppActor" in " ".join(one.cmdline())]


def test_a_run_outlives_a_node_of_its_cluster_and_gives_the_same_bytes(table):
    port, out = free_port(), Path("run")
    address = f"127.0.0.1:{port}"
    command = [sys.executable, "-m", "fairshift", "train", table, *ROLE_FLAGS, "--out", out]
    with Processes() as cluster:
        head = start_node(cluster, "head", "--head", f"--port={port}", "--include-dashboard=false")
        other = start_node(cluster, "other", f"--address={address}")
        environment = cluster.environment | ON_LOOPBACK | {"RAY_ADDRESS": address}
        with subprocess.Popen(
            [*command, "--rounds", str(ROUNDS)], env=environment, stderr=subprocess.PIPE, text=True
        ) as training:
            while not ((out / "history.jsonl").exists() and os.path.getsize(out / "history.jsonl")):
                assert training.poll() is None, training.stderr.read()
                time.sleep(0.05)
            assert (len(workers_of(head)), len(workers_of(other))) == (1, 1)
            for process in [other, *other.children(True)]:
                process.kill()
            told = training.communicate(timeout=500)[1]
    assert training.returncode == 0, told
    assert "workers was lost" in told
    assert [(line["round"], line["sites"]) for line in history(out)] == [
        (number, 5) for number in range(1, ROUNDS + 1)
    ]
    LocalGrid.simulating(2).serve(fairshift.load(out).settings, "unbroken")
    assert model_bytes(out) == model_bytes(Path("unbroken"))
