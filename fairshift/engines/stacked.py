"""Every site in this process, trained in stacks."""

from fairshift.client.host import Host
from fairshift.client.private import PrivateHost
from fairshift.encoding.shared import SharedEncoding
from fairshift.protocol.answers import Answer
from fairshift.protocol.questions import Question


class StackedEngine(Host):
    one_source = True
    failures: dict[str, str] = {}

    def ask(self, shared_encoding: SharedEncoding, questions: list[Question]) -> list[Answer]:
        return self.worker(shared_encoding).answer(questions)


class PrivateStack(PrivateHost):
    one_source = True
    failures: dict[str, str] = {}

    def ask(self, shared_encoding: SharedEncoding, questions: list[Question]) -> list[Answer]:
        return self.worker(shared_encoding).answer(questions)
