"""The one file with which a device, a viewer or a replay reaches a secured broker."""

import tomllib
from pathlib import Path

import msgspec
import tomlkit

from peerfix.formats.files import write_secret
from peerfix.shared.errors import InputError

FORMAT_VERSION = 1
_MAX_BYTES = 1 << 20


class Credentials(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: int = FORMAT_VERSION
    broker: str
    username: str
    password: str
    ca: str = ""
    """PEM. Only this authority is trusted; if empty, the system's are."""
    site: str = ""
    """The name of the site that the broker was set up for."""
    replay_site: str = ""
    """For a replay: the one site name under which the broker lets it publish."""

    def __repr__(self) -> str:
        return f"Credentials({self.username!r})"

    def save(self, path: Path) -> None:
        table = {key: value for key, value in msgspec.structs.asdict(self).items() if value}
        table["ca"] = tomlkit.string(f"\n{self.ca}", multiline=True)
        write_secret(path, f"# A secret: it lets {self.username} onto the broker.\n{tomlkit.dumps(table)}")


def load_credentials(path: Path) -> Credentials:
    """Errors name the place of a fault, and never the text there."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            credentials = msgspec.convert(tomllib.loads(file.read(_MAX_BYTES)), Credentials)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not a credentials file: {error}", path) from None
    if credentials.version != FORMAT_VERSION:
        raise InputError("this credentials file is of a newer format; upgrade peerfix", path)
    if credentials.password and not credentials.username:
        raise InputError("there is a password, but the username is empty", path)
    return credentials
