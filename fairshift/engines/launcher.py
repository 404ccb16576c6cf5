"""Runs the Flower app on a private SuperLink and Ray, and follows it through the run folder."""

import json
import logging
import os
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

import httpx
import tomli_w

from fairshift.engines.cluster import WORKER_LOST, gpu_share
from fairshift.engines.processes import Processes, free_port, refuse_windows, usable_cores
from fairshift.errors import InputError, RunError
from fairshift.plan import Plan
from fairshift.runs.folder import HISTORY, LOG, REPORT, RunFolder
from fairshift.runs.journal import Watcher
from fairshift.sites.splits import fit_count

INPUT_FAILURE, RUN_FAILURE = "fairshift refused: ", "fairshift failed: "
"""How the ServerApp's log tells of a failure: `flwr run` exits with 0 whatever happens."""
NODE_ROWS = 4096
"""A node gets about this many rows a step of a small model, which is worth a message."""
MOST_NODES, MOST_UNSTACKED_NODES = 128, 16
START_SECONDS = 180


class SuperLink:
    """It starts at once, and is waited for only when a run is submitted."""

    def __init__(self, processes: Processes) -> None:
        self.processes, self._port, self._log = processes, free_port(), processes.home / LOG
        command = ["flower-superlink", "--insecure", "--simulation", "--port", str(self._port)]
        with self._log.open("ab") as log:
            self._server = processes.start(command, log, FLWR_SUPEREXEC_TASK_POLL_INTERVAL="0.3")

    def submit(
        self, app: Path, nodes: int, log: IO[bytes], *, gpus: float = 0
    ) -> subprocess.Popen[bytes]:
        """Starts `flwr run`, which ends when the run does."""
        try:
            wait_until_healthy(self._server, f"http://127.0.0.1:{self._port}/health", log.name)
        finally:
            self.move_log(log)
        resources = [f"num-supernodes={nodes}", "client-resources-num-cpus=1"]
        resources += [f"client-resources-num-gpus={gpus:.4f}"] * bool(gpus)
        if not os.environ.get("RAY_ADDRESS"):
            resources += [f"init-args-num-cpus={min(nodes, usable_cores())}"]
        command = ["flwr", "run", str(app), "--stream", "--federation-config", " ".join(resources)]
        return self.processes.start(
            command, log, FLWR_LOCAL_SUPERLINK_HTTP_API_PORT=str(self._port)
        )

    def move_log(self, log: IO[bytes]) -> None:
        log.write(self._log.read_bytes())
        log.flush()
        self._log.write_bytes(b"")


def check_platform(plan: Plan) -> None:
    if plan.through_flower:
        refuse_windows("The Flower engine", ", or give --engine stacked")


@contextmanager
def head_start(plan: Plan) -> Iterator[SuperLink | None]:
    """A SuperLink that starts while this process imports torch, if it has that still to do."""
    check_platform(plan)
    if "torch" in sys.modules or not plan.through_flower or not find_spec("flwr"):
        yield None
        return
    with Processes() as processes:
        yield SuperLink(processes)


def simulate(
    plan: Plan, sites: int, folder: RunFolder, watcher: Watcher, done: int, link: SuperLink | None
) -> None:
    """Continues the run that has been begun in `folder`, of which `done` rounds are stored.

    If a worker is lost, those that are left go on from the checkpoint, for as long as each try
    gets further than the last.
    """
    (folder.path / LOG).write_bytes(b"")
    history, reached = _Tail(folder.path / HISTORY, done, watcher.progressed), None
    while True:
        with closing(link.processes) if link else Processes() as processes:
            _attempt(link or SuperLink(processes), plan, node_count(plan, sites), folder, history)
        if folder.finished:
            return
        failure = failure_in(folder.path / LOG)
        if not str(failure).startswith(WORKER_LOST) or reached == history.done:
            raise failure
        logging.getLogger("fairshift").warning(f"{WORKER_LOST} Going on from the checkpoint.")
        link, reached = None, history.done


