"""Apps that run under a Flower SuperLink, as a deployment's do."""

import ssl
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import httpx
import tomli_w

from fairshift.engines.processes import Processes, free_port
from fairshift.errors import InputError, RunError

INPUT_FAILURE, RUN_FAILURE = "fairshift refused: ", "fairshift failed: "
"""How the ServerApp's log tells of a failure: `flwr run` exits with 0 whatever happens."""
START_SECONDS = 180


def flwr_run(
    processes: Processes, app: Path, nodes: int, log: IO[bytes]
) -> subprocess.Popen[bytes]:
    """Simulates any Flower app as its author would, under a SuperLink of its own."""
    resources = f"num-supernodes={nodes} client-resources-num-cpus=1"
    command = ["flwr", "run", str(app), "--stream", "--federation-config", resources]
    return processes.start(command, log, FLWR_LOCAL_SUPERLINK_HTTP_API_PORT=str(free_port()))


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


def failure_told(line: str) -> InputError | RunError | None:
    """A mark counts only at the start of a line, because a line may quote a site's words."""
    for mark, kind in ((INPUT_FAILURE, InputError), (RUN_FAILURE, RunError)):
        if line.startswith(mark):
            return kind(line.removeprefix(mark))
    return None
