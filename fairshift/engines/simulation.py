"""The sites, reached through a Flower grid."""

import json
import secrets
import time
from collections.abc import Iterable, Mapping

import numpy as np
from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid

from fairshift.encoding.agreement import Agreement
from fairshift.encoding.survey import Survey
from fairshift.errors import InputError, RunError, listing
from fairshift.plan import Plan
from fairshift.protocol.messages import Answer, Question, narrowed
from fairshift.protocol.questions import Order, Replies
from fairshift.protocol.screening import describe_absences
from fairshift.protocol.wire import from_content, to_content
from fairshift.runs.setup import Setup

POLL_SECONDS = 0.2
RETURN_SECONDS = 180
"""How long a resumed run waits for absent sites. Flower can refuse a restarted node for 60 s."""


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
        for node in self._online():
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
                answer = self._checked(reply, node)
            except RunError as fault:
                self.failures |= dict.fromkeys(self._served.get(node, ()), str(fault))
                continue
            sites = self._served.setdefault(node, answer.sites)
            if answer.error:
                self.failures |= dict.fromkeys(sites, _one_line(answer.error))
            answers.append(answer)
        return answers

    def _checked(self, reply: Message, node: int) -> Answer:
        if reply.has_error():
            raise RunError(f"it failed: {_one_line(str(reply.error.reason))}")
        try:
            answer = from_content(reply.content, Answer)
        except InputError as error:
            raise RunError(_one_line(str(error))) from None
        except Exception:
            raise RunError("its reply is unreadable") from None
        named = {*answer.sites, *answer.surveys, *answer.counts}
        named.update(*(replies.sites for replies in answer.replies.values()))
        if foreign := named.difference(self._served.get(node, named)):
            raise RunError(f"it answers for another site, {_one_line(listing(sorted(foreign)))}")
        return answer

    def _online(self) -> list[int]:
        return list(self.grid.get_node_ids())

    def _exchange(self, messages: list[Message]) -> list[Answer]:
        replies = self.grid.send_and_receive(messages, timeout=self.timeout) if messages else ()
        return self.read(replies)


class DeployedEngine(FlowerEngine):
    """Each site is one node, known by its key before it says a word.

    `begun` is the setup of the run that is being resumed, which can go on without some sites.
    """

    one_source = False

    def __init__(
        self, grid: Grid, plan: Plan, nodes: Mapping[str, int], begun: Setup | None
    ) -> None:
        super().__init__(grid, plan)
        self._begun = begun
        self._sites = begun.sites if begun else sorted(nodes)
        self._served = {nodes[site]: [site] for site in self._sites if site in nodes}
        self._fingerprints: dict[str, int] = {}

    def survey(self, fits: int) -> dict[str, Survey]:
        patience = min(self.timeout, RETURN_SECONDS) if self._begun else self.timeout
        answers = self._gather(Question(plan=self._plan, fits=fits), patience)
        surveys = {site: own for answer in answers for site, own in answer.surveys.items()}
        unsurveyed = [site for site in self._sites if site not in surveys]
        absent = {site: self.failures.get(site, "it sent no survey") for site in unsurveyed}
        if self._begun:
            self._fingerprints = dict(zip(self._sites, self._begun.fingerprints, strict=True))
        elif absent:
            kind = InputError if any(answer.error for answer in answers) else RunError
            raise kind(f"A run begins with every site. Not ready: {describe_absences(absent)}.")
        else:
            self._fingerprints = {site: own.fingerprint for site, own in surveys.items()}
        self.failures = absent
        return surveys

    def messages(self, question: Question, kind: str) -> list[Message]:
        messages = super().messages(question, kind)
        for message in messages:
            # A slow site would otherwise work through every stale round, and never catch up.
            message.metadata.ttl = self.timeout
            # Flower takes a reply from any member that knows the message's id, which is its hash.
            message.content["nonce"] = ConfigRecord({"value": secrets.token_hex()})
        return messages

    def _checked(self, reply: Message, node: int) -> Answer:
        answer = super()._checked(reply, node)
        before = [self._fingerprints.get(site) for site in self._served.get(node, ())]
        if not answer.error and self._fingerprints and before != [answer.fingerprint]:
            raise RunError("its data has changed since the run began")
        return answer

    def _online(self) -> list[int]:
        return [node for node in super()._online() if node in self._served]

    def _exchange(self, messages: list[Message]) -> list[Answer]:
        answers = super()._exchange(messages)
        self._blame_silence(answers, {message.metadata.dst_node_id for message in messages})
        return answers

    def _gather(self, question: Question, seconds: float) -> list[Answer]:
        """Asks each site as it connects, and again if it is silent: it may be restarting."""
        deadline, answers, faults = time.monotonic() + seconds, list[Answer](), dict[str, str]()
        unheard = {node: site for node, (site,) in self._served.items()}
        if absent := sorted(unheard[node] for node in unheard.keys() - set(self._online())):
            print(f"Waiting up to {seconds:g} s for {listing(absent)} to connect ...", flush=True)
        while True:
            messages = self.messages(question, "query")
            answers += super()._exchange([m for m in messages if m.metadata.dst_node_id in unheard])
            faults |= self.failures
            heard = faults.keys() | {site for answer in answers for site in answer.sites}
            unheard = {node: site for node, site in unheard.items() if site not in heard}
            if not unheard or (faults and not self._begun) or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        self.failures = faults
        self._blame_silence(answers, {message.metadata.dst_node_id for message in messages})
        return answers

    def _blame_silence(self, answers: list[Answer], asked: set[int]) -> None:
        heard = {site for answer in answers for site in answer.sites}
        online = {site for node in asked & set(self._online()) for site in self._served[node]}
        for site in set(self._sites) - heard - self.failures.keys():
            late = f"it did not answer within {self.timeout:g} s"
            self.failures[site] = late if site in online else "it is offline"


def _one_line(text: str) -> str:
    """A node's words reach terminals and logs."""
    return "".join(filter(str.isprintable, " ".join(text.split())))[-400:]
