"""A Ray cluster of two nodes on this machine, of which one is killed during a run."""

import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import psutil
import pytest

import fairshift
from fairshift.engines.processes import Processes, free_port
from tests.support.grid import LocalGrid, history, model_bytes
from tests.support.tables import ROLE_FLAGS, applicants

pytestmark = pytest.mark.drill
ROUNDS = 60
ON_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
HOOK = """
import os, sys

def note(event, arguments):
    if event == "open" and "/sites/" in str(arguments[0]) and str(arguments[0]).endswith(".csv"):
        with open({notes!r}, "a") as notes:
            notes.write(f"{{os.getpid()}} {{os.path.basename(arguments[0])[0]}}\\n")

sys.addaudithook(note)
"""


def start_node(processes, name, *options):
    command = ["ray", "start", "--block", "--num-cpus=1", "--node-ip-address=127.0.0.1"]
    command += ["--object-store-memory=100000000", "--disable-usage-stats", *options]
    with open(f"{name}.log", "wb") as log:
        node = processes.start(command, log, **ON_LOOPBACK)
    while "Ray runtime started" not in (said := Path(f"{name}.log").read_text()):
        assert node.poll() is None, said
        time.sleep(0.2)
    return psutil.Process(node.pid)


def workers_of(node, kind):
    return [one.pid for one in node.children(True) if f"ray::{kind}" in " ".join(one.cmdline())]


def note_openings(monkeypatch):
    """Every Python process from now on writes down the site files that it opens."""
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text(HOOK.format(notes=str(Path("opened").absolute())))
    paths = [str(Path("hook").absolute()), *filter(None, [os.environ.get("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))


def openings():
    opened = defaultdict(set)
    for line in Path("opened").read_text().splitlines():
        pid, site = line.split()
        opened[int(pid)].add(site)
    return opened


@pytest.mark.parametrize("sharded", [False, True])
def test_a_run_outlives_a_node_of_its_cluster_and_gives_the_same_bytes(sharded, table, monkeypatch):
    port, out = free_port(), Path("run")
    address, data, nodes = f"127.0.0.1:{port}", [table], 2
    if sharded:
        Path("sites").mkdir()
        for seed, site in enumerate("abcde"):
            applicants(100, seed).to_csv(f"sites/{site}.csv", index=False)
        data, nodes = ["sites", "--secure", "--budget", "dp=0.2", "--each-site"], 5
        note_openings(monkeypatch)
    command = [sys.executable, "-m", "fairshift", "train", *data, *ROLE_FLAGS, "--out", out]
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
            kind = "Holder" if sharded else "ClientAppActor"
            (here,), (there,) = workers_of(head, kind), workers_of(other, kind)
            opened = openings() if sharded else {}
            for process in [other, *other.children(True)]:
                process.kill()
            told = training.communicate(timeout=500)[1]
    assert training.returncode == 0, told
    assert "workers was lost" in told
    if sharded:
        assert opened.keys() == {here, there}
        assert sorted(map(sorted, opened.values())) == [["a", "c", "e"], ["b", "d"]]
        assert len(openings()) == 3, "the holder that took over is the only other reader"
        assert (out / "sites/e/report.html").exists()
    assert [line["round"] for line in history(out)] == list(range(1, ROUNDS + 1))
    assert sharded or {line["sites"] for line in history(out)} == {5}
    LocalGrid.simulating(nodes).serve(fairshift.load(out).settings, "unbroken")
    assert model_bytes(out) == model_bytes(Path("unbroken"))
