"""Without what Windows lacks, a command works, or says at once that it needs WSL."""

import ast
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import fairshift
from tests.support.tables import ROLE_FLAGS

MODULES = "grp", "pwd", "fcntl", "resource", "termios"
FUNCTIONS = "killpg", "getuid", "getgid", "geteuid", "setsid", "fork", "sched_getaffinity"
ROWS = ["applicants.csv", *ROLE_FLAGS]
COMPARE = ["compare", *ROWS, "--methods", "fedavg", "--seeds", 2, "--rounds", 1]


@pytest.fixture
def windows(cli, table, monkeypatch):
    """Libraries choose their own code by the real platform, so they are loaded first."""
    assert cli("deploy", "init", "a", "b", "c", *ROLE_FLAGS).status == 0
    assert cli("train", *ROWS, "--engine", "stacked", "--rounds", 1, "--out", "run").status == 0
    for name in FUNCTIONS:
        monkeypatch.delattr(os, name, raising=False)
    monkeypatch.delattr(signal, "SIGKILL")
    for name in MODULES:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *_, **__: pytest.fail("It started."))


def test_what_cannot_work_names_wsl_and_writes_nothing(windows, cli):
    before = set(Path().rglob("*"))
    for command in (
        ["train", *ROWS],
        [*COMPARE, "--jobs", 2],
        [*COMPARE, "--engine", "flower"],
        ["deploy", "init", "a", "--out", "other", "--host", "localhost"],
        ["deploy", "up"],
        ["deploy", "up", "federation/sites/a", "--data", "applicants.csv"],
        ["deploy", "run"],
    ):
        result = cli(*command)
        assert (result.status, "WSL" in result.err, result.out) == (2, True, ""), command
    assert set(Path().rglob("*")) == before


def test_the_rest_works(windows, cli):
    scored = *ROWS, "--score", "skill", "--threshold", 0
    for command in (
        ["train", *ROWS, "--engine", "stacked", "--rounds", 1, "--out", "run", "--overwrite"],
        ["train", *ROWS, "--check"],
        ["predict", "run", "applicants.csv", "--out", "scored.csv"],
        ["adapt", "run", "applicants.csv", "--select", 0.5],
        ["audit", *scored],
        ["repair", *scored, "--budget", "dp=0.1"],
        ["deploy", "key", "federation/sites/a"],
        COMPARE,
    ):
        assert cli(*command).status == 0, command


def test_no_module_needs_unix_to_be_imported():
    for path in Path(fairshift.__file__).parent.rglob("*.py"):
        statements = ast.parse(path.read_bytes()).body
        names = {one.name for at in statements if isinstance(at, ast.Import) for one in at.names}
        names |= {at.module for at in statements if isinstance(at, ast.ImportFrom)}
        assert names.isdisjoint(MODULES), path
