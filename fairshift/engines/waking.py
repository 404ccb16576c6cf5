"""Flower's simulation looks for new messages every 0.1 s, which is longer than a small round.

No setting changes that, so this wraps the one private function that waits. If Flower has no such
function, rounds are only slower.
"""

import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib import import_module
from typing import Any

from flwr.app import Message
from flwr.serverapp import Grid

_RUNTIME = "flwr.server.superlink.fleet.vce.vce_api"


class Alarm:
    """It stands in for the runtime's stop event, and also ends a wait when a message is pushed."""

    def __init__(self) -> None:
        self._pushed, self._stop = threading.Event(), threading.Event()

    def install(self) -> None:
        """Before the simulation starts."""
        with suppress(ImportError, AttributeError):
            runtime: Any = import_module(_RUNTIME)
            look: Callable[..., None] = runtime.add_messages_to_queue

            def look_when_woken(*arguments: Any) -> None:
                *others, self._stop = arguments
                look(*others, self)

            runtime.add_messages_to_queue = look_when_woken

    def listen_to(self, grid: Grid) -> None:
        push = grid.push_messages

        def push_and_wake(messages: Iterable[Message]) -> Iterable[str]:
            pushed = push(messages)
            self._pushed.set()
            return pushed

        grid.push_messages = push_and_wake  # type: ignore[method-assign]

    def is_set(self) -> bool:
        return self._stop.is_set()

    def wait(self, seconds: float) -> None:
        self._pushed.wait(seconds)
        self._pushed.clear()
