"""A federation of real processes on loopback, driven by the commands that users type."""

import os
import shutil
import socket
import subprocess
import sysconfig
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from flwr.proto.control_pb2 import ListNodesRequest

from fairshift.deploy.control import connected
from fairshift.deploy.layout import Layout
from fairshift.engines.processes import Processes, free_port
from tests.support.tables import ROLE_FLAGS

PATIENCE = 600
SITES = "bergen", "oslo", "tromso"


def lacking(program):
    """A fresh machine skips what it cannot run. CI installs every program, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def require(program):
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path(), "/usr/sbin"]
    return shutil.which(program, path=os.pathsep.join(folders)) or lacking(program)


def until(condition, pause=0.2):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


def two_free_ports():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", (port := free_port()) + 1)):
            return port


class Command:
    def __init__(self, processes, words, folder, log):
        self.log = log
        with log.open("wb") as output:
            self.process = processes.start(list(map(str, words)), output, folder)

    @property
    def output(self):
        return self.log.read_text()

    def wait(self):
        return self.process.wait(PATIENCE)

    def succeed(self):
        assert self.wait() == 0, self.output

    def wait_for(self, text):
        until(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output, self.output

    def children(self):
        """Those that are alive, with their command lines."""
        found = {}
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found[child] = child.cmdline()
        return found


class Federation:
    """Everything that it starts ends with it."""

    def __init__(self, home, processes, stops):
        self.home, self.folder, self.port = home, home / "federation", two_free_ports()
        self._processes, self._stops, self._commands = processes, stops, 0

    @classmethod
    @contextmanager
    def within(cls, home):
        with Processes() as processes, ExitStack() as stops:
            yield cls(home, processes, stops)

    def start(self, *words, folder=None):
        self._commands += 1
        log = self.home / f"command-{self._commands}.log"
        command = Command(self._processes, words, folder or self.home, log)
        self._stops.callback(lambda: (command.process.terminate(), command.wait()))
        return command

    def deploy(self, *words, folder=None):
        return self.start("fairshift", "deploy", *words, folder=folder)

    def init(self, *words):
        require("nginx")
        self.deploy(
            "init", *words, *ROLE_FLAGS, "--host", "localhost", "--port", self.port
        ).succeed()

    def up(self):
        self.server = self.deploy("up")
        self.server.wait_for("Ctrl-C")

    def service(self, program, folder="."):
        """The process that runs `program` itself, and not as an argument."""
        (found,) = [
            child
            for child, words in self.server.children().items()
            if any(Path(word).name == program for word in words[:2])
            and Path(child.cwd()) == (self.folder / folder).resolve()
        ]
        return found

    def statuses(self):
        """Of the nodes that the SuperLink knows."""
        with connected(Layout.open(self.folder)) as client:
            return sorted(node.status for node in client.ListNodes(ListNodesRequest()).nodes_info)


def make_own_key(path):
    """As the docs tell a site to."""
    command = [require("ssh-keygen"), "-q", "-t", "ecdsa", "-b", "384", "-N", "", "-f", path]
    subprocess.run(command, check=True)
