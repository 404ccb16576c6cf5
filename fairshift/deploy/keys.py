"""The server's certificate and the sites' keys."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from fairshift.errors import InputError

VALIDITY = timedelta(days=825)
MAKE_KEY = 'ssh-keygen -t ecdsa -b 384 -N "" -f site.key'


class Certificates(NamedTuple):
    authority: bytes
    server: bytes
    server_key: bytes


def make_certificates(hosts: list[str]) -> Certificates:
    """The authority's key signs once and is dropped, so nobody can issue another certificate."""
    authority_key, server_key = _new_key(), _new_key()
    issuer = x509.Name.from_rfc4514_string("CN=fairshift federation")
    now = datetime.now(UTC)

    def sign(name: x509.Name, key: ec.EllipticCurvePrivateKey, *uses: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=name,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=1),
            not_valid_after=now + VALIDITY,
        )
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
            *uses,
        ):
            critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
            builder = builder.add_extension(extension, critical)
        return builder.sign(authority_key, hashes.SHA384()).public_bytes(Encoding.PEM)

    signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return Certificates(
        authority=sign(issuer, authority_key, x509.BasicConstraints(True, 0), signs_certificates),
        server=sign(
            x509.Name.from_rfc4514_string("CN=fairshift server"),
            server_key,
            x509.SubjectAlternativeName(map(_host_name, dict.fromkeys(hosts))),
            x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]),
        ),
        server_key=_private_bytes(server_key, PrivateFormat.PKCS8),
    )


def make_site_key() -> tuple[bytes, ec.EllipticCurvePublicKey]:
    key = _new_key()
    return _private_bytes(key, PrivateFormat.OpenSSH), key.public_key()


def public_bytes(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH) + b"\n"


def read_public_key(path: Path) -> ec.EllipticCurvePublicKey:
    with suppress(OSError, ValueError, UnsupportedAlgorithm):
        key = serialization.load_ssh_public_key(path.read_bytes())
        if isinstance(key, ec.EllipticCurvePublicKey):
            return key
    raise InputError(f"{path} is not an ECDSA public key. A site makes one with: {MAKE_KEY}")


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def _private_bytes(key: ec.EllipticCurvePrivateKey, form: PrivateFormat) -> bytes:
    return key.private_bytes(Encoding.PEM, form, serialization.NoEncryption())


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(IPv4Address(host))
    except ValueError:
        return x509.DNSName(host)
