"""What the networks from `peerfix train` share: each is tied to the site in whose coordinates it learned."""

import json
import os
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from peerfix.models.runtime import Reloading, open_session, reading_model
from peerfix.shared.errors import require_version
from peerfix.shared.site import Site

_FORMAT_VERSION = 1


class SiteFacts(msgspec.Struct, kw_only=True):
    """What such a file holds beside its weights."""

    version: int = _FORMAT_VERSION
    site: str
    geometry: int

    def as_json(self) -> str:
        return msgspec.json.encode(self).decode()


_Facts = TypeVar("_Facts", bound=SiteFacts)


class SiteNetwork(Reloading, Generic[_Facts]):
    def __init__(self, path: str | os.PathLike[str], key: str, kind: type[_Facts], maker: str) -> None:
        """The facts lie under `key` in the file's metadata. `maker` is the command that an error names."""
        self._path = Path(path)
        with reading_model(self._path, maker) as model:
            self._session = open_session(model)
            stored = json.loads(self._session.get_modelmeta().custom_metadata_map[key])
            require_version(stored["version"], _FORMAT_VERSION, "model", self._path)
            self.facts = msgspec.convert(stored, kind)

    def require_site(self, site: Site) -> None:
        site.require_geometry(self.facts.geometry, self.facts.site, "model", "train", self._path)