def node_count(plan: Plan, sites: int) -> int:
    """Which sites share a stack decides a model's last bits, so the machine has no say in it."""
    settings = plan.settings
    if not settings.stackable:
        return min(sites, max(MOST_UNSTACKED_NODES, usable_cores()))
    if not settings.clients and sites <= MOST_UNSTACKED_NODES:
        return sites  # As a deployment has, so that the two give the same bytes.
    rows = sites * fit_count(settings, final_fit=True) * settings.batch_size
    size = 1 + sum(one * other for one, other in pairwise(settings.hidden)) // 4096
    return min(sites, MOST_NODES, max(2, rows * size // NODE_ROWS))


def _attempt(link: SuperLink, plan: Plan, nodes: int, folder: RunFolder, history: "_Tail") -> None:
    run_config: dict[str, object] = {"settings": json.dumps(plan.flat()), "out": str(folder.path)}
    run_config |= {"resume": True, "claimed": True}
    with (folder.path / LOG).open("ab") as log:
        app = write_app(link.processes.home / "app", run_config)
        share = _gpu_share(link.processes, plan.settings.device, nodes, log)
        submission = link.submit(app, nodes, log, gpus=share)
        # The report is written last, and Flower takes seconds more to wind down.
        while submission.poll() is None and not (folder.path / REPORT).exists():
            time.sleep(0.1)
            history.read()
        history.read()
        link.move_log(log)


def _gpu_share(processes: Processes, device: str, nodes: int, log: IO[bytes]) -> float:
    if not (address := os.environ.get("RAY_ADDRESS")):
        import torch  # A deployment's launcher needs none.

        gpus = 0 if device == "cpu" else torch.cuda.device_count()
        return gpu_share([{"CPU": min(nodes, usable_cores()), "GPU": gpus}])
    answer = processes.home / "gpu-share"
    if processes.start([sys.executable, "-m", "fairshift.engines.cluster", answer], log).wait():
        raise RunError(f"Cannot use the Ray cluster at RAY_ADDRESS={address}. See {log.name}.")
    if not (share := float(answer.read_text())) and device == "cuda":
        raise InputError("device=cuda, but the cluster at RAY_ADDRESS has no GPU. Use device=auto.")
    return 0 if device == "cpu" else share


def write_app(folder: Path, run_config: Mapping[str, object]) -> Path:
    """A Flower app that holds no code: its components are those of the installed package."""
    components = {"serverapp": "fairshift.app:app", "clientapp": "fairshift.client.app:app"}
    app = {"publisher": "fairshift", "components": components, "config": dict(run_config)}
    project = {"name": "fairshift-run", "version": "1.0.0", "description": "", "license": "MIT"}
    folder.mkdir(parents=True, exist_ok=True)
    content = {"project": project, "tool": {"flwr": {"app": app}}}
    (folder / "pyproject.toml").write_text(tomli_w.dumps(content), encoding="utf-8")
    return folder


def wait_until_healthy(
    service: subprocess.Popen[bytes], url: str, log: str, trust: ssl.SSLContext | bool = True
) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False, verify=trust) as client:
        while service.poll() is None and time.monotonic() < deadline:
            try:
                client.get(url).raise_for_status()
                return
            except httpx.HTTPError:
                time.sleep(0.1)
    raise RunError(f"The server did not start. Its log is {log}.")


def failure_in(log: Path) -> InputError | RunError:
    told = filter(None, map(failure_told, log.read_text(errors="replace").splitlines()[::-1]))
    return next(told, RunError(f"Flower stopped before the run had finished. Its log is {log}."))


def failure_told(line: str) -> InputError | RunError | None:
    """A mark counts only at the start of a line, because a line may quote a site's words."""
    for mark, kind in ((INPUT_FAILURE, InputError), (RUN_FAILURE, RunError)):
        if line.startswith(mark):
            return kind(line.removeprefix(mark))
    return None


class _Tail:
    """Passes on each whole line that another process adds to the history."""

    def __init__(self, path: Path, done: int, listener: Callable[[Any], None]) -> None:
        self.path, self.done, self.listener = path, done, listener

    def read(self) -> None:
        lines = self.path.read_text().split("\n")[self.done : -1] if self.path.exists() else []
        self.done += len(lines)
        for line in lines:
            self.listener(json.loads(line))
