"""Which of the devices that ESPresense reports are tracked without being listed, by its companion's rules."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from peerfix.shared.names import without_key


@dataclass(frozen=True)
class DevicePatterns:
    """Shell patterns in any letter case. A whole key is held as its fingerprint."""

    track_ids: tuple[str, ...] = ()
    track_names: tuple[str, ...] = ()
    ignore_ids: tuple[str, ...] = ()
    ignore_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for field in ("track_ids", "ignore_ids"):
            object.__setattr__(self, field, tuple(map(without_key, getattr(self, field))))

    @property
    def track_any(self) -> bool:
        return bool(self.track_ids or self.track_names)

    def ignores(self, device: str, name: str) -> bool:
        ids = (device, without_key(device))
        return _any_fits(self.ignore_ids, *ids) or _any_fits(self.ignore_names, name)

    def tracks(self, device: str, name: str) -> bool:
        # The companion's wildcards stop at a slash, and ours would not.
        if re.search(r"[/\\]", name):
            by_name = name.lower() in map(str.lower, self.track_names)
        else:
            by_name = _any_fits(self.track_names, name)
        return (by_name or _any_fits(self.track_ids, device, without_key(device))) and not self.ignores(device, name)


def is_pattern(text: str) -> bool:
    return re.search(r"[*?\[]", text) is not None


def _any_fits(patterns: tuple[str, ...], *texts: str) -> bool:
    return any(fnmatchcase(text.lower(), pattern.lower()) for pattern in patterns for text in texts if text.strip())
