"""The routes by which the page says where a device is: to its agent, or as a survey's truth."""

from aiohttp import web
from msgspec import Struct

from peerfix.broker.site_feed import SiteFeed
from peerfix.broker.transport import Broker
from peerfix.services.marking import send_mark
from peerfix.shared.clock import elapsed
from peerfix.shared.errors import InputError
from peerfix.shared.messages import Coordinate, Id
from peerfix.shared.site import Point
from peerfix.web.hooks import Hooks
from peerfix.web.requests import read_json

_LATE_AFTER = 6.0  # s since the frame that the page showed when it was clicked
_MARKS_SHOWN = 500


class _Click(Struct, kw_only=True):
    stamp: float
    x: Coordinate | None = None
    y: Coordinate | None = None
    floor: Id | None = None
    undo: bool = False


class _Mark(_Click):
    device: Id
    room: Id | None = None


class MarkRoutes:
    def __init__(self, feed: SiteFeed, broker: Broker, hooks: Hooks) -> None:
        self._feed, self._broker, self._hooks = feed, broker, hooks

    @property
    def routes(self) -> list[web.RouteDef]:
        return [web.post("/mark", self._mark), web.post("/survey", self._survey)]

    @property
    def why_no_marks(self) -> str:
        return "A replay takes only the marks in its recording." if self._hooks.replay else ""

    def describe_survey(self) -> dict[str, object] | None:
        surveyor, journal = self._hooks.surveyor, self._hooks.journal
        if not (surveyor and journal):
            return None
        marks = journal.truth_of(surveyor)
        only_floor = next(iter(self._feed.site.floors), None)
        shown = [{"x": x, "y": y, "floor": floor or only_floor} for x, y, floor in marks[-_MARKS_SHOWN:]]
        return {"surveyor": surveyor, "count": len(marks), "marks": shown}

    async def _mark(self, request: web.Request) -> web.Response:
        mark = await read_json(request, _Mark)
        if self._hooks.replay:
            raise InputError("this is a replay")
        place = self._place_of(mark)
        site = self._feed.site
        await send_mark(self._broker, site, mark.device, room=mark.room, place=place, floor=mark.floor, undo=mark.undo)
        return web.Response()

    async def _survey(self, request: web.Request) -> web.Response:
        click, surveyor, journal = await read_json(request, _Click), self._hooks.surveyor, self._hooks.journal
        if not (surveyor and journal):
            raise InputError("no survey is being recorded")
        if place := self._place_of(click):
            journal.add_truth(surveyor, *place, click.floor)
        elif not (click.undo and journal.undo_truth(surveyor)):
            raise InputError("there is no mark to take back")
        return web.Response()

    def _place_of(self, click: _Click) -> Point | None:
        """Refuses a click that waited for a frozen map, since it says where somebody was and not where they are."""
        if not 0 <= elapsed() - click.stamp <= _LATE_AFTER:
            raise InputError("that arrived too late; try again")
        if click.x is None or click.y is None:
            return None
        if not self._feed.site.area.contains(click.x, click.y):
            raise InputError("that is outside the site's bounds")
        return click.x, click.y
