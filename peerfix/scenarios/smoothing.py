"""Tracks with hindsight: learn from the whole recording, then play it forwards and backwards on that map.

A filter trails the device, and one that runs backwards trails it the other way, so a blend of the two trails less.
The forward pass counts for more: a body shields what is behind it, which puts a worn device ahead of its true
place, and so offsets the forward lag but doubles the backward one.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np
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

_BACKWARD_WEIGHT = 0.3  # against the forward pass
_TICK_WEIGHTS = {-2: 0.15, -1: 0.6, 0: 1.0, 1: 0.6, 2: 0.15}  # of the fixes around a moment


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
    joined = []
    for time, fix in earlier.items():
        around = [
            (near, weight * share)
            for ticks, weight in _TICK_WEIGHTS.items()
            for track, share in ((earlier, 1), (later, _BACKWARD_WEIGHT))
            if (near := track.get(time + ticks * TICK))
        ]
        merged = _merge(recording.site_at(time), [fix, later.get(time, fix)], around)
        joined.append(structs.replace(merged, time=time, age=fix.age))
    return joined


def _merge(site: Site, pair: list[Fix], around: list[tuple[Fix, float]]) -> Fix:
    """That of the pair whose room the fixes around it favour, at their mean place. One that is only held has no say."""
    oldest = min(fix.age for fix in pair) + TICK
    around = [(fix, weight) for fix, weight in around if fix.age <= oldest]

    def support(candidate: Fix) -> float:
        alike = (fix for fix, _ in around if (fix.floor, fix.room) == (candidate.floor, candidate.room))
        return sum(fix.room_probability or 0.5 for fix in alike)

    best = max((fix for fix in pair if fix.age <= oldest), key=support)
    if not site.measured:
        return best
    places = np.array([(fix.x, fix.y, weight) for fix, weight in around if fix.floor == best.floor], float)
    x, y = to_millimetres(site, np.average(places[:, :2], axis=0, weights=places[:, 2]).tolist())
    layout = layout_of(site)
    zone = layout.zone_at(layout.floor_number(best.floor), x - layout.origin[0], y - layout.origin[1])
    return structs.replace(best, x=x, y=y) if layout.rooms[zone] == best.room else best
