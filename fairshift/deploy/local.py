"""`deploy up`: the services as processes on this machine, each restarted whenever it ends."""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NoReturn

import tomli_w

from fairshift.client.policy import Policy
from fairshift.deploy import layout as names
from fairshift.deploy import services
from fairshift.deploy.keys import MAKE_KEY
from fairshift.deploy.layout import Layout, read_site_config
from fairshift.deploy.services import Service, Wiring
from fairshift.engines.launcher import wait_until_healthy
from fairshift.engines.processes import Processes, free_port
from fairshift.errors import InputError, RunError, listing

RESTART_SECONDS = 10
STOP_SECONDS = 10


def serve_federation(layout: Layout) -> NoReturn:
    """The server, and every site whose file and private key are on this machine."""
    wiring = Wiring.local(layout)
    _check_server(layout, wiring)
    server = [services.superlink(wiring), services.admission()]
    server += [services.gateway(wiring)] if layout.host else []
    here = [site for site in layout.members if _is_here(layout.folder / names.SITES / site)]
    nodes = []
    for site in here:
        folder = f"{names.SITES}/{site}"
        _check_site(layout.folder / folder, read_site_config(layout.folder / folder))
        address = f"{names.LOOPBACK}:{layout.port}"
        nodes.append(services.supernode(f"site-{site}", folder, address, free_port()))
    for name in (names.STATE, names.LOGS):
        (layout.folder / name).mkdir(mode=0o700, exist_ok=True)
    trust = ssl.create_default_context(cafile=layout.folder / names.SERVER / names.AUTHORITY)

    with ExitStack() as stack:
        running = []
        for service in server + nodes:
            log = stack.enter_context(
                (layout.folder / names.LOGS / f"{service.name}.log").open("ab")
            )
            one = stack.enter_context(_Running(service, layout.folder, log))
            if not service.health and one.process.wait():
                last_words = Path(log.name).read_text(errors="replace").splitlines()[-1]
                raise RunError(f"The sites could not be admitted. {last_words}")
            if service.health and service in server:
                wait_until_healthy(one.process, service.health, log.name, trust)
            running += [one] if service.health else []
        elsewhere = [site for site in layout.members if site not in here]
        print(
            f"The federation is up at {layout.address}, with logs in {layout.folder / names.LOGS}"
        )
        print(f"Sites started here: {listing(here) or 'none'}.")
        print(f"Sites that start themselves: {listing(elsewhere) or 'none'}.")
        print("Submit with `fairshift deploy run`, and stop with Ctrl-C.", flush=True)
        _keep_running(running)


def serve_site(folder: Path, data: Path | None) -> NoReturn:
    """One site, on its own machine. Its log goes to the terminal."""
    config = read_site_config(folder)
    config |= {"data": str(data.expanduser().absolute())} if data else {}
    policy = _check_site(folder, config)
    with tempfile.NamedTemporaryFile(suffix=".toml") as merged:
        tomli_w.dump(config, merged)
        merged.flush()
        source = merged.name if data else names.SITE_CONFIG
        node = services.supernode(policy.site, ".", policy.server, free_port(), source)
        print(f"{policy.site} serves {policy.data} to {policy.server}. Ctrl-C stops.", flush=True)
        with _Running(node, folder, sys.stdout.buffer) as running:
            _keep_running([running])


@dataclass
class _Running:
    """Each start has its own reaper, so no child of a dead service lives on beside the next."""

    service: Service
    folder: Path
    log: IO[bytes]
    restart_at: float | None = None
    _owner: ExitStack = field(default_factory=ExitStack)

    def __enter__(self) -> "_Running":
        program, *arguments = self.service.command
        command = [_locate(program) or program, *arguments]
        processes = self._owner.enter_context(Processes())
        folder = self.folder / self.service.folder
        # Only Ray needs a private home, and a site may name its file as ~/FILE.
        self.process = processes.start(command, self.log, folder, HOME=str(Path.home()))
        self.restart_at = None
        return self

    def __exit__(self, *_: object) -> None:
        with self._owner, suppress(subprocess.TimeoutExpired):
            # A node that signs off can connect again at once.
            self.process.terminate()
            self.process.wait(STOP_SECONDS)


def _keep_running(running: list[_Running]) -> NoReturn:
    while True:
        time.sleep(0.5)
        for one in running:
            if one.restart_at is None and (status := one.process.poll()) is not None:
                one.__exit__()
                one.restart_at = time.monotonic() + RESTART_SECONDS
                told = f"ended with status {status}, and restarts in {RESTART_SECONDS} s"
                print(f"{one.service.name} {told}.", flush=True)
            elif one.restart_at is not None and time.monotonic() > one.restart_at:
                one.__enter__()


def _locate(program: str) -> str | None:
    """Debian puts nginx outside a plain user's PATH."""
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path(), "/usr/sbin"]
    found = shutil.which(program, path=os.pathsep.join(folders))
    return sys.executable if program == "python" else found


def _is_here(folder: Path) -> bool:
    return (folder / names.SITE_KEY).exists() and "data" in read_site_config(folder)


def _check_server(layout: Layout, wiring: Wiring) -> None:
    if layout.host and not _locate("nginx"):
        raise InputError(
            "A federation with a --host needs nginx, to keep other machines from submitting "
            "code. Install it, or use `docker compose up`."
        )
    for port in {layout.port, wiring.superlink_port}:
        try:
            socket.create_server((names.LOOPBACK, port)).close()
        except OSError as error:
            raise InputError(
                f"Cannot listen on port {port} ({error.strerror}). If the federation is up "
                "already, use `fairshift deploy run`; otherwise stop what holds the port."
            ) from None


def _check_site(folder: Path, config: dict[str, object]) -> Policy:
    if "data" not in config:
        raise InputError(f"Name the site's file with --data, or as `data` in {names.SITE_CONFIG}.")
    if not all(isinstance(value, str | int | float) for value in config.values()):
        raise InputError(
            f"Flower takes no lists in {names.SITE_CONFIG}. Write several names as text: "
            """'["a", "b"]'."""
        )
    policy = Policy.read(config)
    if not (data := folder / Path(policy.data).expanduser()).is_file():
        raise InputError(f"There is no file {data}. Mend `data` in {folder / names.SITE_CONFIG}.")
    if not (folder / names.SITE_KEY).is_file():
        raise InputError(
            f"{folder} lacks {names.SITE_KEY}. Put there the private key that came from: {MAKE_KEY}"
        )
    return policy
