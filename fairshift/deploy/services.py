"""The one description of the services, from which compose files and local processes come.

Paths count from the federation's folder, so a command differs only in its addresses.
"""

from dataclasses import dataclass
from typing import Self

from fairshift.deploy.layout import (
    AUTHORITY,
    CERTIFICATE,
    LOOPBACK,
    SERVER,
    SERVER_KEY,
    SITE_CONFIG,
    SITE_KEY,
    STATE,
    Layout,
)

SUPERLINK_VARIABLE = "FAIRSHIFT_SUPERLINK"
"""Tells `fairshift deploy run` in a container where the SuperLink is."""


@dataclass(frozen=True)
class Service:
    name: str
    command: list[str]
    folder: str = "."
    health: str | None = None
    """A URL that answers once the service is up. A service without one runs once and ends."""


@dataclass(frozen=True)
class Wiring:
    """Where the server's services listen, and find each other."""

    superlink_interface: str
    superlink_host: str
    superlink_port: int
    gateway_interface: str
    gateway_port: int
    gateway_config: str

    @classmethod
    def local(cls, layout: Layout) -> Self:
        """Whoever is on this machine can reach the SuperLink, so only a host needs a gateway."""
        port = layout.port + bool(layout.host)
        return cls(LOOPBACK, LOOPBACK, port, layout.interface, layout.port, "gateway-local.conf")

    @classmethod
    def containers(cls, layout: Layout) -> Self:
        port = layout.port
        return cls("0.0.0.0", "superlink", port + 1, "0.0.0.0", port, "gateway-compose.conf")

    @property
    def superlink(self) -> str:
        return f"{self.superlink_host}:{self.superlink_port}"


def superlink(wiring: Wiring) -> Service:
    command = ["flower-superlink"]
    command += ["--host", wiring.superlink_interface, "--port", str(wiring.superlink_port)]
    command += ["--ssl-ca-certfile", f"{SERVER}/{AUTHORITY}"]
    command += ["--ssl-certfile", f"{SERVER}/{CERTIFICATE}"]
    command += ["--ssl-keyfile", f"{SERVER}/{SERVER_KEY}"]
    command += ["--enable-supernode-auth", "--database", f"{STATE}/superlink.db"]
    command += ["--disable-runtime-dependency-installation"]
    return Service("superlink", command, health=_health("https", wiring.superlink_port))


def gateway(wiring: Wiring) -> Service:
    config = f"../{SERVER}/{wiring.gateway_config}"
    command = ["nginx", "-p", STATE, "-c", config]
    return Service("gateway", command, health=_health("https", wiring.gateway_port))


def admission() -> Service:
    return Service("admit", _module("control"))


def supernode(name: str, folder: str, server: str, port: int, config: str = SITE_CONFIG) -> Service:
    """`port` is on loopback, for the node's own executor."""
    command = [*_module("executor"), "flower-supernode", "--isolation", "process"]
    command += ["--superlink", server, "--port", str(port)]
    command += ["--root-certificates", AUTHORITY, "--auth-supernode-private-key", SITE_KEY]
    command += ["--node-config", config]
    return Service(name, command, folder, _health("http", port))


def submission() -> Service:
    return Service("submit", ["fairshift", "deploy", "run", "."])


def _module(name: str) -> list[str]:
    """With -P, nothing in the service's folder can stand in for an installed package."""
    return ["python", "-P", "-m", f"fairshift.deploy.{name}"]


def _health(scheme: str, port: int) -> str:
    return f"{scheme}://{LOOPBACK}:{port}/health"
