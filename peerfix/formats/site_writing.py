"""Writing a whole site file. `site_editing` changes one that a user wrote."""

from dataclasses import asdict
from typing import Any

import tomlkit

from peerfix.formats.site_file import ENTRY_KEYS, FORMAT_VERSION
from peerfix.shared.keys import public_identities, public_name, public_patterns
from peerfix.shared.site import Bounds, Site


def _entry(values: dict[str, Any]) -> dict[str, Any]:
    """As TOML wants it: nothing for what is absent, x and y first, and bounds as two corners."""
    ordered = {key: values[key] for key in sorted(values, key=lambda key: key not in ("x", "y"))}
    return {
        key: value.corners if isinstance(value, Bounds) else value
        for key, value in ordered.items()
        if value not in (None, (), "") and (key, value) != ("rssi_offset", 0)
    }


def format_site(site: Site, secrets: bool = False) -> str:
    """Identity resolving keys become fingerprints unless they are asked for, since recordings get passed around."""
    top = {"version": FORMAT_VERSION, "name": site.name, "bounds": site.bounds, "away_after": site.away_after}
    document = _entry(top | asdict(site.plan))
    for section in ENTRY_KEYS:
        for name, member in getattr(site, section).items():
            values = asdict(member)
            if "identities" in values and not secrets:
                values["identities"] = tuple(public_identities(member.identities))
                values["name"] = public_name(member.name)
            document.setdefault(section, {})[name] = _entry(values)
    if patterns := _entry(asdict(site.espresense)):
        document["espresense"] = {key: public_patterns(listed) for key, listed in patterns.items()}
    return tomlkit.dumps(document)
