"""One Flower node: which sites it serves, and its answers."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fairshift.aggregation.identity import PINNED, Keyring
from fairshift.aggregation.masks import Masker, Memory
from fairshift.client.policy import Policy
from fairshift.client.private import ONLY_NOISY, PrivateHost
from fairshift.encoding.statistics import site_statistics
from fairshift.errors import InputError, Refusal
from fairshift.plan import Plan, resolve
from fairshift.protocol.messages import FromNode, ToNode
from fairshift.sites.loading import Site, load_own_site, load_sites
from fairshift.sites.row_by_row import PrivateSite, load_own_private_site

if TYPE_CHECKING:
    from fairshift.client.host import Host
    from fairshift.client.members import Members


@dataclass
class _Node:
    plan: Plan
    sites: Sequence[Site] | Sequence[PrivateSite]
    everyone: Sequence[str] = ()
    """The sites of a simulation."""
    private: PrivateHost | None = None

    @cached_property
    def host(self) -> Host | PrivateHost:
        if self.private:
            return self.private
        import torch  # `flwr run` imports this file to check it, and should not wait.

        from fairshift.client.host import Host

        # The number of threads can change a sum's last bits.
        torch.set_num_threads(1)
        return Host(self.plan, self._plain)

    @property
    def _plain(self) -> list[Site]:
        return [site for site in self.sites if isinstance(site, Site)]

    @cached_property
    def fingerprint(self) -> int:
        """Of a deployed site's rows. A private site's ledger watches its file."""
        return sum(int(site.source.row_hashes.sum()) for site in self._plain)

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
        elif self.private and not sent.questions:
            if sent.fits or sent.shared_encoding:
                raise Refusal(ONLY_NOISY)
        elif sent.shared_encoding is None:
            found.per_site = {site.name: site_statistics(site, sent.fits) for site in self._plain}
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
    holdings = f"{node.private.basis if node.private else node.fingerprint} {sent.plan}"
    found = node.answer(sent, lambda _: Masker(policy.keyring(), memory, holdings))
    for refusal in filter(None, (own.refusal for own in found.sealed.values())):
        raise Refusal(refusal)
    found.fingerprint = None if node.plan.settings.secure or node.private else node.fingerprint
    return found


_latest: dict[str, tuple[object, _Node]] = {}


def _own_node(policy: Policy, sent: ToNode) -> _Node:
    """The file is parsed again only if its bytes, the members or the settings have changed."""
    path = Path(policy.data).expanduser().absolute()
    pinned = Path(policy.folder).expanduser() / PINNED
    members = pinned.read_bytes() if pinned.is_file() else None
    try:
        with path.open("rb") as file:
            state = policy, members, sent.plan, hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError("Its file cannot be opened.", found=f"({error})") from None
    if policy.site not in _latest or _latest[policy.site][0] != state:
        _latest.pop(policy.site, None)
        plan = policy.accept(sent.settings)
        _latest[policy.site] = state, _read_own(policy, plan, path, state[-1])
    return _latest[policy.site][1]


def _read_own(policy: Policy, plan: Plan, path: Path, digest: bytes) -> _Node:
    settings = plan.settings
    if not settings.epsilon:
        return _Node(plan, [load_own_site(settings, policy.site, path, policy.smallest_count)])
    sites = [load_own_private_site(settings, policy.site, path)]
    fixed = settings.model_dump_json(exclude={"data", "device", "round_timeout"})
    # An answer that was replayed among other members would give their terms away by subtraction.
    members = sorted(policy.keyring().pinned) if settings.secure else [policy.site]
    reading = "read otherwise" if sites[0].read_otherwise else ""
    basis = hashlib.sha256(digest + f"{fixed}{members}{reading}".encode()).hexdigest()
    host = PrivateHost(plan, sites, len(members), policy.ledger(), basis)
    return _Node(plan, sites, private=host)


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
    if plan.settings.epsilon:
        whole = PrivateHost.simulating(plan)
        hosts = [replace(whole, sites=whole.sites[node::nodes]) for node in range(nodes)]
        return [_Node(plan, host.sites, whole.roll_call(), host) for host in hosts]
    sites = load_sites(plan.settings)
    everyone = [site.name for site in sites]
    return [_Node(plan, sites[node::nodes], everyone) for node in range(nodes)]
