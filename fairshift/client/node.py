"""One Flower node: which sites it serves, and its answers."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.client.policy import Policy
from fairshift.encoding.survey import survey
from fairshift.errors import InputError, Refusal
from fairshift.plan import Plan, resolve
from fairshift.privacy.identity import Keyring
from fairshift.privacy.masks import Masker, Memory
from fairshift.protocol.messages import FromNode, ToNode
from fairshift.sites.loading import Site, load_own_site, load_sites

if TYPE_CHECKING:
    from fairshift.client.host import Host
    from fairshift.client.members import Members


@dataclass
class _Node:
    plan: Plan
    sites: list[Site]
    everyone: Sequence[str] = ()
    """The sites of a simulation."""

    @cached_property
    def host(self) -> Host:
        import torch  # `flwr run` imports this file to check it, and should not wait.

        from fairshift.client.host import Host

        # The number of threads can change a sum's last bits.
        torch.set_num_threads(1)
        return Host(self.plan, self.sites)

    @cached_property
    def members(self) -> Members:
        from fairshift.client.members import Members

        return Members(self.host)

    def answer(self, sent: ToNode, masker: Callable[[str], Masker]) -> FromNode:
        found = FromNode(sites=[site.name for site in self.sites])
        if not self.sites:
            return found
        if self.plan.settings.secure:
            found.sealed = self.members.reply(sent, {site: masker(site) for site in found.sites})
        elif sent.call:
            raise Refusal("the question asks for masks, and the run is not secure")
        elif sent.agreement is None:
            found.surveys = {site.name: survey(site, sent.fits) for site in self.sites}
        elif not sent.questions:
            found.counts = self.host.count(sent.agreed)
        else:
            own = [question.narrowed(found.sites) for question in sent.questions]
            if asked := {at: question for at, question in enumerate(own) if question.sites}:
                answers = self.host.worker(sent.agreed).answer([*asked.values()])
                found.answers = dict(zip(asked, answers, strict=True))
        return found


def answer_as_site(sent: ToNode, node_config: Mapping[str, Any], memory: Memory) -> FromNode:
    policy = Policy.read(node_config)
    node = _own_node(policy, sent)
    fingerprint = int(node.sites[0].source.row_hashes.sum())
    holdings = f"{fingerprint} {sent.plan}"
    found = node.answer(sent, lambda _: Masker(policy.keyring(), memory, holdings))
    for refusal in filter(None, (own.refusal for own in found.sealed.values())):
        raise Refusal(refusal)
    found.fingerprint = None if node.plan.settings.secure else fingerprint
    return found


_latest: dict[str, tuple[object, _Node]] = {}


def _own_node(policy: Policy, sent: ToNode) -> _Node:
    """The file is parsed again only if its bytes or the run's settings have changed."""
    path = Path(policy.data).expanduser().absolute()
    try:
        with path.open("rb") as file:
            state = policy, sent.plan, hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError("Its file cannot be opened.", found=f"({error})") from None
    if policy.site not in _latest or _latest[policy.site][0] != state:
        _latest.pop(policy.site, None)
        plan = policy.accept(sent.settings)
        site = load_own_site(plan.settings, policy.site, path, policy.smallest_count)
        _latest[policy.site] = state, _Node(plan, [site])
    return _latest[policy.site][1]


def answer_in_simulation(
    sent: ToNode, node_config: Mapping[str, Any], run: int, memory: Memory
) -> FromNode:
    nodes = int(node_config["num-partitions"])
    try:
        node = _simulated_nodes(sent.plan, nodes, run)[int(node_config["partition-id"])]
        found = node.answer(
            sent, lambda site: Masker(Keyring.simulated(site, node.everyone), memory)
        )
        return found.model_copy(update={"nodes": nodes})
    except InputError as error:
        return FromNode(sites=[], nodes=nodes, error=str(error))


@lru_cache(maxsize=1)
def _simulated_nodes(plan_text: str, nodes: int, run: int) -> list[_Node]:
    """A Ray worker serves many nodes in turn, and reads the data once a run."""
    plan = resolve(json.loads(plan_text))
    sites = load_sites(plan.settings)
    everyone = [site.name for site in sites]
    return [_Node(plan, sites[node::nodes], everyone) for node in range(nodes)]
