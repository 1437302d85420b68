"""A folder that holds a secured Mosquitto: its certificates, its members, and what each may do."""

import base64
import hashlib
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import msgspec

from peerfix.broker.certificates import issue
from peerfix.broker.credentials import Credentials
from peerfix.formats.files import new_folder, write_secret
from peerfix.shared import messages
from peerfix.shared.errors import InputError, quote, require_version
from peerfix.shared.names import is_id, not_an_id

FORMAT_VERSION = 1
MEMBERS_FILE, PASSWORDS_FILE, ACL_FILE = "members.json", "passwords", "acl"
CERTIFICATE_FILE, KEY_FILE, AUTHORITY_FILE = "broker.crt", "broker.key", "ca.crt"
Role = Literal["device", "viewer", "replay", "homeassistant", "gateway", "bridge"]


class Member(msgspec.Struct):
    role: Role
    password_hash: str
    tracks: list[str] = []


class _Roll(msgspec.Struct):
    version: int
    site: str
    host: str
    port: int
    bind: str
    members: dict[str, Member]


class Setup:
    """`members.json` is the record; Mosquitto's password and access files are written from it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / MEMBERS_FILE
        if not path.is_file():
            raise InputError("there is no broker set-up here; run `peerfix broker init`, or name it with --dir", folder)
        try:
            self.roll = msgspec.json.decode(path.read_bytes(), type=_Roll)
        except ValueError as error:
            raise InputError(str(error), path) from None
        require_version(self.roll.version, FORMAT_VERSION, "set-up", path)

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
            write_secret(draft / MEMBERS_FILE, _as_json(_Roll(FORMAT_VERSION, site, hosts[0], port, bind, {})))
        folder.chmod(0o700)
        return cls(folder)

    @property
    def url(self) -> str:
        host = self.roll.host
        return f"mqtts://{f'[{host}]' if ':' in host else host}:{self.roll.port}"

    def credentials_file(self, name: str) -> Path:
        return self.folder / "credentials" / f"{name}.toml"

    def add(self, name: str, role: Role = "device", tracks: Sequence[str] = ()) -> Path:
        """Returns the new member's credentials file."""
        for id_ in (name, *tracks):
            if not is_id(id_):
                raise InputError(not_an_id(id_))
            for other, member in self.roll.members.items():
                if id_.lower() in (taken.lower() for taken in (other, *member.tracks)):
                    raise InputError(f"{id_} belongs to {other} already; `peerfix broker revoke {other}` frees it")
        if tracks and role not in ("device", "bridge"):
            raise InputError("only a device or a bridge can speak for others")
        password = secrets.token_urlsafe(24)
        Credentials(
            broker=self.url,
            username=name,
            password=password,
            ca=(self.folder / AUTHORITY_FILE).read_text(),
            replay_site=self._replay_site if role == "replay" else "",
        ).save(self.credentials_file(name))
        self.roll.members[name] = Member(role, _hash(password), list(tracks))
        self._save()
        return self.credentials_file(name)

    def revoke(self, name: str) -> None:
        if self.roll.members.pop(name, None) is None:
            raise InputError(f"{quote(name)} is no member; these are: {', '.join(self.roll.members)}", self.folder)
        self._save()
        self.credentials_file(name).unlink(missing_ok=True)

    def write_access_files(self) -> None:
        members = self.roll.members
        write_secret(
            self.folder / PASSWORDS_FILE, "".join(f"{name}:{of.password_hash}\n" for name, of in members.items())
        )
        rules = (line for name, of in members.items() for line in (f"user {name}", *self._rules(name, of), ""))
        write_secret(self.folder / ACL_FILE, "\n".join(rules))

    @property
    def _replay_site(self) -> str:
        return f"{self.roll.site[:56]}-replay"

    def _save(self) -> None:
        self.write_access_files()
        write_secret(self.folder / MEMBERS_FILE, _as_json(self.roll))

    def _rules(self, name: str, member: Member) -> Iterator[str]:
        site = f"{messages.ROOT}/{self.roll.site}"
        if member.role == "viewer":
            yield f"topic read {messages.ROOT}/#"
        elif member.role == "replay":
            yield f"topic readwrite {messages.ROOT}/{self._replay_site}/#"
        elif member.role == "homeassistant":  # for `peerfix homeassistant`, and for Home Assistant itself
            yield from (f"topic read {site}/+/{kind}" for kind in (messages.POSITION, messages.STATUS))
            yield from (f"topic readwrite {root}/#" for root in (messages.HA_DISCOVERY, messages.HA_STATES))
        elif member.role == "gateway":
            yield from (f"topic readwrite {topic.partition('/')[0]}/#" for topic in messages.GATEWAY_TOPICS)
        else:
            if member.role == "bridge":
                yield from (f"topic read {topic}" for topic in messages.GATEWAY_TOPICS)
            for kind in (messages.STATE, messages.OBSERVATIONS, messages.STATUS, f"{messages.RADIO}/+"):
                yield f"topic read {site}/+/{kind}"
            for id_ in (name, *member.tracks):
                yield f"topic write {site}/{id_}/#"
                yield f"topic read {site}/+/{messages.HEARD}/{id_}"


def _as_json(roll: _Roll) -> str:
    return msgspec.json.format(msgspec.json.encode(roll)).decode()


def _hash(password: str) -> str:
    """As `mosquitto_passwd` writes it. Few rounds are enough, as the password is 192 random bits."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, 101)
    return f"$7$101${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"
