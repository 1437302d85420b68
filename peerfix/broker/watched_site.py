"""A site file that is followed for edits, and edited without overwriting somebody else's."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from peerfix.broker.errors import SiteChangedError
from peerfix.broker.served import Draft, digest
from peerfix.formats.files import replacing
from peerfix.formats.site_file import load_site, parse_site, read_site_text
from peerfix.shared.errors import InputError, quote
from peerfix.shared.site import PICTURE_SUFFIXES, Site

POLL_EVERY = 0.25  # s
_Stamp = list[tuple[int, int, int] | None]


def picture_names(site: Site) -> list[str]:
    plans = (site.plan, *site.floors.values())
    return list(dict.fromkeys(plan.image for plan in plans if plan.image.lower().endswith(PICTURE_SUFFIXES)))


class WatchedSite:
    def __init__(self, path: Path, name: str = "", insist: bool = False, check: bool = True) -> None:
        """`name` is taken by a file that has none. With `insist`, a file that has another is refused.

        Without `check`, a site that cannot be right is loaded, so that it can be repaired. It is never saved.
        """
        self.path, self._name, self._insist, self._check = path, name, insist, check
        self._pictures: list[str] = []
        self._loaded = self._seen = self._stamp()

    def exists(self) -> bool:
        return self.path.exists()

    def load(self) -> Site:
        self._loaded = self._stamp()
        site = self._named(load_site(self.path, check=self._check))
        self._pictures = picture_names(site)
        self._loaded[1:] = self._stamp()[1:]
        return site

    def has_changed(self) -> bool:
        """Since `load`. Only once it is the same at two calls in a row, since an editor may be halfway through."""
        before, self._seen = self._seen, self._stamp()
        return before == self._seen != self._loaded and not self.path.is_fifo()

    def read(self) -> Draft:
        text = read_site_text(self.path)
        return Draft(text, digest(text.encode()))

    def save(self, site_name: str, revision: str, text: str, pictures: Mapping[str, bytes]) -> None:
        """Raises `SiteChangedError` unless the file is at `revision`, and `InputError` for a broken or renamed site."""
        site = self._named(parse_site(text, self.path))
        require_name(site, site_name, self.path)
        if self.read().revision != revision:
            raise SiteChangedError("the site file has changed meanwhile, so nothing was saved; make the edit again")
        for name, content in pictures.items():
            target = self.path.parent / name
            if name not in picture_names(site) or target.name != name:
                raise InputError(f"{quote(name)} must be the plain file name of one of the site's floor plans")
            if target.exists() and target.read_bytes() != content:
                raise InputError(f"there is another {quote(name)} beside the site file; give the new one another name")
        for name, content in pictures.items():
            with replacing(self.path.parent / name) as draft:
                draft.write_bytes(content)
        with replacing(self.path) as draft:
            draft.write_bytes(text.encode())

    def _named(self, site: Site) -> Site:
        if self._name and not site.named:
            return replace(site, name=self._name, named=True)
        if self._insist:
            require_name(site, self._name, self.path)
        return site

    def _stamp(self) -> _Stamp:
        return [_stamp_of(path) for path in (self.path, *(self.path.parent / name for name in self._pictures))]


def _stamp_of(path: Path) -> tuple[int, int, int] | None:
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return facts.st_ino, facts.st_mtime_ns, facts.st_size


def require_name(site: Site, name: str, path: Path | None) -> None:
    if site.topic_name != name:
        raise InputError(f"the name must stay {name!r}, since the fleet's topics and permissions hold it", path)
