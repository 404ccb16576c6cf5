"""The engine of `--engine flower`: a Flower simulation on Ray, in a private process.

The server's side of a run stays in this process, and that one carries its messages. This file
imports little, so that Ray can start while this process imports the rest.
"""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.util import find_spec
from itertools import pairwise
from multiprocessing import Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.engines.processes import Processes, refuse_windows, usable_cores
from fairshift.errors import InputError, Result, RunError, one_line
from fairshift.plan import Plan

if TYPE_CHECKING:
    from fairshift.aggregation.messages import FromNode, ToNode
    from fairshift.client.host import Host

NODE_ROWS = 4096
"""A node gets about this many rows a step of a small model, which is worth a message."""
NODE_BYTES = 16_000_000
"""Of site files. One process holds all of a node's, so large ones need more nodes."""
MOST_NODES, MOST_UNSTACKED_NODES = 128, 16


class Simulation:
    """It starts its process when it is needed, and again after `close`."""

    one_source = True

    def __init__(self, plan: Plan) -> None:
        if not (find_spec("flwr") and find_spec("ray")):
            raise InputError(
                "Flower or Ray is not installed. Install them, or use --engine stacked."
            )
        self.plan, self.failures, self.sharded = plan, dict[str, str](), is_sharded(plan)
        self.sites = len(plan.settings.data) if self.sharded else plan.settings.clients
        """How many there are. Where a column forms them, only the rows can tell."""
        self._log: Path | None = None
        self._undo: ExitStack | None = None
        self._has_nodes = False

    def start(self) -> None:
        """Returns at once. Ray starts as soon as the number of sites is known."""
        if not self._undo:
            self._launch()
        if self.sites and not self._has_nodes:
            self._has_nodes = True
            self._send((self.plan.flat(), node_count(self.plan, self.sites), self.sharded))

    def keep_log(self, path: Path) -> None:
        """Flower's and Ray's output is copied there, from its beginning."""
        if not self._log:
            path.write_bytes(b"")
        self._log = path

    def introduce(self, sent: ToNode) -> list[FromNode]:
        return list(self._call("introduce", sent))

    def exchange(self, sent: ToNode) -> list[FromNode]:
        return list(self._call("exchange", sent))

    def at_holder(self, site: str, sent: ToNode, work: Callable[[Host], Result]) -> Result:
        """Does the work in the process that holds this site's file."""
        result: Result = self._call("at_holder", site, sent, work)
        return result

    def close(self) -> None:
        if undo := self._undo:
            self._undo = None
            with undo:
                self._copy_log()

    def _launch(self) -> None:
        self._undo, self._has_nodes = ExitStack(), False
        processes = self._undo.enter_context(Processes())
        output = processes.home / "output"
        self._pipe, other_end = Pipe()
        self._undo.enter_context(self._pipe)
        with other_end, output.open("wb") as log:
            self._output = self._undo.enter_context(output.open("rb"))
            command = [sys.executable, "-P", "-m", "fairshift.engines.driver"]
            processes.start([*command, str(other_end.fileno())], log, None, [other_end.fileno()])

    def _send(self, order: object) -> None:
        with suppress(OSError):  # If the process has ended, it may have said why.
            self._pipe.send(order)

    def _call(self, *order: object) -> Any:
        self.start()
        self._send(order)
        try:
            result, self.failures, warnings = self._pipe.recv()
        except (EOFError, OSError):
            result, warnings = RunError("Flower stopped before the run had finished."), []
        for warning in warnings:
            logging.getLogger("fairshift").warning(warning)
        self._copy_log()
        if type(result) is RunError:
            raise RunError(f"{result} {self._where_to_look()}")
        if isinstance(result, Exception):
            raise result
        return result

    def _copy_log(self) -> None:
        if self._log and (news := self._output.read()):
            with self._log.open("ab") as log:
                log.write(news)

    def _where_to_look(self) -> str:
        """A run whose data has not been accepted has no folder for a log."""
        if self._log:
            return f"Flower's log is {self._log}."
        lines = self._output.read().decode(errors="replace").strip().splitlines()
        return f"Flower's log ends: {one_line(' '.join(lines[-3:]))}"


def is_sharded(plan: Plan) -> bool:
    """Whether each site's file is read by one process only. A missing one is refused sooner."""
    settings = plan.settings
    is_of_files = settings.has_site_tables and all(map(os.path.isfile, settings.data))
    return plan.through_flower and is_of_files


def check_platform(plan: Plan) -> None:
    if plan.through_flower:
        refuse_windows("The Flower engine", ", or give --engine stacked")


@contextmanager
def head_start(plan: Plan) -> Iterator[Simulation | None]:
    """A simulation that starts while this process imports torch, if it has that still to do."""
    check_platform(plan)
    if "torch" in sys.modules or not plan.through_flower:
        yield None
        return
    with closing(Simulation(plan)) as simulation:
        simulation.start()
        yield simulation


def node_count(plan: Plan, sites: int) -> int:
    """Which sites share a stack decides a model's last bits, so the machine has no say in it."""
    settings = plan.settings
    if not settings.stackable:
        return min(sites, max(MOST_UNSTACKED_NODES, usable_cores()))
    if not settings.clients and sites <= MOST_UNSTACKED_NODES:
        return sites  # As a deployment has, so that the two give the same bytes.
    rows = sites * ((settings.folds or 0) + 1) * settings.batch_size
    size = 1 + sum(one * other for one, other in pairwise(settings.hidden)) // 4096
    stored = sum(map(os.path.getsize, settings.data)) if is_sharded(plan) else 0
    return min(sites, MOST_NODES, max(2, rows * size // NODE_ROWS, stored // NODE_BYTES))
