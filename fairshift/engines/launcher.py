"""Runs the Flower app on a private SuperLink and Ray, and follows it through the run folder."""

import json
import os
import ssl
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import httpx
import tomli_w

from fairshift.engines.gpus import gpu_share
from fairshift.engines.processes import Processes, free_port, usable_cores
from fairshift.errors import InputError, RunError
from fairshift.plan import Plan
from fairshift.runs.folder import HISTORY, LOG, RunFolder
from fairshift.runs.journal import Watcher

INPUT_FAILURE, RUN_FAILURE = "fairshift refused: ", "fairshift failed: "
"""How the ServerApp's log tells of a failure: `flwr run` exits with 0 whatever happens."""
MOST_NODES = 16
"""Cost goes by messages, so beyond this and the cores, a node serves several sites."""
START_SECONDS = 180


def simulate(plan: Plan, sites: int, folder: RunFolder, watcher: Watcher, done: int) -> None:
    """Continues the run that has been begun in `folder`, of which `done` rounds are stored."""
    nodes = min(sites, max(MOST_NODES, usable_cores()))
    run_config: dict[str, Any] = {"settings": json.dumps(plan.flat()), "out": str(folder.path)}
    run_config |= {"resume": True, "claimed": True}
    with Processes() as processes, (folder.path / LOG).open("wb") as log:
        app = write_app(processes.home / "app", run_config)
        share = _gpu_share(processes, plan.settings.device, nodes, log)
        submission = submit_simulation(processes, app, nodes, log, gpus=share)
        history = _Tail(folder.path / HISTORY, done, watcher.progressed)
        while submission.poll() is None:
            time.sleep(0.1)
            history.read()
    if not folder.finished:
        raise failure_in(folder.path / LOG)


def submit_simulation(
    processes: Processes, app: Path, nodes: int, log: IO[bytes], *, gpus: float = 0
) -> subprocess.Popen[bytes]:
    """Starts a SuperLink and `flwr run`, which ends when the run does."""
    port, workers = free_port(), min(nodes, usable_cores())
    superlink = ["flower-superlink", "--insecure", "--simulation", "--port", str(port)]
    wait_until_healthy(processes.start(superlink, log), f"http://127.0.0.1:{port}/health", log.name)
    resources = [f"num-supernodes={nodes}", "client-resources-num-cpus=1"]
    resources += [f"client-resources-num-gpus={gpus:.4f}"] * bool(gpus)
    if not os.environ.get("RAY_ADDRESS"):
        resources += [f"init-args-num-cpus={workers}"]
    command = ["flwr", "run", str(app), "--stream", "--federation-config", " ".join(resources)]
    return processes.start(command, log, FLWR_LOCAL_SUPERLINK_HTTP_API_PORT=str(port))


def _gpu_share(processes: Processes, device: str, nodes: int, log: IO[bytes]) -> float:
    if device == "cpu":
        return 0
    if not (address := os.environ.get("RAY_ADDRESS")):
        import torch  # A deployment's launcher needs none.

        return gpu_share([{"CPU": min(nodes, usable_cores()), "GPU": torch.cuda.device_count()}])
    answer = processes.home / "gpu-share"
    if processes.start([sys.executable, "-m", "fairshift.engines.gpus", answer], log).wait():
        raise RunError(f"Cannot use the Ray cluster at RAY_ADDRESS={address}. See {log.name}.")
    if not (share := float(answer.read_text())) and device == "cuda":
        raise InputError("device=cuda, but the cluster at RAY_ADDRESS has no GPU. Use device=auto.")
    return share


def write_app(folder: Path, run_config: Mapping[str, Any]) -> Path:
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
    told = filter(None, map(failure_told, log.read_text(errors="replace").splitlines()))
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
