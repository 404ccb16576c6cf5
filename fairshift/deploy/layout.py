"""A federation's folder: the server's part, and a folder to hand to each site."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fairshift.errors import InputError
from fairshift.storage import FORMAT, read_json

SERVER, SITES, STATE, RUNS, LOGS = "server", "sites", "state", "runs", "logs"
DESCRIPTION = f"{SERVER}/federation.json"
SETTINGS = f"{SERVER}/settings.yaml"
MEMBERS = f"{SERVER}/members"
"""A public key for each site, in a file named after it. This folder decides who takes part."""
AUTHORITY, CERTIFICATE, SERVER_KEY = "authority.crt", "server.crt", "server.key"
SITE_KEY, SITE_CONFIG = "site.key", "site.toml"
LOOPBACK, DEFAULT_PORT = "127.0.0.1", 9092


@dataclass(frozen=True)
class Layout:
    folder: Path
    host: str | None
    """The server's name for other machines. Without one, the federation stays on this machine."""
    port: int
    format: int = FORMAT
    """The one in which it was made, which decides what its settings leave unsaid."""

    def __post_init__(self) -> None:
        if self.host is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]*", self.host):
            raise InputError(
                f"'{self.host}' is not a host. Give --host a DNS name or an IPv4 address, and "
                "the port with --port."
            )
        if self.host == "0.0.0.0":
            raise InputError("Give --host the name or address at which the sites reach the server.")

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not (folder / DESCRIPTION).is_file():
            raise InputError(
                f"{folder} holds no federation. Make one with `fairshift deploy init`, or name "
                "its folder."
            )
        stored = read_json(folder / DESCRIPTION)
        return cls(folder.absolute(), stored["host"], stored["port"], stored["format"])

    @property
    def address(self) -> str:
        """Where sites connect."""
        return f"{self.host or LOOPBACK}:{self.port}"

    @property
    def interface(self) -> str:
        return LOOPBACK if self.host in (None, "localhost", LOOPBACK) else "0.0.0.0"

    @property
    def members(self) -> dict[str, Path]:
        return {path.stem: path for path in sorted((self.folder / MEMBERS).glob("*.pub"))}


def read_site_config(folder: Path) -> dict[str, object]:
    path = folder / SITE_CONFIG
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} ({error}). Write lines of key = value.") from None
