"""The map's HTTP and WebSocket server."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from socket import gethostname
from typing import Annotated

import msgspec
from aiohttp import WSMsgType, web

from peerfix.broker.link import Broker
from peerfix.broker.reconnect import follow_topics
from peerfix.formats.site_writing import Drawing, format_site, redraw
from peerfix.shared import messages
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError, PeerfixError
from peerfix.shared.names import IRK_PREFIX
from peerfix.shared.site import Site
from peerfix.shared.tasks import alongside
from peerfix.web.frames import Frames, Wishes
from peerfix.web.guard import add_headers, guard, is_loopback

_STATIC = Path(__file__).with_name("static")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".svg")
_FRAME_EVERY = 0.5  # s


class SetPace(msgspec.Struct, tag="pace"):
    paused: bool
    speed: Annotated[float, msgspec.Meta(gt=0, le=1000)]


class Mark(msgspec.Struct, tag="mark"):
    x: float
    y: float


@dataclass(frozen=True, kw_only=True)
class Hooks:
    """What the command that shows the map hands it."""

    site_file: Path | None = None
    """For the floor-plan images beside it, and to keep its comments when it is redrawn."""
    topic_site: str | None = None
    clock: Callable[[], float] = elapsed
    replay: Callable[[], dict[str, object]] | None = None
    set_pace: Callable[[SetPace], None] | None = None
    surveyor: str | None = None
    mark: Callable[[float, float], None] | None = None


class _Map:
    def __init__(self, site: Site, hooks: Hooks) -> None:
        self._site, self._hooks = site, hooks
        self._text = hooks.site_file.read_text(encoding="utf-8-sig") if hooks.site_file else format_site(site)
        self.frames = Frames(hooks.clock)
        self.connected = asyncio.Event()

    async def page(self, _: web.Request) -> web.FileResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def site(self, _: web.Request) -> web.Response:
        """Without identities: the page needs none, and some are secrets."""
        site = self._site
        described = {
            "name": site.name,
            "bounds": site.bounds,
            "anchors": {name: {"x": of.x, "y": of.y, "floor": of.floor} for name, of in site.anchors.items()},
            "rooms": {name: asdict(room) for name, room in site.rooms.items()},
            "floors": {name: asdict(plan) for name, plan in site.floors.items()},
            "floorOrder": list(site.floors),
            "plan": asdict(site.plan),
            "surveyor": self._hooks.surveyor,
        }
        return web.json_response(described)

    async def image(self, request: web.Request) -> web.FileResponse:
        name, file = self._site.floors.get(request.query.get("floor", ""), self._site.plan).image, self._hooks.site_file
        if not (file and name.lower().endswith(_IMAGES)):
            raise web.HTTPNotFound
        return web.FileResponse(file.parent / name)

    async def redrawn(self, request: web.Request) -> web.Response:
        if IRK_PREFIX in self._text.lower() and not is_loopback(request.remote):
            raise web.HTTPForbidden(
                text="This site file holds secret keys, so it can only be saved on the map's own machine."
            )
        try:
            return web.Response(text=redraw(self._text, msgspec.json.decode(await request.read(), type=Drawing)))
        except (ValueError, RecursionError, InputError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None

    async def live(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(max_msg_size=4096, compress=False, timeout=1)
        await socket.prepare(request)
        wishes, since = Wishes(), self.frames.count

        async def send() -> None:
            nonlocal since
            frame, since = self.frames.frame(wishes, since), self.frames.count
            frame |= {"replay": self._hooks.replay and self._hooks.replay(), "broker": self.connected.is_set()}
            await socket.send_str(msgspec.json.encode(frame).decode())

        async def keep_sending() -> None:
            while True:
                await send()
                await asyncio.sleep(_FRAME_EVERY)

        with suppress(ConnectionError):
            async with alongside(keep_sending(), "frames"):
                async for request_ in socket:
                    try:
                        asked = (
                            msgspec.json.decode(request_.data, type=Wishes | SetPace | Mark)
                            if request_.type is WSMsgType.TEXT
                            else None
                        )
                        wishes = asked if isinstance(asked, Wishes) else wishes
                        await self._obey(asked, socket)
                    except (ValueError, RecursionError, PeerfixError) as error:
                        await socket.send_json({"notice": str(error)})
                    await send()
        return socket

    async def _obey(self, asked: object, socket: web.WebSocketResponse) -> None:
        hooks = self._hooks
        if isinstance(asked, SetPace) and hooks.set_pace:
            hooks.set_pace(asked)
        elif isinstance(asked, Mark) and hooks.mark:
            if not self._site.bounds.contains(asked.x, asked.y):
                raise InputError("Not marked: that is outside the site's bounds.")
            hooks.mark(asked.x, asked.y)
            await socket.send_json({"marked": [asked.x, asked.y]})


@asynccontextmanager
async def serving_map(site: Site, broker: Broker, hooks: Hooks, host: str, port: int) -> AsyncIterator[str]:
    """Serve for as long as the block runs, and yield the address to open. Beyond loopback it holds a token."""
    state = _Map(site, hooks)
    token = None if is_loopback(host) else secrets.token_urlsafe(24)
    app = web.Application(middlewares=[guard(token)], client_max_size=4 << 20)
    app.on_response_prepare.append(add_headers)
    gets = {"/": state.page, "/site": state.site, "/image": state.image, "/live": state.live}
    app.add_routes(
        [
            *(web.get(*route) for route in gets.items()),
            web.post("/site.toml", state.redrawn),
            web.static("/static", _STATIC),
        ]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(f"the map cannot listen on {host}:{port}: {error.strerror}; try --map-port 0") from None
        topics = f"{messages.ROOT}/{hooks.topic_site or site.topic_name}/#"
        async with alongside(follow_topics(broker, [topics], state.frames.receive, state.connected), "broker"):
            with suppress(TimeoutError):  # so that a replay's first messages are not missed
                async with asyncio.timeout(1):
                    await state.connected.wait()
            name = gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
            yield f"http://{name}:{runner.addresses[0][1]}/" + (f"?token={token}" if token else "")
    finally:
        await runner.cleanup()
