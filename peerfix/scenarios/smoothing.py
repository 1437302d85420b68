"""Tracks with hindsight: learn from the whole recording, then play it forwards and backwards on that map.

A filter trails the device, and one that runs backwards trails it the other way. Their mean does neither,
and rests on twice the readings.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

from msgspec import structs

from peerfix.agents.core import TICK
from peerfix.agents.methods.base import Method, to_millimetres
from peerfix.agents.methods.learned import Learned
from peerfix.broker.transport import Broker
from peerfix.formats.calibration_file import Calibration
from peerfix.formats.marks import TimedMark
from peerfix.formats.recording import Recording
from peerfix.models.layout import layout_of
from peerfix.scenarios.replay import play
from peerfix.scenarios.shards import AgentSettings
from peerfix.shared.lessons import Lessons
from peerfix.shared.messages import Fix
from peerfix.shared.site import Site

_NARROWER = 0.85  # the two passes share the errors of the map
_REACH = 2  # ticks either way, over which a track is averaged


def taught(method: Method, site: Site, lessons: Lessons) -> Calibration:
    """What the default method was given, and what it then learned."""
    given = cast(Learned, method).calibration
    earlier = {f"given-{name}"[:64]: lesson for name, lesson in given.lessons_for(site).items()} if given else {}
    return Calibration(site.name, {**earlier, **lessons})


async def play_smoothly(
    recording: Recording,
    settings: AgentSettings,
    broker: Broker,
    on_tick: Callable[[float, list[Fix]], None],
    *,
    processes: int = 1,
) -> Lessons:
    """Like `play`, but `on_tick` gets the smoothed fixes, and only after all the passes."""

    async def tracks(played: Recording, method: Method) -> tuple[dict[str, list[Fix]], Lessons]:
        by_device = defaultdict(list)

        def keep(_: float, fixes: list[Fix]) -> None:
            for fix in fixes:
                by_device[fix.device].append(fix)

        return by_device, await play(played, settings._replace(method=method), broker, keep, processes=processes)

    forwards, lessons = await tracks(recording, settings.method)
    method = cast(Learned, settings.method)
    if lessons:
        method = replace(method, calibration=taught(method, recording.site, lessons), learning=False)
        forwards, _ = await tracks(recording, method)
    backwards, _ = await tracks(_reversed(recording), method)
    fixes = [fix for device, track in forwards.items() for fix in _join(recording, track, backwards[device])]
    for now, batch in groupby(sorted(fixes, key=lambda fix: (fix.time, fix.device)), lambda fix: fix.time):
        on_tick(now, list(batch))
    return lessons


def _reversed(recording: Recording) -> Recording:
    rows = recording.log.rows.where(slice(None, None, -1))
    marks: list[TimedMark] = []
    for timed in recording.marks:
        if not timed.mark.undo:
            marks.append(timed._replace(time=-timed.time))
        elif own := [earlier for earlier in marks if earlier.device == timed.device]:
            marks.remove(own[-1])
    # Each site held until a time, and backwards it holds until the end of the one before it.
    ends, sites = [until for until, _ in recording.earlier_sites], [site for _, site in recording.earlier_sites]
    sites.append(recording.site)
    earlier = [(-end, site) for end, site in zip(ends[::-1], sites[::-1], strict=False)]
    played = replace(recording, site=sites[0], earlier_sites=earlier, marks=marks[::-1], truth=None)
    return played.with_rows(rows._replace(time=-rows.time))


def _join(recording: Recording, forwards: Sequence[Fix], backwards: Sequence[Fix]) -> list[Fix]:
    """A fix for each forward one, and for the moments just before the device was first heard."""
    later = {-fix.time - TICK: fix for fix in backwards}  # each stands for the second that follows it
    earlier = {fix.time: fix for fix in forwards}
    for time, fix in later.items():
        if time not in earlier and not fix.age and time >= recording.log.span[0] - TICK:
            earlier[time] = structs.replace(fix, time=time)
    times = sorted(earlier)
    joined = []
    for time in times:
        near = times[bisect_left(times, time - _REACH) : bisect_left(times, time + _REACH + 0.5)]
        pair = [earlier[time], *([later[time]] if time in later else [])]
        around = [fix for moment in near for fix in (earlier[moment], later.get(moment)) if fix]
        joined.append(structs.replace(_merge(recording.site_at(time), pair, around), time=time, age=earlier[time].age))
    return joined


def _merge(site: Site, pair: list[Fix], around: list[Fix]) -> Fix:
    """The room of the surer of the pair, and the mean place of the freshest fixes around it."""
    freshest = min(fix.age for fix in pair) + TICK
    votes: defaultdict[tuple[str | None, str | None], float] = defaultdict(float)
    for fix in around:
        votes[fix.floor, fix.room] += (fix.room_probability or 0.5) * (fix.age <= freshest)
    best = max(pair, key=lambda fix: (fix.age <= freshest, votes[fix.floor, fix.room]))
    placed = [
        (fix.x, fix.y, fix.radius95**-2)
        for fix in around
        if fix.x is not None and fix.y is not None and fix.radius95 and fix.floor == best.floor and fix.age <= freshest
    ]
    if not (placed and best.radius95):
        return best
    total = sum(weight for *_, weight in placed)
    x, y = to_millimetres(site, (sum(x * w for x, _, w in placed) / total, sum(y * w for _, y, w in placed) / total))
    layout = layout_of(site)
    if (
        layout.rooms[layout.zone_at(layout.floor_number(best.floor), x - layout.origin[0], y - layout.origin[1])]
        != best.room
    ):
        return best
    return structs.replace(best, x=x, y=y, radius95=round(_NARROWER * math.sqrt(len(placed) / total), 2))
