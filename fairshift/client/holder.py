"""The home of some simulated nodes' site files. Flower's workers have no rows of their own."""

import json
import logging
import pickle
import threading
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from fairshift.aggregation.masks import Memory
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.client.host import Host
from fairshift.client.node import Node, answer_in_simulation, simulated_nodes
from fairshift.encoding.statistics import site_statistics
from fairshift.errors import InputError, Result
from fairshift.plan import Plan, resolve
from fairshift.tables.files import file_stem
from fairshift.tables.shares import Share

HOLDERS = "holders"
"""In a Flower message: the record that names them."""
HOLDER_LOST = "Its holder is gone."


class Finished(NamedTuple):
    """How a holder's reading ended."""

    warnings: list[str]
    refusal: InputError | None


def holder_of(node: int, holders: int) -> int:
    return node % holders


class Holder:
    """It reads in a thread, which waits whenever it needs to hear from the other holders."""

    def __init__(self, plan_text: str, nodes: int, rank: int, holders: int) -> None:
        self._nodes: list[Node] = []
        self._said: SimpleQueue[bytes | Finished | Exception] = SimpleQueue()
        self._heard: SimpleQueue[list[bytes]] = SimpleQueue()
        place = plan_text, nodes, rank, holders
        threading.Thread(target=self._read, args=place, daemon=True).start()

    def step(self, heard: list[bytes] | None) -> bytes | Finished:
        """Given what each holder said last, what this one says next."""
        if heard:
            self._heard.put(heard)
        if isinstance(said := self._said.get(), Exception):
            raise said
        return said

    def describe(self, fits: int) -> dict[str, InputError]:
        """Makes the column statistics. If some are refused, returns each node's first such site."""
        refusals = {}
        for host in (node.host for node in self._nodes):
            try:
                host.column_statistics(fits)
            except InputError as refusal:
                refusals[_first_refused(host, fits)] = refusal
        return refusals

    def answer(self, sent: ToNode, node: int, memory: Memory) -> tuple[FromNode, Memory]:
        reply = answer_in_simulation(sent, lambda: self._nodes[node], len(self._nodes), memory)
        return reply, memory

    def apply(self, node: int, sent: ToNode, work: Callable[[Host], Result]) -> Result:
        return work(self._nodes[node].host_for(sent))

    def _read(self, plan_text: str, nodes: int, rank: int, holders: int) -> None:
        log, listener = logging.getLogger("fairshift"), _Listener()
        log.addHandler(listener)
        try:
            plan = resolve(json.loads(plan_text))
            share = Share(_own_files(plan, nodes, rank, holders), self._exchange)
            self._nodes = simulated_nodes(plan, nodes, share)
            self._said.put(Finished(listener.warnings, None))
        except InputError as refusal:
            self._said.put(Finished(listener.warnings, refusal))
        except Exception as error:
            self._said.put(error)
        finally:
            log.removeHandler(listener)

    def _exchange(self, own: object) -> list[object]:
        assert not self._nodes, "The other holders listen only while they read."
        self._said.put(pickle.dumps(own))
        return [pickle.loads(said) for said in self._heard.get()]


class _Listener(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings.append(record.getMessage())


def _own_files(plan: Plan, nodes: int, rank: int, holders: int) -> set[int]:
    """Sites are dealt to the nodes in order of name."""
    names = [file_stem(Path(origin)) for origin in plan.settings.data]
    by_name = sorted(range(len(names)), key=names.__getitem__)
    return {file for at, file in enumerate(by_name) if holder_of(at % nodes, holders) == rank}


def _first_refused(host: Host, fits: int) -> str:
    for name, site in host.sites.items():
        try:
            site_statistics(site, fits)
        except InputError:
            return name
    return ""
