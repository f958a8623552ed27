"""Making and changing a federation's kits. None of this touches the network."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID
from pydantic import ValidationError

from fedids.errors import InputError
from fedids.federation.site.policy import POLICY, Policy
from fedids.federation.transport.flare import kits
from fedids.federation.transport.flare.kits import AUTHORITY, CERTIFICATE, COORDINATOR, KEY, ROSTER, Roster
from fedids.files import write_atomically

AUTHORITY_KEY, REQUEST = "authority.key", "request.pem"
DAYS, AUTHORITY_DAYS = 360, 20 * 365

# The private key when we make it, the public key when the site does.
Key = Ed25519PrivateKey | Ed25519PublicKey
Keys = Mapping[str, Key]


def init(folder: Path, host: str, port: int, sites: Sequence[str], requests: Sequence[Path] = ()) -> Roster:
    coordinator = Ed25519PrivateKey.generate()
    authority = Ed25519PrivateKey.generate()
    try:
        roster = Roster(host=host, port=port, coordinator=_hex(coordinator), sites={})
    except ValidationError:
        raise InputError(f"'{host}' port {port} is not an address. Give a bare host name or IP address.") from None
    keys = _newcomers(roster, sites, requests)
    _make_folder(folder)
    _write_key(folder / AUTHORITY_KEY, authority)
    subject = _subject("fedids authority", _hex(authority))
    own = (
        _certificate(subject, authority.public_key(), AUTHORITY_DAYS)
        .issuer_name(subject)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    )
    write_atomically(folder / AUTHORITY, own.sign(authority, None).public_bytes(Encoding.PEM))
    return _admit(folder, roster, {COORDINATOR: coordinator, **keys})


def request(folder: Path, site: str) -> Path:
    """Start a kit at the site itself, so that nobody else ever holds its key."""
    _check_name(site)
    _make_folder(folder)
    key = Ed25519PrivateKey.generate()
    _write_own(folder, site, key)
    asking = x509.CertificateSigningRequestBuilder(_subject(site, _hex(key))).sign(key, None)
    write_atomically(folder / REQUEST, asking.public_bytes(Encoding.PEM))
    return folder / REQUEST


def add(folder: Path, sites: Sequence[str], requests: Sequence[Path] = ()) -> Roster:
    roster = _open(folder)
    keys = _newcomers(roster, sites, requests)
    for site in keys:
        if (folder / site).exists():
            raise InputError(f"{folder / site} is left from an earlier site of that name. Move it away first.")
    return _admit(folder, roster, keys)


def remove(folder: Path, sites: Sequence[str]) -> Roster:
    roster = _open(folder)
    for site in set(sites) - roster.sites.keys():
        raise InputError(f"{folder} has no site '{site}'. Its sites are: {', '.join(roster.sites)}.")
    kept = {site: key for site, key in roster.sites.items() if site not in sites}
    return _publish(folder, roster.model_copy(update={"sites": kept}))


def renew(folder: Path, days: int = DAYS) -> Roster:
    """New certificates for the same keys, so the roster stays as it is and parties can switch one by one."""
    roster = _open(folder)
    _issue(folder, {COORDINATOR: roster.coordinator, **roster.sites}, days)
    return _publish(folder, roster)


def _open(folder: Path) -> Roster:
    if not (folder / AUTHORITY_KEY).is_file():
        raise InputError(f"{folder} has no {AUTHORITY_KEY}. Name the folder that was given to `init --out`.")
    return kits.read_roster(folder)


def _newcomers(roster: Roster, sites: Sequence[str], requests: Sequence[Path]) -> Keys:
    named: list[tuple[str, Key]] = [(site, Ed25519PrivateKey.generate()) for site in sites]
    named += map(_read_request, requests)
    if not named:
        raise InputError("There is no site to add. Give --site NAME or --request FILE.")
    # Letter case does not tell folders apart on every file system.
    taken = {site.lower() for site in roster.sites} | {roster.coordinator, *roster.sites.values()}
    for site, key in named:
        _check_name(site)
        if taken & {site.lower(), _hex(key)}:
            raise InputError(f"'{site}' has the name or the key of another site. Give each site its own.")
        taken |= {site.lower(), _hex(key)}
    return dict(named)


def _check_name(site: str) -> None:
    if not re.fullmatch(kits.NAME, site) or site.lower() in (COORDINATOR, AUTHORITY, AUTHORITY_KEY, ROSTER):
        raise InputError(
            f"{site!r} cannot name a site. Use up to 64 letters, digits, dots, dashes and underscores, "
            f"and not '{COORDINATOR}'."
        )


def _read_request(path: Path) -> tuple[str, Ed25519PublicKey]:
    try:
        asking = x509.load_pem_x509_csr(path.read_bytes())
        if asking.is_signature_valid and isinstance(key := asking.public_key(), Ed25519PublicKey):
            return kits.party_name(asking.subject), key
    except (OSError, ValueError):
        pass
    raise InputError(f"{path} is not a site's request. Give the {REQUEST} that `fedids federation request` wrote.")


def _admit(folder: Path, roster: Roster, keys: Keys) -> Roster:
    public = {name: _hex(key) for name, key in keys.items()}
    _issue(folder, public, DAYS)
    for name, key in keys.items():
        if isinstance(key, Ed25519PrivateKey):
            _write_own(folder / name, name, key)
    public.pop(COORDINATOR, None)
    return _publish(folder, roster.model_copy(update={"sites": roster.sites | public}))


def _issue(folder: Path, keys: Mapping[str, str], days: int) -> None:
    signer = kits.read_key(folder / AUTHORITY_KEY)
    authority = kits.read_certificate(folder / AUTHORITY)
    for name, key in keys.items():
        # A site's certificate is no good for listening, so no site can pose as the coordinator.
        use = ExtendedKeyUsageOID.SERVER_AUTH if name == COORDINATOR else ExtendedKeyUsageOID.CLIENT_AUTH
        certificate = (
            _certificate(_subject(name, key), Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)), days)
            .issuer_name(authority.subject)
            .add_extension(x509.ExtendedKeyUsage([use]), critical=True)
        )
        (folder / name).mkdir(0o700, exist_ok=True)
        write_atomically(folder / name / CERTIFICATE, certificate.sign(signer, None).public_bytes(Encoding.PEM))
        write_atomically(folder / name / AUTHORITY, authority.public_bytes(Encoding.PEM))


def _publish(folder: Path, roster: Roster) -> Roster:
    text = roster.model_dump_json(indent=2) + "\n"
    for kit in (*(folder / name for name in (COORDINATOR, *roster.sites)), folder):
        if kit.is_dir():
            write_atomically(kit / ROSTER, text)
    return roster


def _certificate(subject: x509.Name, key: Ed25519PublicKey, days: int) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return x509.CertificateBuilder(
        subject_name=subject,
        public_key=key,
        serial_number=x509.random_serial_number(),
        # Clocks differ.
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=days),
    )


def _subject(name: str, key: str) -> x509.Name:
    """FLARE knows a party by its common name. With the key there, a name that is used again revives no old kit."""
    return x509.Name(
        [x509.NameAttribute(NameOID.ORGANIZATION_NAME, name), x509.NameAttribute(NameOID.COMMON_NAME, key)]
    )


def _hex(key: Key) -> str:
    return (key.public_key() if isinstance(key, Ed25519PrivateKey) else key).public_bytes_raw().hex()


def _make_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists, and keys are never overwritten. Name a new folder.")
    folder.mkdir(0o700, parents=True, exist_ok=True)


def _write_own(folder: Path, name: str, key: Ed25519PrivateKey) -> None:
    """The files of a kit that belong to its party alone, and that no later command replaces."""
    _write_key(folder / KEY, key)
    if name != COORDINATOR:
        write_atomically(folder / POLICY, Policy().as_toml())


def _write_key(path: Path, key: Ed25519PrivateKey) -> None:
    write_atomically(path, key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()), 0o600)
