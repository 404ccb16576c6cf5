"""One node: which sites it serves, and its reply to a message."""

import hashlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from fairshift.aggregation.identity import PINNED, Keyring
from fairshift.aggregation.masks import Masker, Memory
from fairshift.aggregation.messages import FromNode, ToNode
from fairshift.client.host import Host, PrivateHost
from fairshift.client.inbox import Inbox
from fairshift.client.masking import masked_reply
from fairshift.client.noising import Noiser
from fairshift.client.policy import Policy
from fairshift.client.private_scores import PrivateScoresHost
from fairshift.client.site_states import FolderStates, States
from fairshift.errors import InputError, Item, Refusal
from fairshift.importing import without_collections
from fairshift.plan import Plan, resolve
from fairshift.sites.loading import load_own_site, load_sites
from fairshift.sites.row_by_row import PrivateSite, load_own_private_site, load_private_sites
from fairshift.sites.scored import load_own_scored_site, load_scored_sites
from fairshift.tables.shares import WHOLE, Share

NodeConfig = Mapping[str, bool | float | int | str]


@dataclass
class Node:
    host: Host
    everyone: Sequence[str] = ()
    """The sites of a simulation."""

    def host_for(self, sent: ToNode) -> Host:
        """The rows are encoded once for each shared encoding."""
        if sent.shared_encoding not in (None, self.host.encoding_text):
            self.host = replace(self.host, encoding_text=sent.shared_encoding)
        return self.host

    def answer(self, sent: ToNode, masker: Callable[[str], Masker], states: States) -> FromNode:
        host, reply = self.host_for(sent), FromNode(sites=self.host.names)
        if not reply.sites:
            return reply
        if host.plan.settings.secure:
            maskers = {site: masker(site) for site in reply.sites}
            reply.masked = masked_reply(host, sent, maskers, states)
        elif sent.masking:
            raise Refusal("the request asks for masks, and the run is not secure")
        elif sent.fits:
            reply.statistics = host.column_statistics(sent.fits)
        elif sent.requests:
            own = enumerate(sent.among(set(reply.sites)).requests)
            if asked := {at: request for at, request in own if request.sites}:
                estimates = host.answer([*asked.values()], states)
                reply.estimates = dict(zip(asked, estimates, strict=True))
        reply.site_states = states.changed
        return reply

    def answer_simulated(self, sent: ToNode, memory: Memory) -> FromNode:
        def masker(site: str) -> Masker:
            return Masker(Keyring.simulated(site, self.everyone), memory)

        return self.answer(sent, masker, States(sent.site_states))

    @cached_property
    def fingerprint(self) -> int:
        """Of a deployed site's rows. A private site's ledger watches its file."""
        return sum(int(site.source.row_hashes.sum()) for site in self.host.sites.values())

    def holdings(self, sent: ToNode) -> str:
        """It changes if a deployed site's rows do, or the settings."""
        rows = self.host.noiser.basis if isinstance(self.host, PrivateHost) else self.fingerprint
        return f"{rows} {sent.plan}"


def simulated_nodes(plan: Plan, nodes: int, share: Share = WHOLE) -> list[Node]:
    """Every site of a simulation, read once and dealt out. Other shares' nodes have none here."""
    given, settings, hosts = plan.given, plan.settings, list[Host]()
    if settings.epsilon:
        private = {site.name: site for site in load_private_sites(settings, share)}
        everyone = sorted(share.everyones(private))
        noiser = Noiser(settings, len(everyone) if settings.secure else 1)
        for own in _dealt(private, everyone, nodes):
            hosts.append(_private_host(plan, list(own.values()), noiser))
    else:
        read = load_scored_sites(settings, given).values() if given else load_sites(settings, share)
        sites = {site.name: site for site in read}
        everyone = sorted(share.everyones(sites))
        hosts += [Host(plan, own) for own in _dealt(sites, everyone, nodes)]
    return [Node(host, everyone) for host in hosts]


def _dealt(sites: Mapping[str, Item], everyone: list[str], nodes: int) -> list[dict[str, Item]]:
    turns = (everyone[at::nodes] for at in range(nodes))
    return [{name: sites[name] for name in names if name in sites} for names in turns]


