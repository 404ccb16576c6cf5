"""The sites, reached through a Flower grid."""

import json
import re
import time
from collections.abc import Iterable

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.engines.cluster import WORKER_LOST
from fairshift.engines.exchange import exchange
from fairshift.errors import InputError, RunError, listing, one_line
from fairshift.plan import Plan
from fairshift.protocol.answers import Answer
from fairshift.protocol.messages import FromNode, ToNode
from fairshift.protocol.questions import Question
from fairshift.protocol.screening import screen
from fairshift.protocol.wire import from_content, to_content

POLL_SECONDS = 0.2
_DEAD_WORKER = re.compile(r"<class 'ray\.exceptions\.(Actor|Node|Object|OutOfMemory)")


class FlowerEngine:
    """Node ids are random, so the engine learns from their replies which sites they serve."""

    one_source = True

    def __init__(self, grid: Grid, plan: Plan) -> None:
        self.grid, self.timeout = grid, plan.settings.round_timeout
        self.failures: dict[str, str] = {}
        self._plan = json.dumps(plan.flat())
        self._served: dict[int, list[str]] = {}

    def roll_call(self) -> list[str]:
        replies = self.introduce(ToNode(plan=self._plan, fits=0))
        return sorted(site for reply in replies for site in reply.sites)

    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        replies = self.introduce(ToNode(plan=self._plan, fits=fits))
        return {
            site: statistics for reply in replies for site, statistics in reply.per_site.items()
        }

    def count(self, shared_encoding: SharedEncoding) -> dict[str, np.ndarray]:
        replies = self.broadcast(self.envelope(shared_encoding))
        return {site: counts for reply in replies for site, counts in reply.counts.items()}

    def ask(self, shared_encoding: SharedEncoding, questions: list[Question]) -> list[Answer]:
        return self.totals(questions, self.broadcast(self.envelope(shared_encoding, questions)))

    def introduce(self, sent: ToNode) -> list[FromNode]:
        return self.greet(sent)

    def broadcast(self, sent: ToNode) -> list[FromNode]:
        kind = "query" if not sent.questions else "train" if sent.questions[0].round else "evaluate"
        return self._exchange(self.messages(sent, kind))

    def totals(self, questions: list[Question], replies: list[FromNode]) -> list[Answer]:
        return [
            screen(
                question, [one.answers[at] for one in replies if at in one.answers], self.failures
            )
            for at, question in enumerate(questions)
        ]

    def envelope(
        self, shared_encoding: SharedEncoding, questions: list[Question] | None = None
    ) -> ToNode:
        return ToNode(
            plan=self._plan,
            shared_encoding=shared_encoding.model_dump_json(),
            questions=questions or [],
        )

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
            own = sent
            if sent.questions and not sent.call and node in self._served:
                questions = [one.narrowed(self._served[node]) for one in sent.questions]
                own = sent.model_copy(update={"questions": questions})
            if not own.questions or any(question.sites for question in own.questions):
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
        named = {*reply.sites, *reply.per_site, *reply.counts, *reply.sealed}
        named.update(*([*answer.sites, *answer.left_out] for answer in reply.answers.values()))
        if foreign := named.difference(self._served.get(node, named)):
            raise RunError(f"it answers for another site, {one_line(listing(sorted(foreign)))}")
        return reply

    def _online(self) -> list[int]:
        return list(self.grid.get_node_ids())

    def _exchange(self, messages: list[Message]) -> list[FromNode]:
        return self.read(self._send(messages))

    def _send(self, messages: list[Message]) -> list[Message]:
        """Flower goes on giving work to a dead worker, so a simulation must begin again."""
        received = exchange(self.grid, messages, self.timeout)
        reasons = [str(message.error.reason) for message in received if message.has_error()]
        if self.one_source and any(map(_DEAD_WORKER.match, reasons)):
            raise RunError(f"{WORKER_LOST} Go on with --resume.")
        return received
