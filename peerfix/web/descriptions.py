"""A site as the page gets it. No identity resolving key is ever part of that."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from peerfix.formats.site_file import ENTRY_KEYS
from peerfix.shared.keys import public_identities, public_name, public_patterns
from peerfix.shared.site import Site

Description = dict[str, Any]
SourceOf = Callable[[str], str]
"""From an image's name to its address."""


def describe_for_editing(site: Site, source_of: SourceOf) -> Description:
    """As the site file states it, with each key as its fingerprint."""
    described: Description = {
        "name": site.name,
        "bounds": site.bounds,
        "measured": site.measured,
        "away_after": site.away_after,
        "espresense": {key: public_patterns(patterns) for key, patterns in asdict(site.espresense).items()},
        **asdict(site.plan),
    }
    for section in ENTRY_KEYS:  # as lists, since a page's objects would reorder ids that are numbers
        described[section] = [{"id": name, **asdict(member)} for name, member in getattr(site, section).items()]
    for picture in (described, *described["floors"]):
        picture["source"] = picture["image"] and source_of(picture["image"])
    for member in (*described["anchors"], *described["devices"]):
        member["identities"] = public_identities(member["identities"])
        member["name"] = public_name(member["name"])
    return described


def describe_for_viewing(site: Site, source_of: SourceOf) -> Description:
    """As the agents take it, and without identities."""
    anchors = {name: replace(site.anchors[name], x=x, y=y) for name, (x, y) in site.places.items()}
    effective = replace(site, bounds=site.area if site.measured else None, anchors={**site.anchors, **anchors})
    described = describe_for_editing(effective, source_of)
    del described["espresense"]
    for picture in (described, *described["floors"]):
        picture["image_bounds"] = picture["image_bounds"] or site.bounds
    for member in (*described["anchors"], *described["devices"]):
        del member["identities"]
    return described
