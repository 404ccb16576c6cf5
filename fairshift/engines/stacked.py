"""Every site in this process, as one node."""

from typing import Self

from fairshift.aggregation.masks import Memory
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.client.node import Node, simulated_nodes
from fairshift.plan import Plan


class StackedEngine:
    one_source = True

    def __init__(self, node: Node) -> None:
        self.node, self.failures = node, dict[str, str]()
        self._memory: Memory = {}

    @classmethod
    def simulating(cls, plan: Plan) -> Self:
        return cls(simulated_nodes(plan, 1)[0])

    def exchange(self, sent: ToNode) -> list[FromNode]:
        return [self.node.answer_simulated(sent, self._memory)]

    introduce = exchange
