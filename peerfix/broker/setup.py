"""A folder that holds a secured Mosquitto: its certificates, its members, and the last good site."""

import base64
import hashlib
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from filelock import FileLock

from peerfix.broker.addresses import Node
from peerfix.broker.certificates import issue
from peerfix.broker.credentials import Credentials
from peerfix.broker.members import AGENT_ROLES, Member, Register, Role
from peerfix.broker.watched_site import WatchedSite
from peerfix.formats.files import PRIVATE_FILE, PRIVATE_FOLDER, new_folder, write_secret
from peerfix.formats.site_file import load_site
from peerfix.formats.site_writing import format_site
from peerfix.shared.errors import InputError, quote, require_version
from peerfix.shared.names import is_id, not_an_id
from peerfix.shared.site import Site

FORMAT_VERSION = 2
MEMBERS_FILE, PASSWORDS_FILE, ACL_FILE, LAST_SITE_FILE = "members.json", "passwords", "acl", "served.toml"
CERTIFICATE_FILE, KEY_FILE, AUTHORITY_FILE = "broker.crt", "broker.key", "ca.crt"
FORGET_FILE = "forget.json"
KEEPER, CHECKER = "peerfix.keeper", "peerfix.check"  # no ids, so no member can have these names


class Setup:
    """`members.json` is the record; Mosquitto's password and access files are written from it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / MEMBERS_FILE).is_file():
            raise InputError("there is no broker set-up here; run `peerfix broker init`, or name it with --dir", folder)
        if not self.read().keeper_password:
            self.write_access_files()  # which also brings a set-up of version 1 up to date

    @classmethod
    def create(cls, folder: Path, site: str, hosts: Sequence[str], port: int, bind: str = "") -> "Setup":
        """Clients are told the first of `hosts`, and the certificate is good for all."""
        for host in (*hosts, *filter(None, [bind])):
            if not re.fullmatch(r"[A-Za-z0-9_.:-]{1,253}", host):
                raise InputError(f"{quote(host)} is not a host name or an IP address")
        certificates = issue(list(dict.fromkeys(hosts)))
        with new_folder(folder) as draft:
            for name, text in zip((AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE), certificates, strict=True):
                write_secret(draft / name, text)
            write_secret(draft / MEMBERS_FILE, _as_json(Register(FORMAT_VERSION, site, hosts[0], port, bind, {})))
        return cls(folder)

    def read(self) -> Register:
        """As it is now: other commands change it too."""
        path = self.folder / MEMBERS_FILE
        content = path.read_bytes()
        try:
            version = msgspec.json.decode(content, type=dict).get("version")
            require_version(FORMAT_VERSION if version == 1 else version, FORMAT_VERSION, "set-up", path)
            return msgspec.json.decode(content, type=Register)
        except ValueError as error:
            raise InputError(str(error), path) from None

    @property
    def url(self) -> str:
        register = self.read()
        return str(Node(True, register.host, register.port))

    @property
    def authority(self) -> str:
        return (self.folder / AUTHORITY_FILE).read_text()

    def site_file(self, given: Path | None = None) -> WatchedSite:
        """A set-up of version 1 names none. By the manual, it was made beside a site.toml."""
        register = self.read()
        stored = Path(os.path.normpath(self.folder.resolve() / (register.site_file or "../site.toml")))
        return WatchedSite(given or stored, register.site, insist=True)

    def last_good_site(self) -> Site | None:
        with suppress(InputError):
            return load_site(self.folder / LAST_SITE_FILE)
        return None

    def credentials_file(self, name: str) -> Path:
        return self.folder / "credentials" / f"{name}.toml"

    def add(self, names: Sequence[str], role: Role = "device", tracks: Sequence[str] = ()) -> list[Path]:
        """All of them or none. Returns their credentials files."""
        if tracks and len(names) != 1:
            raise InputError("--track is for one member at a time")
        passwords = {name: secrets.token_urlsafe(24) for name in names}
        with self._changing() as register:
            _require_free(register, [*names, *tracks], role, tracks)
            url, authority = self.url, self.authority
            (self.folder / "credentials").mkdir(PRIVATE_FOLDER, exist_ok=True)
            for name, password in passwords.items():
                Credentials(
                    broker=url,
                    username=name,
                    password=password,
                    ca=authority,
                    site=register.site,
                    replay_site=register.replay_site,  # for any role, as that may change
                ).save(self.credentials_file(name))
                register.members[name] = Member(role, _hash(password), list(tracks))
        return [self.credentials_file(name) for name in names]

    def set_role(self, name: str, role: Role, tracks: Sequence[str] = ()) -> None:
        """The password stays."""
        with self._changing() as register:
            member = self._member(register, name)
            member.tracks = []
            _require_free(register, tracks, role, tracks)
            member.role, member.tracks = role, list(tracks)

    def revoke(self, name: str) -> None:
        with self._changing() as register:
            self._member(register, name)
            del register.members[name]
        self.credentials_file(name).unlink(missing_ok=True)

    def adopt_site(self, site: Site, path: Path) -> None:
        """Keep it as the last good one, and let its anchors host its devices."""
        write_secret(self.folder / LAST_SITE_FILE, format_site(site, secrets=True))
        stored = os.path.relpath(path.parent.resolve() / path.name, self.folder.resolve())
        facts = stored, list(site.anchors), list(site.devices)
        before = self.read()
        if facts != (before.site_file, before.anchors, before.devices):
            with self._changing() as register:
                register.site_file, register.anchors, register.devices = facts

    def write_access_files(self) -> None:
        with self._changing():
            pass

    def _member(self, register: Register, name: str) -> Member:
        if name not in register.members:
            raise InputError(f"{quote(name)} is no member; these are: {', '.join(register.members)}", self.folder)
        return register.members[name]

    @contextmanager
    def _changing(self) -> Iterator[Register]:
        """Locked, or one command could bring back a member that another has just revoked."""
        with FileLock(self.folder / "lock", mode=PRIVATE_FILE):
            register = self.read()
            yield register
            register.version, register.check_password = FORMAT_VERSION, secrets.token_urlsafe(24)
            register.keeper_password = register.keeper_password or secrets.token_urlsafe(24)
            # The passwords come after the access list, so that the check's login proves both.
            write_secret(self.folder / ACL_FILE, "\n".join(_access_list(register)))
            write_secret(self.folder / PASSWORDS_FILE, _passwords(register))
            write_secret(self.folder / MEMBERS_FILE, _as_json(register))


def _require_free(register: Register, ids: Sequence[str], role: Role, tracks: Sequence[str]) -> None:
    if tracks and role not in AGENT_ROLES:
        raise InputError("only a device or a bridge can speak for others")
    owners, given = register.owners(), set()
    for id_ in ids:
        if not is_id(id_):
            raise InputError(not_an_id(id_))
        if owner := owners.get(id_.lower()):
            ways = f"`peerfix broker role {owner} ROLE` changes its role, `peerfix broker revoke {owner}` frees it"
            raise InputError(f"{id_} belongs to {owner} already; {ways}")
        if id_.lower() in given:
            raise InputError(f"{id_} is given twice")
        given.add(id_.lower())


def _access_list(register: Register) -> Iterator[str]:
    rules = {name: (access.read, access.write) for name in register.members for access in [register.access(name)]}
    for name, (read, write) in (rules | {KEEPER: register.keeper_rules()}).items():
        yield f"user {name}"
        yield from (f"topic read {topic_filter}" for topic_filter in read)
        yield from (f"topic write {topic_filter}" for topic_filter in write)
        yield ""


def _passwords(register: Register) -> str:
    hashes = {name: member.password_hash for name, member in register.members.items()}
    hashes |= {KEEPER: _hash(register.keeper_password), CHECKER: _hash(register.check_password)}
    return "".join(f"{name}:{password_hash}\n" for name, password_hash in hashes.items())


def _as_json(register: Register) -> str:
    return msgspec.json.format(msgspec.json.encode(register)).decode()


def _hash(password: str) -> str:
    """As `mosquitto_passwd` writes it. Few rounds are enough, as the password is 192 random bits."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, 101)
    return f"$7$101${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
