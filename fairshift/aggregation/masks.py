"""Pairwise masks that cancel in the total (Bonawitz et al., 2017), with no recovery of dropouts."""

import hashlib
import json
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import dataclass

import numpy as np
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fairshift.aggregation.identity import Keyring, Maker
from fairshift.errors import Refusal, RunError, listing
from fairshift.packing import Record

CHECK_WORDS = 2
"""Each site masks these many zeros too. Their total is zero only if the masks have cancelled."""

Memory = MutableMapping[str, str]
"""Where a site keeps its secrets between messages. It never leaves the site."""


class Offer(Record):
    """A site's fresh public key for one start of one run, signed with its identity key."""

    key: str
    members: list[str]
    maker: Maker
    signature: str = ""

    def statement(self, run: str, site: str) -> bytes:
        return _text("fairshift offer", run, site, self.key, self.members, self.maker)


class _Session(Record):
    run: str
    holdings: str
    secret: str
    answered: int = 0
    roster: str = ""
    """The hash of the offers that it has checked. It takes no others after those."""
    shared: dict[str, str] = {}
    """Its secret with each other member."""


class Pad:
    """The streams for one answer. One site of a pair adds, and the other subtracts."""

    def __init__(self, streams: list[tuple[bytes, bool]]) -> None:
        self._streams = streams

    def mask(self, words: np.ndarray) -> np.ndarray:
        streams, self._streams = self._streams, []
        if not streams:
            raise Refusal("its masks have been used")
        masked = np.concatenate([np.zeros(CHECK_WORDS, np.uint64), words], dtype=np.uint64)
        zeros = bytes(masked.nbytes)
        for key, adds in streams:
            # A key serves once, so the nonce can be constant.
            cipher = Cipher(algorithms.ChaCha20(key, bytes(16)), mode=None).encryptor()
            stream = np.frombuffer(cipher.update(zeros), "<u8")
            (np.add if adds else np.subtract)(masked, stream, out=masked)
        return masked


@dataclass(frozen=True)
class Masker:
    """One site's side of one run at a time. `holdings` changes if its rows or settings do."""

    keyring: Keyring
    memory: Memory
    holdings: str = ""

    def offer(self, run: str) -> Offer:
        """Forgets the secret of any earlier offer."""
        ring, secret = self.keyring, X25519PrivateKey.generate()
        self._keep(
            _Session(run=run, holdings=self.holdings, secret=secret.private_bytes_raw().hex())
        )
        offer = Offer(key=_public(secret), members=sorted(ring.pinned), maker=ring.maker)
        offer.signature = ring.key.sign(offer.statement(run, ring.site)).hex()
        return offer

    def pad(self, run: str, sequence: int, offers: Mapping[str, Offer], request: bytes) -> Pad:
        """Uses up the sequence number. Masks cancel only if all were given the same `request`."""
        session, site = self._session(run), self.keyring.site
        if sequence <= session.answered:
            raise Refusal(f"it has answered request {session.answered}, and answers each once")
        roster = _hash(_text(*([name, *vars(offers[name]).values()] for name in sorted(offers))))
        if roster != session.roster:
            secret = X25519PrivateKey.from_private_bytes(bytes.fromhex(session.secret))
            self._verify(run, offers, _public(secret))
            if session.roster:
                raise Refusal("the members' keys have changed since the run began")
            others = {name: bytes.fromhex(one.key) for name, one in offers.items() if name != site}
            session.shared = {
                name: secret.exchange(X25519PublicKey.from_public_bytes(key)).hex()
                for name, key in others.items()
            }
        session.roster, session.answered = roster, sequence
        self._keep(session)
        about = _text("fairshift mask", run, sequence, roster, _hash(request))
        return Pad(
            [
                (HKDF(SHA256(), 32, salt=None, info=about).derive(bytes.fromhex(one)), site < other)
                for other, one in session.shared.items()
            ]
        )

    def _verify(self, run: str, offers: Mapping[str, Offer], own_key: str) -> None:
        pinned = self.keyring.pinned
        if offers.keys() != pinned.keys():
            raise Refusal(f"the members are not those that it has pinned: {listing(pinned)}")
        for site, offer in offers.items():
            try:
                pinned[site].verify(bytes.fromhex(offer.signature), offer.statement(run, site))
            except (InvalidSignature, ValueError):
                raise Refusal(f"the key of {site} is not signed as it has pinned") from None
            if offer.members != sorted(pinned):
                raise Refusal(f"{site} has pinned other members")
        if offers[self.keyring.site].key != own_key:
            raise Refusal("its own key in the list is not its latest")

    def _session(self, run: str) -> _Session:
        stored = self.memory.get(self.keyring.site)
        session = _Session.model_validate_json(stored) if stored else None
        if not session or session.run != run:
            raise Refusal("it has restarted or joined another secure run, and lost its key")
        if session.holdings != self.holdings:
            raise Refusal("its data or settings have changed since the run began")
        return session

    def _keep(self, session: _Session) -> None:
        self.memory[self.keyring.site] = session.model_dump_json()


def unmask(replies: Iterable[np.ndarray]) -> np.ndarray:
    """The total of every member's words."""
    total = sum(replies, np.zeros(1, np.uint64))
    if total[:CHECK_WORDS].any():
        raise RunError(
            "The masks did not cancel, so the total is noise: the sites were not all sent the same "
            "request, or a reply was changed. Go on with --resume."
        )
    return total[CHECK_WORDS:]


def _public(secret: X25519PrivateKey) -> str:
    return secret.public_key().public_bytes_raw().hex()


def _text(*parts: object) -> bytes:
    return json.dumps(parts).encode()


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
