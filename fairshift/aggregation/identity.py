"""A site's identity key, and the public keys that it has pinned for the other members."""

import codecs
import hashlib
import os
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal, Self

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from fairshift.errors import InputError, Refusal, listing, one_line, pasteable
from fairshift.storage import recover, replacing_together, write_bytes, write_text

OWN_KEY, DEMO_KEY, PINNED = "identity.key", "demo-identity.key", "pinned.txt"
FEWEST_MEMBERS, MOST_MEMBERS = 3, 100
"""Of two, each could subtract its own terms from a total. Work grows with members squared."""

Maker = Literal["site", "operator", "simulation"]


@dataclass(frozen=True)
class Keyring:
    site: str
    key: Ed25519PrivateKey
    pinned: Mapping[str, Ed25519PublicKey]
    """Of every member, this site included."""
    maker: Maker

    @classmethod
    def read(cls, folder: Path, site: str, *, demo: bool) -> Self:
        """The operator's key serves only in a `demo`, where the operator holds every file."""
        recover(folder)
        own = (folder / OWN_KEY).exists()
        if not own and not (demo and (folder / DEMO_KEY).exists()):
            raise Refusal(
                "It has no identity key of its own, and one from the operator would protect "
                "nothing. Its owner makes one with `fairshift deploy key`."
            )
        key = _read_key(folder / (OWN_KEY if own else DEMO_KEY))
        try:
            pinned = _members(site, key, (folder / PINNED).read_text("utf-8").splitlines())
        except (OSError, ValueError) as error:
            raise Refusal(
                "It has not pinned the members' keys. Its owner does so with "
                "`fairshift deploy pin`.",
                found=f"({error})",
            ) from None
        return cls(site, key, pinned, "site" if own else "operator")

    @classmethod
    def simulated(cls, site: str, members: Sequence[str]) -> Self:
        """One process reads every file, so these keys need be no secret."""
        require_member_count(len(members))
        pinned = {name: _simulated_key(name).public_key() for name in members}
        return cls(site, _simulated_key(site), pinned, "simulation")


def require_member_count(members: int) -> None:
    if not FEWEST_MEMBERS <= members <= MOST_MEMBERS:
        raise Refusal(
            f"--secure needs from {FEWEST_MEMBERS} to {MOST_MEMBERS} sites, not {members:,}."
        )


def make_identity(folder: Path, site: str, *, replace: bool) -> str:
    """Returns the card for the other members. A key that is there may be someone else's work."""
    recover(folder)
    path, key = folder / OWN_KEY, Ed25519PrivateKey.generate()
    if path.exists() and not replace:
        card = _card(site, _read_key(path).public_key())
        raise InputError(
            f"{path} exists. If it came with the folder, or is lost to others, make a new one "
            f"with --replace. If you made it, its card is {card}"
        )
    with replacing_together(folder, outdated=(DEMO_KEY, PINNED)) as draft:
        write_bytes(draft / OWN_KEY, _private_bytes(key), secret=True)
    return _card(site, key.public_key())


def pin(folder: Path, site: str, given: Sequence[str]) -> tuple[list[str], str]:
    """Replaces all that was pinned. Returns the members, and a code that equal lists share.

    `given` are cards, or files of them. The site's own card may be among them.
    """
    recover(folder)
    if not (folder / OWN_KEY).exists():
        command = pasteable("fairshift", "deploy", "key", folder)
        raise InputError(f"{folder} has no {OWN_KEY}. Run `{command}` first.")
    key = _read_key(folder / OWN_KEY)
    read = (_read_card(card) for one in given for card in _cards_in(one))
    cards = sorted({_card(*one) for one in (*read, (site, key.public_key()))})
    members = _members(site, key, cards)
    write_text(folder / PINNED, _lines(cards))
    return list(members), hashlib.sha256(_lines(cards).encode()).digest()[:16].hex("-", 2)


def demo_files(sites: Sequence[str]) -> dict[str, dict[str, bytes | str]]:
    """For each site's folder, by name."""
    keys = {site: Ed25519PrivateKey.generate() for site in sites}
    pinned = _lines(_card(site, key.public_key()) for site, key in keys.items())
    return {site: {DEMO_KEY: _private_bytes(key), PINNED: pinned} for site, key in keys.items()}


def _members(
    site: str, key: Ed25519PrivateKey, cards: Sequence[str]
) -> dict[str, Ed25519PublicKey]:
    read = sorted(map(_read_card, cards), key=lambda card: card[0])
    members = dict(read)
    if members.get(site) != key.public_key() or len(members) < len(read):
        raise InputError(
            f"Each member needs one card, and that of {site} must be its own. "
            f"These name {listing(name for name, _ in read)}."
        )
    if len({public.public_bytes_raw() for public in members.values()}) < len(members):
        raise InputError("Two cards hold the same key. Each site makes its own.")
    require_member_count(len(members))
    return members


def _cards_in(given: str) -> list[str]:
    if not os.path.isfile(given):
        return [given.strip()]
    content = Path(given).read_bytes()
    # Windows PowerShell redirects a command's output as UTF-16.
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if wide else "utf-8-sig", "replace")
    if "PRIVATE KEY" in text:
        raise InputError(f"{given} is a private key, which stays at its site. Give its card.")
    return [line.strip() for line in text.splitlines() if line.strip()]


def _card(site: str, key: Ed25519PublicKey) -> str:
    return f"{site}:{urlsafe_b64encode(key.public_bytes_raw()).decode()}"


def _read_card(card: str) -> tuple[str, Ed25519PublicKey]:
    site, _, public = card.rpartition(":")
    try:
        if not site:
            raise ValueError
        return site, Ed25519PublicKey.from_public_bytes(urlsafe_b64decode(public))
    except ValueError:
        raise InputError(
            f"'{one_line(card)}' is not a card, or a file of cards. A card is SITE:KEY, "
            "as `fairshift deploy key` prints it."
        ) from None


def _read_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise Refusal(
            f"Its {path.name} cannot be read as an identity key. Its owner makes a new one with "
            "`fairshift deploy key --replace`."
        )
    return key


def _private_bytes(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _lines(cards: Iterable[str]) -> str:
    return "".join(f"{card}\n" for card in cards)


@cache
def _simulated_key(site: str) -> Ed25519PrivateKey:
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(site.encode()).digest())
