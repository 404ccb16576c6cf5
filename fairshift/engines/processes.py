"""Child processes that call no outside host, and end when their owner does, however it ends."""

import os
import site
import socket
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Self

from fairshift.datasets.presets import cache_folder
from fairshift.engines import reaper
from fairshift.errors import InputError

OFFLINE = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
}
_LONGEST_TEMPORARY_PATH = 25
"""Ray's sockets lie deep in its folder, and a socket's path may have about 100 characters."""


def on_windows() -> bool:
    """It lacks the process groups by which children are ended, and Unix's users."""
    return sys.platform == "win32" or not hasattr(os, "killpg")


def refuse_windows(what: str, otherwise: str = "") -> None:
    if on_windows():
        raise InputError(
            f"{what} cannot run on Windows. Use WSL, the Windows Subsystem for Linux{otherwise}."
        )


class Processes:
    """A private home and environment, and a reaper that ends everything started within them."""

    def __enter__(self) -> Self:
        refuse_windows("Flower and Ray")
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_PATH
        self.home = Path(tempfile.mkdtemp(prefix="fs-", dir=None if short else "/tmp"))
        self._reaper = subprocess.Popen(
            [sys.executable, "-P", reaper.__file__, str(self.home)],
            stdin=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self._started: list[subprocess.Popen[bytes]] = []
        self.environment = os.environ | _private_environment(self.home)
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reaper.communicate()
        for process in self._started:
            process.wait()

    def start(
        self,
        command: Sequence[str | Path],
        log: IO[bytes],
        folder: Path | None = None,
        descriptors: Sequence[int] = (),
        /,
        **variables: str,
    ) -> subprocess.Popen[bytes]:
        """In its own session, so that Ctrl-C reaches only the owner, who then tidies up."""
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._started.append(process)
        assert self._reaper.stdin
        print(process.pid, file=self._reaper.stdin, flush=True)
        return process


def _private_environment(home: Path) -> dict[str, str]:
    # Only this file stops Ray from probing cloud metadata addresses.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    own_ray = {"RAY_TMPDIR": str(home), "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    # Workers that start ahead of time lack Flower's environment, and are never used.
    own_ray |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
    return {
        **OFFLINE,
        **({} if os.environ.get("RAY_ADDRESS") else own_ray),
        reaper.MARK: str(home),
        "HOME": str(home),
        "FLWR_HOME": str(home / "flwr"),
        # These two would otherwise move with the home folder.
        "FAIRSHIFT_DATA": str(cache_folder().absolute()),
        "PYTHONUSERBASE": site.getuserbase(),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "PYTHONUNBUFFERED": "1",
        # Under `uv run`, Ray would copy the current folder to its workers, with any data in it.
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        **unproxied("127.0.0.1", "localhost"),
        # Ray's workers would write their titles over the environment, and the reaper's mark.
        "SPT_NOENV": "1",
    }


def unproxied(*hosts: str) -> dict[str, str]:
    """The user's exceptions to a proxy, and these hosts. Programs differ in the name they read."""
    names = "no_proxy", "NO_PROXY"
    own = [entry.strip() for name in names for entry in os.environ.get(name, "").split(",")]
    # Some programs take * for every host only where it stands alone.
    entries = ["*"] if "*" in own else dict.fromkeys(filter(None, [*own, *hosts]))
    return dict.fromkeys(names, ",".join(entries))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
