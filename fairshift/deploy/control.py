"""The SuperLink's control API, which only the server's own side can reach."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from fairshift.deploy.flower_private import (
    ControlHttpClient,
    ListNodesRequest,
    RegisterNodeRequest,
    UnregisterNodeRequest,
    public_key_to_bytes,
)
from fairshift.deploy.keys import MAKE_KEY, read_public_key
from fairshift.deploy.layout import AUTHORITY, MEMBERS, SERVER, Layout
from fairshift.deploy.services import SUPERLINK_VARIABLE, Wiring
from fairshift.engines.processes import unproxied
from fairshift.errors import InputError, RunError


@contextmanager
def connected(layout: Layout) -> Iterator[ControlHttpClient]:
    address = os.environ.get(SUPERLINK_VARIABLE) or Wiring.local(layout).superlink
    # Flower's client would otherwise go through any proxy that the environment names.
    os.environ.update(unproxied(address.rpartition(":")[0]))
    authority = (layout.folder / SERVER / AUTHORITY).read_bytes()
    try:
        with ControlHttpClient.from_server_address(address, False, authority, []) as client:
            yield client
    except httpx.HTTPError as error:
        raise RunError(
            f"Cannot use this federation's SuperLink at {address} ({str(error).splitlines()[0]}). "
            "Start it with `fairshift deploy up`. Under Docker, submit with "
            "`docker compose run submit`."
        ) from None


def admit(client: ControlHttpClient, layout: Layout) -> dict[str, int]:
    """Registers the members' keys and withdraws all others. Returns each site's node id."""
    members = layout.members
    wanted = {public_key_to_bytes(read_public_key(path)): site for site, path in members.items()}
    if not wanted or len(wanted) < len(members):
        raise InputError(f"{layout.folder / MEMBERS} must hold a different key for each site.")
    nodes = {}
    for node in client.ListNodes(ListNodesRequest()).nodes_info:
        site, withdrawn = wanted.pop(node.public_key, None), node.status == "unregistered"
        if site and withdrawn:
            raise InputError(
                f"The key in {members[site]} was withdrawn, and Flower never takes one back. "
                f"The site makes a new one with: {MAKE_KEY}"
            )
        if site:
            nodes[site] = node.node_id
        elif not withdrawn:
            client.UnregisterNode(UnregisterNodeRequest(node_id=node.node_id))
    for public_key, site in wanted.items():
        nodes[site] = client.RegisterNode(RegisterNodeRequest(public_key=public_key)).node_id
    return nodes


def statuses(client: ControlHttpClient, layout: Layout) -> dict[str, str | None]:
    """Flower's word for each member, or None if it has not been admitted."""
    known = {one.public_key: one.status for one in client.ListNodes(ListNodesRequest()).nodes_info}
    members = layout.members.items()
    return {site: known.get(public_key_to_bytes(read_public_key(path))) for site, path in members}


if __name__ == "__main__":
    own = Layout.open(Path())
    try:
        with connected(own) as superlink:
            print("Admitted:", ", ".join(admit(superlink, own)))
    except (InputError, RunError) as refusal:
        raise SystemExit(str(refusal)) from None
