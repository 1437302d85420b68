"""A recording's copy of its site: without keys, and with the floor plans."""

import logging
import shutil
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath, PureWindowsPath

from peerfix.formats.archive import FOLDER, Archive
from peerfix.formats.files import PRIVATE_FOLDER, replacing, write_secret
from peerfix.formats.recording_folder import SITE_FILE
from peerfix.formats.site_editing import Edit, Remove, Set, edit_site, without_keys
from peerfix.formats.site_file import load_site, parse_site, read_site_text
from peerfix.formats.site_writing import format_site
from peerfix.shared.site import PICTURE_SUFFIXES, Plan, Site

FindPicture = Callable[[str], Path | None]
"""From what a site calls a floor plan to a file on this machine."""
_log = logging.getLogger(__name__)


def write_site(folder: Path, site: Site, site_file: Path | None = None, picture: FindPicture | None = None) -> None:
    """With `site_file`, its comments are kept."""
    text = without_keys(read_site_text(site_file), site.name) if site_file else format_site(site)
    site = replace(site, folder=site_file.parent) if site_file else site
    write_secret(folder / SITE_FILE, _with_plans(text, folder, site, picture))


def update_site(path: Path, site: Site, picture: FindPicture | None, until: float | None) -> None:
    """Bring a recording's site file up to `site`, so that old rows and new ones can both be replayed.

    Devices accumulate. If anything else differs, the old file is archived as valid `until`, unless that is None.
    """
    folder, stored_text = path.parent, read_site_text(path)
    stored = parse_site(stored_text, path, check=False)
    text = _with_plans(format_site(site), folder, site, picture)
    current = parse_site(text, path, check=False)
    if replace(stored, devices={}) == replace(current, devices={}):
        text = without_keys(stored_text, site.name)
    elif until is not None and _surroundings(stored) != _surroundings(current):
        Archive(folder).add_site(without_keys(stored_text, stored.name), until)
    if edits := list(_device_edits(parse_site(text, path, check=False), stored, current)):
        text = edit_site(text, edits, path, check=False)
    if text != stored_text:
        write_secret(path, text)


def _surroundings(site: Site) -> object:
    return site.bounds, site.anchors, site.rooms, list(site.floors)


def could_become(path: Path, site: Site) -> bool:
    """Whether `site` may be an edit of the one in this file, and not another place."""
    stored = load_site(path, check=False)
    same_name_and_anchor = stored.topic_name == site.topic_name and not stored.anchors.keys().isdisjoint(site.anchors)
    return same_name_and_anchor or stored.geometry == site.geometry


def _device_edits(written: Site, stored: Site, current: Site) -> Iterator[Edit]:
    """A device that has left the site stays listed, for its rows' sake, but gives up what others now go by."""
    wanted = {
        name: replace(device, identities=tuple(alias for alias in device.identities if not current.resolve(alias)))
        for name, device in stored.devices.items()
        if not current.resolve(name)
    } | dict(current.devices)
    yield from (Remove("devices", name) for name in written.devices if name not in wanted)
    for name, device in wanted.items():
        if written.devices.get(name) != device:
            values = {key: None if value in ("", ()) else value for key, value in asdict(device).items()}
            yield Set(("devices", name), values)


def _with_plans(text: str, folder: Path, site: Site, picture: FindPicture | None) -> str:
    """Copy the floor plans into `folder`, and return the site's text with the names that they have there."""
    plans: dict[tuple[str, ...], Plan] = {("floors", name): plan for name, plan in site.floors.items()}
    edits = []
    for keys, plan in {(): site.plan, **plans}.items():
        if not plan.image.lower().endswith(PICTURE_SUFFIXES):
            continue
        name = plan.image if _stays_inside(plan.image) else f"{'-'.join(('plan', *keys[1:]))}{Path(plan.image).suffix}"
        if name != plan.image:
            edits.append(Set((*keys, "image"), name))
        source = picture(plan.image) if picture else site.folder and site.folder / plan.image
        if source and source.is_file():
            (folder / name).parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
            with replacing(folder / name, private=True) as draft:
                shutil.copyfile(source, draft)
        elif not (folder / name).exists():
            _log.warning("the floor plan %s was not found, so the recording lacks it", plan.image)
    return edit_site(text, edits, check=False) if edits else text


def _stays_inside(name: str) -> bool:
    windows = PureWindowsPath(name)
    return not windows.anchor and ".." not in windows.parts and PurePosixPath(name).parts[0] != FOLDER
