"""Real sites, which come and go."""

import secrets
import time
from collections.abc import Mapping

from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid

from fairshift.aggregation.estimate import describe_absences
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.engines.simulation import POLL_SECONDS, FlowerEngine
from fairshift.errors import InputError, RunError, listing
from fairshift.plan import Plan
from fairshift.runs.setup import Setup

RETURN_SECONDS = 180
"""How long a resumed run waits for absent sites. Flower can refuse a restarted node for 60 s."""


class DeployedEngine(FlowerEngine):
    """Each site is one node, known by its key before it says a word.

    `begun` is the setup of the run that is being resumed, which can go on without some sites.
    """

    one_source = False

    def __init__(
        self, grid: Grid, plan: Plan, nodes: Mapping[str, int], begun: Setup | None
    ) -> None:
        super().__init__(grid, plan.settings.round_timeout)
        # A secure run needs every site, and knows them by their keys.
        self._begun = None if plan.settings.secure else begun
        self._sites = self._begun.sites if self._begun else sorted(nodes)
        self._served = {nodes[site]: [site] for site in self._sites if site in nodes}
        self._fingerprints: dict[str, int] = {}

    def introduce(self, sent: ToNode) -> list[FromNode]:
        resumed = self._begun if sent.fits else None
        replies = self._gather(sent, min(self.timeout, RETURN_SECONDS) if resumed else self.timeout)
        described = {site: own for reply in replies for site, own in reply.statistics.items()}
        if sent.fits and not sent.masking:
            silent = dict.fromkeys(set(self._sites) - described.keys(), "it sent no statistics")
            self.failures = silent | self.failures
        if self.failures and not resumed:
            raise _not_ready(self.failures, replies)
        self._fingerprints = {site: own.fingerprint for site, own in described.items()}
        if resumed:
            self._fingerprints = dict(zip(self._sites, resumed.fingerprints, strict=True))
        return replies

    def messages(self, sent: ToNode, kind: str) -> list[Message]:
        messages = super().messages(sent, kind)
        for message in messages:
            # A slow site would otherwise work through every stale round, and never catch up.
            message.metadata.ttl = self.timeout
            # Flower takes a reply from any member that knows the message's id, which is its hash.
            message.content["nonce"] = ConfigRecord({"value": secrets.token_hex()})
        return messages

    def _checked(self, message: Message, node: int) -> FromNode:
        reply = super()._checked(message, node)
        before = [self._fingerprints.get(site) for site in self._served.get(node, ())]
        if not reply.error and self._fingerprints and before != [reply.fingerprint]:
            raise RunError("its data has changed since the run began")
        return reply

    def _online(self) -> list[int]:
        return [node for node in super()._online() if node in self._served]

    def replies_to(self, messages: list[Message]) -> list[FromNode]:
        replies = super().replies_to(messages)
        self._blame_silence(replies, {message.metadata.dst_node_id for message in messages})
        return replies

    def _gather(self, sent: ToNode, seconds: float) -> list[FromNode]:
        """Asks each site as it connects, and again if it is silent: it may be restarting."""
        deadline, replies, faults = time.monotonic() + seconds, list[FromNode](), dict[str, str]()
        unheard = {node: site for node, (site,) in self._served.items()}
        if absent := sorted(unheard[node] for node in unheard.keys() - set(self._online())):
            print(f"Waiting up to {seconds:g} s for {listing(absent)} to connect ...", flush=True)
        while True:
            messages = self.messages(sent, "query")
            replies += super().replies_to(
                [m for m in messages if m.metadata.dst_node_id in unheard]
            )
            faults |= self.failures
            heard = faults.keys() | {site for reply in replies for site in reply.sites}
            unheard = {node: site for node, site in unheard.items() if site not in heard}
            if not unheard or (faults and not self._begun) or time.monotonic() > deadline:
                break
            time.sleep(POLL_SECONDS)
        self.failures = faults
        self._blame_silence(replies, {message.metadata.dst_node_id for message in messages})
        return replies

    def _blame_silence(self, replies: list[FromNode], asked: set[int]) -> None:
        heard = {site for reply in replies for site in reply.sites}
        online = {site for node in asked & set(self._online()) for site in self._served[node]}
        for site in set(self._sites) - heard - self.failures.keys():
            late = f"it did not answer within {self.timeout:g} s"
            self.failures[site] = late if site in online else "it is offline"


def _not_ready(absent: Mapping[str, str], replies: list[FromNode]) -> Exception:
    kind = InputError if any(reply.error for reply in replies) else RunError
    return kind(f"A run begins with every site. Not ready: {describe_absences(absent)}.")
