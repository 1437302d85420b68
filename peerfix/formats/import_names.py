"""From the names in users' logs, and of the logs themselves, to ids."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from unicodedata import normalize

from peerfix.shared.errors import InputError, names_a_key, quote
from peerfix.shared.names import IRK_PREFIX, to_id
from peerfix.shared.site import Site


class Naming:
    def __init__(self, site: Site, renames: Mapping[str, str]) -> None:
        self._site, self._renames = site, renames
        self.members = {*site.anchors, *site.devices}
        """The site's, and every receiver that has been met."""
        self._spellings: dict[str, str] = {}
        self._files: dict[str, Path] = {}

    def id_of(self, name: str) -> str:
        name = self._renames.get(name, name)
        if member := self._site.resolve(name) or self._site.resolve(IRK_PREFIX + name):
            return member
        if names_a_key(name):  # an id is published, and a key is a secret
            return f"key-{sha256(name.lower().encode()).hexdigest()[:12]}"
        return self._site.resolve(to_id(name)) or to_id(name)

    def receiver(self, name: str) -> str:
        """Raises ValueError if two receivers would become one."""
        id_, spelling = self.id_of(name), normalize("NFC", name)
        deliberate = name in self._renames or self._site.resolve(name)
        if not deliberate and self._spellings.setdefault(id_, spelling) != spelling:
            raise ValueError(f"{quote(name)} and {quote(self._spellings[id_])} would share the id {id_}; use --rename")
        self.members.add(id_)
        return id_

    def receiver_of_file(self, path: Path, device: str | None) -> str:
        """Of a file that names none. Two files of one name may be two receivers or two days, so the user must say."""
        by_path = next((name for name in self._renames if Path(name) == path), None)
        name = by_path or device or Path(path.name.removesuffix(".gz")).stem
        named_by_user = by_path or device or self._site.resolve(name)
        if not named_by_user and (other := self._files.setdefault(name, path)) != path:
            choices = f"tell them apart with --rename {path}=ID, or give --device ID if they are one receiver's"
            raise InputError(f"this and {other} would both be the receiver {quote(name)}; {choices}", path)
        try:
            return self.receiver(name)
        except ValueError as error:
            raise InputError(str(error), path) from None
