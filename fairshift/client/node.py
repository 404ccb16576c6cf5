"""One Flower node: which sites it serves, and its answers."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.client.policy import Policy
from fairshift.encoding.agreement import Agreement
from fairshift.encoding.survey import survey
from fairshift.errors import InputError
from fairshift.plan import Plan, resolve
from fairshift.protocol.messages import FromNode, ToNode
from fairshift.sites.loading import Site, load_own_site, load_sites

if TYPE_CHECKING:
    from fairshift.client.host import Host


@dataclass
class _Node:
    plan: Plan
    sites: list[Site]

    @cached_property
    def host(self) -> Host:
        import torch  # `flwr run` imports this file to check it, and should not wait.

        from fairshift.client.host import Host

        # The number of threads can change a sum's last bits.
        torch.set_num_threads(1)
        return Host(self.plan, self.sites, stack=False)

    def answer(self, sent: ToNode) -> FromNode:
        found = FromNode(sites=[site.name for site in self.sites])
        if not self.sites:
            return found
        if sent.agreement is None:
            found.surveys = {site.name: survey(site, sent.fits) for site in self.sites}
        elif not sent.questions:
            found.counts = self.host.count(_agreement(sent.agreement))
        else:
            own = [question.narrowed(found.sites) for question in sent.questions]
            if asked := {at: question for at, question in enumerate(own) if question.sites}:
                answers = self.host.worker(_agreement(sent.agreement)).answer([*asked.values()])
                found.answers = dict(zip(asked, answers, strict=True))
        return found


def answer_as_site(sent: ToNode, node_config: Mapping[str, Any]) -> FromNode:
    node = _own_node(Policy.read(node_config), sent)
    found = node.answer(sent)
    found.fingerprint = int(node.sites[0].source.row_hashes.sum())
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


def answer_in_simulation(sent: ToNode, node_config: Mapping[str, Any], run: int) -> FromNode:
    nodes = int(node_config["num-partitions"])
    try:
        node = _simulated_nodes(sent.plan, nodes, run)[int(node_config["partition-id"])]
        return node.answer(sent).model_copy(update={"nodes": nodes})
    except InputError as error:
        return FromNode(sites=[], nodes=nodes, error=str(error))


@lru_cache(maxsize=1)
def _simulated_nodes(plan_text: str, nodes: int, run: int) -> list[_Node]:
    """A Ray worker serves many nodes in turn, and reads the data once a run."""
    plan = resolve(json.loads(plan_text))
    sites = load_sites(plan.settings)
    return [_Node(plan, sites[node::nodes]) for node in range(nodes)]


@lru_cache(maxsize=1)
def _agreement(text: str) -> Agreement:
    return Agreement.model_validate_json(text)
