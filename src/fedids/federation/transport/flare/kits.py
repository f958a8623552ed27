"""A kit: the folder that makes one party a member of one federation."""

import hashlib
import logging
import ssl
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from cryptography.x509.oid import NameOID
from pydantic import BaseModel, ConfigDict, Field

from fedids.errors import InputError

COORDINATOR = "coordinator"
KEY, CERTIFICATE, AUTHORITY, ROSTER = "key.pem", "certificate.pem", "authority.pem", "roster.json"
NAME = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"
_RENEW = f"Have `fedids federation renew` run, and copy in the new {CERTIFICATE}."

log = logging.getLogger("fedids")

# An Ed25519 public key in hex.
PublicKey = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class Roster(BaseModel):
    """Where the coordinator is and who belongs. It is public, and never changes over the network."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal[1, 2] = 2
    host: str = Field(pattern=r"^[A-Za-z0-9_.:-]{1,253}$")
    port: int = Field(ge=1, le=65535)
    coordinator: PublicKey
    sites: dict[Annotated[str, Field(pattern=NAME)], PublicKey]

    @property
    def keys(self) -> dict[str, Ed25519PublicKey]:
        return {site: Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)) for site, key in self.sites.items()}

    @property
    def fingerprint(self) -> str:
        """Short enough to compare by telephone."""
        digest = hashlib.sha256(repr((self.coordinator, sorted(self.sites.items()))).encode()).hexdigest()
        return " ".join(digest[at : at + 4] for at in range(0, 32, 4))


@dataclass(frozen=True)
class Kit:
    folder: Path
    name: str
    key: Ed25519PrivateKey
    expires: datetime
    roster: Roster

    @property
    def public_key(self) -> str:
        return self.key.public_key().public_bytes_raw().hex()

    def tls(self) -> ssl.SSLContext:
        """Mutual TLS 1.3 that trusts this federation's authority and none of the system's."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if self.name == COORDINATOR else ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        # A party is known by its key, which the roster pins, so the coordinator may move to another address.
        context.check_hostname = False
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(self.folder / AUTHORITY)
        context.load_cert_chain(self.folder / CERTIFICATE, self.folder / KEY)
        return context


def load_kit(folder: Path) -> Kit:
    roster = read_roster(folder)
    key = read_key(folder / KEY)
    certificate = read_certificate(folder / CERTIFICATE)
    authority = read_certificate(folder / AUTHORITY)
    try:
        certificate.verify_directly_issued_by(authority)
        if certificate.public_key() != key.public_key():
            raise ValueError
    except (ValueError, InvalidSignature):
        raise InputError(f"{folder} mixes the files of different kits. Copy all of one kit into it again.") from None
    expires = certificate.not_valid_after_utc
    now = datetime.now(UTC)
    if not certificate.not_valid_before_utc <= now < expires:
        raise InputError(
            f"{folder / CERTIFICATE} is valid from {certificate.not_valid_before_utc:%F} to {expires:%F}, "
            f"and this machine's date is {now:%F}. {_RENEW}"
        )
    warn_of_expiry(folder)
    return Kit(folder, party_name(certificate.subject), key, expires, roster)


def expiry_of(folder: Path) -> datetime:
    """Of the certificate that is in the kit now."""
    return read_certificate(folder / CERTIFICATE).not_valid_after_utc


def expired(folder: Path) -> str | None:
    """What to tell the operator, if the kit's certificate has expired."""
    with suppress(InputError):  # The file may be half copied.
        if (expires := expiry_of(folder)) <= datetime.now(UTC):
            return f"{folder / CERTIFICATE} expired on {expires:%F %R} UTC. {_RENEW}"
    return None


def warn_of_expiry(folder: Path) -> None:
    with suppress(InputError):
        if timedelta(0) < (expires := expiry_of(folder)) - datetime.now(UTC) < timedelta(days=30):
            log.warning(f"{folder / CERTIFICATE} expires on {expires:%F}. {_RENEW}")


def party_name(subject: x509.Name) -> str:
    return "".join(str(part.value) for part in subject.get_attributes_for_oid(NameOID.ORGANIZATION_NAME))


def read_roster(folder: Path) -> Roster:
    content = _read(folder / ROSTER)
    try:
        return Roster.model_validate_json(content.decode("utf-8-sig"))
    except ValueError:
        raise InputError(f"{folder / ROSTER} is damaged, or from a newer fedids. Copy it again, or upgrade.") from None


def read_key(path: Path) -> Ed25519PrivateKey:
    content = _read(path)
    try:
        key = load_pem_private_key(content, None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise InputError(f"{path} is not a key that fedids made. Copy it again.")
    return key


def read_certificate(path: Path) -> x509.Certificate:
    content = _read(path)
    try:
        return x509.load_pem_x509_certificate(content)
    except ValueError:
        raise InputError(f"{path} is not a certificate. Copy it again.") from None


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path}: {error.strerror}. A kit is DIR/coordinator or DIR/SITE, as `fedids federation init` wrote it."
        ) from None
