"""Serving a site file on a broker that `peerfix broker` does not secure."""

import asyncio
import logging
from pathlib import Path
from secrets import token_hex

from peerfix.broker.mqtt import MqttBroker
from peerfix.broker.served import MAX_SERVED_BYTES, PUBLIC, Edit, site_topic
from peerfix.broker.site_client import ask_keeper
from peerfix.broker.site_keeper import SiteKeeper
from peerfix.broker.watched_site import WatchedSite, picture_names
from peerfix.shared.errors import BrokerError, InputError
from peerfix.shared.names import is_secret
from peerfix.shared.site import Site

_ECHO_WAIT = 10.0  # s
_log = logging.getLogger(__name__)


async def publish_site(broker: MqttBroker, path: Path, guarded: bool) -> SiteKeeper | None:
    """Returns what can go on serving it; None on a `peerfix broker`, where it replaces that machine's file instead."""
    file = WatchedSite(path, broker.site_name)
    site = file.load()
    topic, echoed = site_topic(site.topic_name, PUBLIC), asyncio.Event()
    client_id = f"peerfix-publish-{token_hex(4)}"
    async with broker.connect(client_id, lambda *_: echoed.set(), on_retained=lambda *_: None) as session:
        await session.require()
        if session.access:
            await _replace_kept_file(broker, file, site)
            return None
        if guarded and (not broker.has_login or await broker.admits_strangers()):
            raise InputError(f"{broker} lets anybody in, so it gets no keys and takes no edits; leave out --guarded")
        keeper = SiteKeeper(file, site, guarded=True) if guarded else open_keeper(file, site)
        await session.subscribe([topic])
        await keeper.publish(session)
        try:
            await asyncio.wait_for(echoed.wait(), _ECHO_WAIT)
        except TimeoutError:
            raise BrokerError(f"{broker} did not take the site; this login must write and read {topic}") from None
    return keeper


def open_keeper(file: WatchedSite, site: Site) -> SiteKeeper:
    """For a broker on which anybody may read and write the site's topics."""
    members = (*site.anchors.values(), *site.devices.values())
    if any(is_secret(identity) for member in members for identity in member.identities):
        _log.warning("%s holds keys, which are not served here; anchors need a copy of it to know phones", file.path)
    return SiteKeeper(file, site, guarded=False)


async def _replace_kept_file(broker: MqttBroker, file: WatchedSite, site: Site) -> None:
    beside = {name: file.path.parent / name for name in picture_names(site)}
    pictures = {
        name: path.read_bytes()
        for name, path in beside.items()
        if path.name == name and path.is_file() and path.stat().st_size <= MAX_SERVED_BYTES
    }
    kept = await ask_keeper(broker, site.topic_name, Edit())
    edit = Edit(text=file.read().text, revision=kept.revision, pictures=pictures)
    await ask_keeper(broker, site.topic_name, edit)
