"""The one way in which the server learns of the sites' rows."""

import json
from abc import ABC, abstractmethod
from typing import Protocol

from fairshift.aggregation.delivery import Delivery
from fairshift.aggregation.estimate import Estimate
from fairshift.aggregation.messages import FromNode, Masking, SiteStates, ToNode
from fairshift.encoding.shared import SharedEncoding
from fairshift.encoding.statistics import SiteStatistics
from fairshift.plan import Plan
from fairshift.queries.query import Request
from fairshift.queries.training import update_in


class Engine(Protocol):
    """A way to carry a message to the nodes, and their replies back."""

    one_source: bool
    """Whether the sites' rows were read together, as in a simulation."""
    failures: dict[str, str]
    """Why each site that did not reply last time stayed silent."""

    def introduce(self, sent: ToNode) -> list[FromNode]:
        """For the first message. It waits for every site, or fails."""

    def exchange(self, sent: ToNode) -> list[FromNode]: ...


class Connection:
    """One run's messages through an engine."""

    def __init__(self, engine: Engine, plan: Plan) -> None:
        self.engine, self.settings = engine, plan.settings
        self.site_states: SiteStates = {}
        """A simulation's, which go into its checkpoint."""
        self._plan, self._shared_encoding = json.dumps(plan.flat()), ""

    def share(self, shared_encoding: SharedEncoding) -> None:
        """From now on, the sites read their rows by it."""
        self._shared_encoding = shared_encoding.model_dump_json()

    def message(
        self, requests: list[Request], masking: Masking | None = None, fits: int = 0
    ) -> ToNode:
        return ToNode(
            plan=self._plan,
            fits=fits,
            shared_encoding=self._shared_encoding or None,
            requests=requests,
            masking=masking,
            site_states=self.site_states if any(map(update_in, requests)) else {},
        )

    def introduce(self, fits: int, masking: Masking | None = None) -> list[FromNode]:
        return self.engine.introduce(self.message([], masking, fits))

    def exchange(self, sent: ToNode) -> list[FromNode]:
        replies = self.engine.exchange(sent)
        for reply in replies if self.engine.one_source else ():
            self.site_states |= reply.site_states
        return replies

    def deliver(self, delivery: Delivery) -> dict[str, str]:
        """Returns why each site that did not acknowledge it stayed silent."""
        self.engine.exchange(self.message([]).model_copy(update={"delivery": delivery}))
        return dict(self.engine.failures)


class Aggregator(ABC):
    """Adds up the sites' answers to queries."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @property
    def one_source(self) -> bool:
        return self.connection.engine.one_source

    @property
    def members(self) -> dict[str, str]:
        """Under secure aggregation, who made each member's identity key, by its own word."""
        return {}

    @abstractmethod
    def roll_call(self) -> list[str]:
        """The sites' names, sorted, for a run that may not ask for column statistics."""

    @abstractmethod
    def column_statistics(self, fits: int) -> dict[str, SiteStatistics]:
        """They hold names, which do not add up, so they come before any request."""

    @abstractmethod
    def sum(self, requests: list[Request]) -> list[Estimate]:
        """In one exchange: for each request, the total of the sites that gave a sound answer."""
