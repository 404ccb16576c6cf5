"""`deploy up`: the services as processes on this machine, each restarted whenever it ends.

Under Supervisor, Circus or Honcho they would outlive a killed owner, and go on serving rows.
"""

import os
import shutil
import socket
import ssl
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO, NoReturn

import tomli_w

from fairshift.client.policy import Policy
from fairshift.deploy import layout as names
from fairshift.deploy import services
from fairshift.deploy.keys import MAKE_KEY
from fairshift.deploy.layout import Layout, read_site_config
from fairshift.deploy.services import Service, Wiring
from fairshift.engines.processes import Processes, free_port, refuse_windows
from fairshift.engines.superlink import wait_until_healthy
from fairshift.errors import InputError, RunError, listing, pasteable
from fairshift.report.ledger import spending

RESTART_SECONDS = STOP_SECONDS = 10
LOG_BYTES = 50_000_000
Kept = Generator[subprocess.Popen[bytes], None, None]


def serve_federation(layout: Layout) -> NoReturn:
    """The server, and every site whose file and private key are on this machine."""
    refuse_windows("A federation")
    wiring = Wiring.local(layout)
    _check_server(layout, wiring)
    server = [services.superlink(wiring), services.admission()]
    server += [services.gateway(wiring)] if layout.host else []
    nodes = {}
    for site in layout.members:
        folder, address = f"{names.SITES}/{site}", f"{names.LOOPBACK}:{layout.port}"
        own = layout.folder / folder
        if (own / names.SITE_KEY).exists() and "data" in (config := read_site_config(own)):
            _check_site(own, config)
            nodes[site] = services.supernode(f"site-{site}", folder, address, free_port())
    for private in (layout.folder / names.STATE, logs := layout.folder / names.LOGS):
        private.mkdir(mode=0o700, exist_ok=True)
    trust = ssl.create_default_context(cafile=layout.folder / names.SERVER / names.AUTHORITY)

    with ExitStack() as stack:
        running = []
        for service in (*server, *nodes.values()):
            log = stack.enter_context((logs / f"{service.name}.log").open("ab"))
            one = stack.enter_context(closing(_kept(service, layout.folder, log)))
            process = next(one)
            if not service.health and process.wait():
                last_words = Path(log.name).read_text(errors="replace").strip().split("\n")[-1]
                raise RunError(f"The sites could not be admitted. {last_words}")
            if service.health and service in server:
                wait_until_healthy(process, service.health, log.name, trust)
            running += [one] if service.health else []
        elsewhere = [site for site in layout.members if site not in nodes]
        print(f"The federation is up at {layout.address}, with logs in {logs}")
        print(f"Sites started here: {listing(nodes) or 'none'}.")
        print(f"Sites that start themselves: {listing(elsewhere) or 'none'}.")
        submit = pasteable("fairshift", "deploy", "run", layout.folder)
        print(f"Submit with `{submit}`, and stop with Ctrl-C.", flush=True)
        _keep_running(running)


def serve_site(folder: Path, data: Path | None) -> NoReturn:
    """One site, on its own machine. Its log goes to the terminal."""
    config = read_site_config(folder)
    config |= {"data": str(data.expanduser().absolute())} if data else {}
    # Away from the operator's machine, a key from the operator would protect nothing.
    changed = config.pop("demo", False) or data
    policy = _check_site(folder, config)
    if policy.max_epsilon:
        print(*spending(policy.site, policy.ledger(folder), str(folder)), sep="\n")
    with tempfile.NamedTemporaryFile(suffix=".toml") as merged:
        tomli_w.dump(config, merged)
        merged.flush()
        source = merged.name if changed else names.SITE_CONFIG
        node = services.supernode(policy.site, ".", policy.server, free_port(), source)
        print(f"{policy.site} serves {policy.data} to {policy.server}. Ctrl-C stops.", flush=True)
        with closing(_kept(node, folder, sys.stdout.buffer)) as running:
            _keep_running([running])


def _kept(service: Service, folder: Path, log: IO[bytes]) -> Kept:
    """Each step looks after the service and yields its latest process. Closing stops it."""
    command = [_locate(service.command[0]) or service.command[0], *service.command[1:]]
    while True:
        # Each start has its own reaper, so no child of a dead service lives on beside the next.
        with Processes() as processes:
            # Only Ray needs a private home, and a site may name its file as ~/FILE.
            process = processes.start(command, log, folder / service.folder, HOME=str(Path.home()))
            try:
                yield process
                while process.poll() is None:
                    if log is not sys.stdout.buffer and os.path.getsize(log.name) > LOG_BYTES:
                        shutil.copyfile(log.name, f"{log.name}.1")
                        log.truncate(0)
                    yield process
            finally:
                process.terminate()  # A node that signs off can connect again at once.
                with suppress(subprocess.TimeoutExpired):
                    process.wait(STOP_SECONDS)
        restart_at = time.monotonic() + RESTART_SECONDS
        told = f"ended with status {process.returncode}, and restarts in {RESTART_SECONDS} s"
        print(f"{service.name} {told}.", flush=True)
        while time.monotonic() < restart_at:
            yield process


def _keep_running(running: list[Kept]) -> NoReturn:
    while True:
        for one in running:
            next(one)
        time.sleep(0.5)


def _locate(program: str) -> str | None:
    """Debian puts nginx outside a plain user's PATH."""
    folders = [sysconfig.get_path("scripts"), *os.get_exec_path(), "/usr/sbin"]
    found = shutil.which(program, path=os.pathsep.join(folders))
    return sys.executable if program == "python" else found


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
    refuse_windows("A site")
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
