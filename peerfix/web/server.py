"""The map's HTTP server."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from socket import gethostname

from aiohttp import web

from peerfix.broker.reconnect import follow_topics
from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker
from peerfix.shared.errors import InputError
from peerfix.shared.tasks import alongside
from peerfix.web.frames import Frames
from peerfix.web.guard import add_headers, guard, is_loopback
from peerfix.web.hooks import Hooks
from peerfix.web.mark_routes import MarkRoutes
from peerfix.web.requests import explain_refusals
from peerfix.web.site_routes import SiteRoutes
from peerfix.web.watcher import Watcher

_STATIC = Path(__file__).with_name("static")
_CONNECT_WAIT = 1.0  # s, so that a replay's first messages are not missed


async def _page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / "index.html")


def _application(feed: SiteFeed, broker: Broker, hooks: Hooks, watcher: Watcher, token: str | None) -> web.Application:
    site, marks = SiteRoutes(feed, guarded=token is not None), MarkRoutes(feed, broker, hooks)
    frames = Frames(feed, hooks, watcher, marks, site.source_of)
    application = web.Application(middlewares=[guard(token), explain_refusals])
    application.on_response_prepare.append(add_headers)
    application.add_routes([web.get("/", _page), web.static("/static", _STATIC)])
    application.add_routes([*frames.routes, *site.routes, *marks.routes])
    return application


@asynccontextmanager
async def serving_map(feed: SiteFeed, broker: Broker, hooks: Hooks, host: str, port: int) -> AsyncIterator[str]:
    """Serve for as long as the block runs, and yield the address to open.

    That holds a token beyond loopback, and wherever the map could edit the fleet's site under its login.
    """
    token = secrets.token_urlsafe(24) if (feed.served and broker.has_login) or not is_loopback(host) else None
    watcher, connected = Watcher(hooks.topic_site or feed.site.topic_name, hooks.replay), asyncio.Event()
    runner = web.AppRunner(_application(feed, broker, hooks, watcher, token), access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(f"the map cannot listen on {host}:{port}: {error.strerror}; try --map-port 0") from None
        following = follow_topics(broker, watcher.topics, watcher.receive, connected, watcher.note_trouble)
        async with alongside(following, "broker"):
            with suppress(TimeoutError):
                async with asyncio.timeout(_CONNECT_WAIT):
                    await connected.wait()
            name = gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            yield f"http://{name}:{runner.addresses[0][1]}/" + (f"?token={token}" if token else "")
    finally:
        await runner.cleanup()