def answer_in_simulation(
    sent: ToNode, find_node: Callable[[], Node], nodes: int, memory: Memory
) -> FromNode:
    try:
        node = find_node()
        _one_thread(sent)
        return node.answer_simulated(sent, memory).model_copy(update={"nodes": nodes})
    except InputError as error:
        return FromNode(sites=[], nodes=nodes, error=str(error))


@lru_cache(maxsize=1)
def nodes_of_run(plan_text: str, nodes: int, run: int) -> list[Node]:
    """Without holders, a Ray worker serves many nodes in turn, and reads the data once a run."""
    return simulated_nodes(resolve(json.loads(plan_text)), nodes)


def _one_thread(sent: ToNode) -> None:
    """The number of torch's threads can change a sum's last bits."""
    if "torch" in sys.modules or any(one.weights and not one.charge for one in sent.requests):
        with without_collections():
            import torch  # `flwr run` imports this file to check it, and should not wait.

        torch.set_num_threads(1)


def answer_as_site(sent: ToNode, config: NodeConfig, memory: Memory) -> FromNode:
    policy = Policy.read(config)
    node = own_node(policy, sent)
    _one_thread(sent)
    holdings, states = node.holdings(sent), FolderStates(policy.home)
    is_plain = not (node.host.plan.settings.secure or node.host.plan.settings.epsilon)
    fingerprint = node.fingerprint if is_plain else None
    if sent.delivery:
        Inbox(policy.home, policy.site).put(sent, holdings)
        states.discard(sent.delivery.run)
        return FromNode(sites=[policy.site], fingerprint=fingerprint)
    reply = node.answer(sent, lambda _: Masker(policy.keyring(), memory, holdings), states)
    for refusal in filter(None, (own.refusal for own in reply.masked.values())):
        raise Refusal(refusal)
    reply.fingerprint = fingerprint
    return reply


_latest: dict[str, tuple[object, Node]] = {}


def own_node(policy: Policy, sent: ToNode) -> Node:
    """The file is parsed again only if its bytes, the members or the settings have changed."""
    path = Path(policy.data).expanduser().absolute()
    pinned = policy.home / PINNED
    members = pinned.read_bytes() if pinned.is_file() else None
    try:
        with path.open("rb") as file:
            state = policy, members, sent.plan, hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise InputError("Its file cannot be opened.", found=f"({error})") from None
    if policy.site not in _latest or _latest[policy.site][0] != state:
        _latest.pop(policy.site, None)
        plan = policy.accept(sent.settings)
        _latest[policy.site] = state, Node(_own_host(policy, plan, path, state[-1]))
    return _latest[policy.site][1]


def _own_host(policy: Policy, plan: Plan, path: Path, digest: bytes) -> Host:
    settings = plan.settings
    if plan.given and not settings.epsilon:
        floor = policy.smallest_count
        return Host(plan, load_own_scored_site(settings, plan.given, policy.site, path, floor))
    if not settings.epsilon:
        site = load_own_site(settings, policy.site, path, policy.smallest_count)
        return Host(plan, {site.name: site})
    private = load_own_private_site(settings, policy.site, path)
    # Release 0.2 had neither backbone_version nor split, and a private run uses neither.
    fixed = settings.model_dump_json(
        exclude={"data", "device", "round_timeout", "backbone_version", "split"}
    )
    # An answer that was replayed among other members would give their terms away by subtraction.
    members = sorted(policy.keyring().pinned) if settings.secure else [policy.site]
    reading = "read otherwise" if private.read_otherwise else ""
    basis = hashlib.sha256(digest + f"{fixed}{members}{reading}".encode()).hexdigest()
    noiser = Noiser(settings, len(members), policy.ledger(), basis)
    return _private_host(plan, [private], noiser)


def _private_host(plan: Plan, sites: Sequence[PrivateSite], noiser: Noiser) -> Host:
    kind = PrivateScoresHost if plan.given else PrivateHost
    return kind(plan, private_sites=sites, noiser=noiser)
