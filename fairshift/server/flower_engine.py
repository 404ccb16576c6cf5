"""The sites, reached through a Flower grid."""

import json
import time
from collections.abc import Iterable

import numpy as np
from flwr.app import Message
from flwr.serverapp import Grid

from fairshift.client.protocol import Order, Replies
from fairshift.client.questions import Answer, Question, narrowed
from fairshift.client.wire import from_content, to_content
from fairshift.datasets.agreement import Agreement
from fairshift.datasets.survey import Survey
from fairshift.errors import InputError, RunError
from fairshift.plan import Plan

POLL_SECONDS = 0.2


class FlowerEngine:
    """Node ids are random, so the engine learns from their answers which sites they serve."""

    one_source = True

    def __init__(self, grid: Grid, plan: Plan) -> None:
        self.grid, self.timeout = grid, plan.settings.round_timeout
        self.failures: dict[str, str] = {}
        self._plan = json.dumps(plan.flat())
        self._served: dict[int, list[str]] = {}

    def survey(self, fits: int) -> dict[str, Survey]:
        answers = self.greet(Question(plan=self._plan, fits=fits))
        return {site: survey for answer in answers for site, survey in answer.surveys.items()}

    def count(self, agreement: Agreement) -> dict[str, np.ndarray]:
        answers = self._exchange(self.messages(self.question(agreement), "query"))
        return {site: counts for answer in answers for site, counts in answer.counts.items()}

    def ask(self, agreement: Agreement, orders: list[Order]) -> list[list[Replies]]:
        kind = "train" if orders[0].round else "evaluate"
        answers = self._exchange(self.messages(self.question(agreement, orders), kind))
        return [
            [answer.replies[at] for answer in answers if at in answer.replies]
            for at in range(len(orders))
        ]

    def question(self, agreement: Agreement, orders: list[Order] | None = None) -> Question:
        return Question(plan=self._plan, agreement=agreement.model_dump_json(), orders=orders or [])

    def greet(self, question: Question, kind: str = "query", nodes: int = 1) -> list[Answer]:
        """Asks each node as it registers, until all are there. The server may start first."""
        answers: list[Answer] = []
        deadline = time.monotonic() + self.timeout
        while len(answers) < max([nodes, *(answer.nodes or 0 for answer in answers)]):
            if time.monotonic() > deadline:
                raise RunError(f"Only {len(answers)} nodes answered within {self.timeout:g} s.")
            new = set(self.grid.get_node_ids()) - self._served.keys()
            messages = [Message(to_content(question), node, kind) for node in new]
            for reply in self.grid.send_and_receive(messages, timeout=self.timeout) if new else ():
                if reply.has_error():
                    raise RunError(f"A node failed: {reply.error.reason}")
                answers += self.read([reply])
            if errors := [answer.error for answer in answers if answer.error]:
                raise InputError(errors[0])
            time.sleep(0 if new else POLL_SECONDS)
        return answers

    def messages(self, question: Question, kind: str) -> list[Message]:
        """One for each node that has a part in the question, or whose sites are not yet known."""
        messages = []
        for node in self.grid.get_node_ids():
            own = question
            if question.orders and node in self._served:
                orders = narrowed(question.orders, self._served[node])
                own = question.model_copy(update={"orders": orders})
            if not own.orders or any(order.sites for order in own.orders):
                messages.append(Message(to_content(own), node, kind))
        return messages

    def read(self, replies: Iterable[Message]) -> list[Answer]:
        """The answers among the replies. What went wrong with the others is in `failures`."""
        self.failures, answers = {}, []
        for reply in replies:
            node = reply.metadata.src_node_id
            try:
                if reply.has_error():
                    raise RunError(f"it failed: {str(reply.error.reason).strip()[-300:]}")
                answer = from_content(reply.content, Answer)
            except (RunError, ValueError, LookupError, TypeError) as error:
                reason = str(error) if isinstance(error, RunError) else "its reply is unreadable"
                self.failures |= dict.fromkeys(self._served.get(node, ()), reason)
                continue
            sites = self._served.setdefault(node, answer.sites)
            if answer.error:
                self.failures |= dict.fromkeys(sites, answer.error)
            answers.append(answer)
        return answers

    def _exchange(self, messages: list[Message]) -> list[Answer]:
        return self.read(self.grid.send_and_receive(messages, timeout=self.timeout))
