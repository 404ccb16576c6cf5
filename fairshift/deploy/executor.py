"""Answers a SuperNode's messages with the ClientApp that is installed at the site.

Flower's own executor unpacks whatever app the server sends, and runs it beside the site's data in
a new process for every message. This one never opens that app, so the site's policy binds the
server too, and torch and the rows are loaded once.

Its arguments are the SuperNode's command. If either of the two ends, so does the other.
"""

import signal
import subprocess
import sys
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path

import httpx

from fairshift.client.app import answer, tidy_up
from fairshift.deploy.flower_private import (
    AcquireTaskRequest,
    HeartbeatSender,
    PullObjectRequest,
    PullObjectResponse,
    RuntimeHttpClient,
    RuntimeTokenHttpInterceptor,
    SubStatus,
    TaskType,
    make_task_heartbeat_fn_http,
    pull_task_input,
    push_message,
    push_task_output,
)
from fairshift.deploy.layout import LOOPBACK

BUSY_POLL_SECONDS, IDLE_POLL_SECONDS = 0.1, 0.5
BUSY_SECONDS = 30
"""For this long after a message, the next is expected soon."""


class _SupersededError(Exception):
    def __init__(self, token: str) -> None:
        self.token = token


class _Task(RuntimeHttpClient):
    """The SuperNode's API for one message.

    If a run stops while its message arrives, the SuperNode keeps the task but never fetches the
    rest. It takes one message at a time, so a newer task is the sign to stop waiting.
    """

    def __init__(self, address: str, token: str, runtime: RuntimeHttpClient) -> None:
        super().__init__(address, interceptors=[RuntimeTokenHttpInterceptor(token)])
        self._runtime = runtime

    def PullObject(self, request: PullObjectRequest) -> PullObjectResponse:
        response = super().PullObject(request)
        if not response.object_available and (token := _next_task(self._runtime)):
            raise _SupersededError(token)
        return response


def serve(command: Sequence[str]) -> int:
    address = f"http://{LOOPBACK}:{command[command.index('--port') + 1]}"
    config = tomllib.loads(Path(command[command.index("--node-config") + 1]).read_text("utf-8"))
    with subprocess.Popen(command) as node, RuntimeHttpClient(address) as runtime:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: node.terminate())
        busy_until = 0.0
        try:
            tidy_up(config)
            while node.poll() is None:
                token = _next_task(runtime)
                while token:
                    token = _answer(_Task(address, token, runtime))
                    # After the reply, whose time must not depend on the site's own rule.
                    tidy_up(config)
                    busy_until = time.monotonic() + BUSY_SECONDS
                time.sleep(
                    BUSY_POLL_SECONDS if time.monotonic() < busy_until else IDLE_POLL_SECONDS
                )
        finally:
            # A SuperNode would wait for ever for a reply that was lost.
            node.terminate()
    return node.returncode


def _next_task(runtime: RuntimeHttpClient) -> str | None:
    try:
        wanted = AcquireTaskRequest(supported_task_types=[TaskType.CLIENT_APP])
        return runtime.AcquireTask(wanted).token
    except httpx.TransportError:  # The SuperNode is starting or stopping.
        return None


def _answer(task: _Task) -> str | None:
    """Returns the token of the task that has taken this one's place, if one has."""
    with task:
        heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(task))
        heartbeat.start()
        try:
            message, context, _run, _servers_app = pull_task_input(task)
        except _SupersededError as newer:
            heartbeat.stop()
            # Left to expire, the task would get an error reply, sent in place of the next answer.
            push_task_output(task, None, SubStatus.FAILED, "Its run stopped.")
            return newer.token
        push_message(task, answer(message, context), context)
        heartbeat.stop()
        push_task_output(task, context, SubStatus.COMPLETED, "")
    return None


if __name__ == "__main__":
    sys.exit(serve(sys.argv[1:]))
