"""The sites, reached through a Flower grid."""

import re
import time
from collections.abc import Iterable

from flwr.app import Message
from flwr.serverapp import Grid

from fairshift.aggregation.messages import FromNode, ToNode, site_of
from fairshift.aggregation.wire import from_content, to_content
from fairshift.client.holder import HOLDER_LOST
from fairshift.engines.cluster import WorkerLost
from fairshift.engines.exchange import exchange
from fairshift.errors import InputError, RunError, listing, one_line
from fairshift.queries.training import update_in

POLL_SECONDS = 0.2
_DEAD_WORKER = re.compile(r"<class 'ray\.exceptions\.(Actor|Node|Object|OutOfMemory)")


class FlowerEngine:
    """Node ids are random, so the engine learns from their replies which sites they serve."""

    one_source = True

    def __init__(self, grid: Grid, timeout: float) -> None:
        self.grid, self.timeout = grid, timeout
        self.failures: dict[str, str] = {}
        self._served: dict[int, list[str]] = {}

    def introduce(self, sent: ToNode) -> list[FromNode]:
        return self.greet(sent)

    def exchange(self, sent: ToNode) -> list[FromNode]:
        kind = "train" if any(map(update_in, sent.requests)) else "evaluate"
        is_of_a_model = sent.requests and sent.requests[0].weights
        return self.replies_to(self.messages(sent, kind if is_of_a_model else "query"))

    def greet(self, sent: ToNode, kind: str = "query", nodes: int = 1) -> list[FromNode]:
        """Asks each node as it registers, until all are there. The server may start first."""
        replies: list[FromNode] = []
        deadline = time.monotonic() + self.timeout
        while len(replies) < max([nodes, *(reply.nodes or 0 for reply in replies)]):
            if time.monotonic() > deadline:
                raise RunError(f"Only {len(replies)} nodes answered within {self.timeout:g} s.")
            new = set(self.grid.get_node_ids()) - self._served.keys()
            messages = [Message(to_content(sent), node, kind) for node in new]
            for message in self._send(messages):
                if message.has_error():
                    raise RunError(f"A node failed: {message.error.reason}")
                replies += self.read([message])
            if errors := [reply.error for reply in replies if reply.error]:
                raise InputError(errors[0])
            time.sleep(0 if new else POLL_SECONDS)
        return replies

    def messages(self, sent: ToNode, kind: str) -> list[Message]:
        """One for each node that has a part in it, or whose sites are not yet known."""
        messages = []
        for node in self._online():
            own = sent.among(set(self._served[node])) if node in self._served else sent
            if not own.requests or any(request.sites for request in own.requests):
                messages.append(Message(to_content(own), node, kind))
        return messages

    def read(self, received: Iterable[Message]) -> list[FromNode]:
        """The replies that can be read. What went wrong with the others is in `failures`."""
        self.failures, replies = {}, []
        for message in received:
            node = message.metadata.src_node_id
            try:
                reply = self._checked(message, node)
            except RunError as fault:
                self.failures |= dict.fromkeys(self._served.get(node, ()), str(fault))
                continue
            sites = self._served.setdefault(node, reply.sites)
            if reply.error:
                self.failures |= dict.fromkeys(sites, one_line(reply.error))
            replies.append(reply)
        return replies

    def _checked(self, message: Message, node: int) -> FromNode:
        if message.has_error():
            raise RunError(f"it failed: {one_line(str(message.error.reason))}")
        try:
            reply = from_content(message.content, FromNode)
        except InputError as error:
            raise RunError(one_line(str(error))) from None
        except Exception:
            raise RunError("its reply is unreadable") from None
        named = {*reply.sites, *reply.statistics, *reply.masked, *map(site_of, reply.site_states)}
        named.update(*([*one.sites, *one.left_out] for one in reply.estimates.values()))
        if foreign := named.difference(self._served.get(node, named)):
            raise RunError(f"it answers for another site, {one_line(listing(sorted(foreign)))}")
        return reply

    def _online(self) -> list[int]:
        return list(self.grid.get_node_ids())

    def replies_to(self, messages: list[Message]) -> list[FromNode]:
        return self.read(self._send(messages))

    def _send(self, messages: list[Message]) -> list[Message]:
        received = exchange(self.grid, messages, self.timeout)
        reasons = [str(message.error.reason) for message in received if message.has_error()]
        if self.one_source and (HOLDER_LOST in reasons or any(map(_DEAD_WORKER.match, reasons))):
            raise WorkerLost
        return received
