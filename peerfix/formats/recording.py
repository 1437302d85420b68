"""A recording: a folder with a site, a log of observations and, perhaps, the truth and marks."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from peerfix.formats.archive import Archive
from peerfix.formats.clearances import Clearances, read_clearances, write_clearances
from peerfix.formats.files import new_folder
from peerfix.formats.from_arrays import log_from_arrays, truth_from_arrays
from peerfix.formats.logs import write_log
from peerfix.formats.marks import TimedMark, deliverable, read_marks, write_marks
from peerfix.formats.moments import ALWAYS, Moment, Span, nothing_within, read_span
from peerfix.formats.recorded_site import write_site
from peerfix.formats.recording_folder import (
    CLEARANCE_FILE,
    MARKS_FILE,
    OBSERVATIONS_FILE,
    SITE_FILE,
    TRUTH_FILE,
    find,
    read_observations,
    require,
)
from peerfix.formats.site_file import load_site
from peerfix.formats.site_writing import format_site
from peerfix.formats.tracks import Track, Tracks, read_tracks, write_truth
from peerfix.shared.errors import InputError, quote
from peerfix.shared.observations import Log, ObservationArrays, Rows
from peerfix.shared.site import Site


@dataclass(frozen=True)
class Recording:
    site: Site
    """As it was at the end."""
    log: Log
    truth: Tracks | None = None
    clearances: Clearances | None = None
    marks: Sequence[TimedMark] = ()
    """In order of time. Unlike the truth, they are input to agents."""
    earlier_sites: Sequence[tuple[float, Site]] = ()
    """If the site was edited while it was recorded: each earlier one, after the time until which it held."""
    site_fault: str = ""
    """Why its site cannot be right. Such a recording opens, so that its data can be used with another site."""

    @classmethod
    def from_arrays(
        cls,
        site: Site,
        time: ArrayLike,
        receiver: ArrayLike,
        transmitter: ArrayLike,
        rssi: ArrayLike,
        channel: ArrayLike | None = None,
        truth: Mapping[str, Track | ArrayLike] | None = None,
    ) -> "Recording":
        """From a value per packet in each array, in any order.

        `truth` has rows for each device: of time, x and y, or of a time and a room.
        """
        log = log_from_arrays(site, time, receiver, transmitter, rssi, channel)
        return cls(site, log, None if truth is None else truth_from_arrays(site, truth))

    @property
    def observations(self) -> ObservationArrays:
        return self.log.observations

    @property
    def agents(self) -> list[str]:
        """Every listed device, and everything that listens."""
        return sorted({*self.site.devices, *self.log.receivers})

    def site_at(self, time: float) -> Site:
        return next((site for until, site in self.earlier_sites if time < until), self.site)

    def check_site(self) -> None:
        """Raise `InputError` if no position that is worked out on this site could be right."""
        if self.site_fault:
            raise InputError(self.site_fault)

    def with_rows(self, rows: Rows) -> "Recording":
        return replace(self, log=replace(self.log, rows=rows))

    def without_channels(self) -> "Recording":
        """As radios that name no channel would have recorded it."""
        return self.with_rows(self.log.rows._replace(channel=np.zeros_like(self.log.rows.channel)))

    def without(self, *members: str) -> "Recording":
        """As if these anchors or devices had not been there: what they heard, and what was heard of them, goes too."""
        site, ids = self.site, {self.site.resolve(name) or name for name in members}
        for unknown in sorted(ids - {*site.anchors, *self.agents, *self._all_anchors})[:1]:
            known = ", ".join([*site.anchors, *(name for name in self.agents if name not in site.anchors)][:20])
            raise InputError(f"{quote(unknown)} is no anchor or device of this recording; these are: {known}")
        if ids >= site.anchors.keys():
            raise InputError("at least one anchor must stay")
        earlier = [(until, former.without(ids)) for until, former in self.earlier_sites]
        return replace(self._without_data_of(ids), site=site.without(ids), earlier_sites=earlier)

    def with_site(self, site: Site) -> "Recording":
        """With another site throughout. An anchor that it does not list loses its readings, lest it become a peer."""
        unlisted = {*self._all_anchors, *(self.site.devices.keys() - set(self.log.receivers))}
        gone = {name for name in unlisted if not site.resolve(name)}
        recording = self._without_data_of(gone)
        log = replace(recording.log, names=[site.resolve(name) or name for name in self.log.names])
        return replace(recording, site=site, log=log, earlier_sites=(), site_fault="")

    def between(self, start: Moment = None, end: Moment = None) -> "Recording":
        """Only this stretch of it. The times are read as `load_recording` reads them."""
        return self._within(read_span(start, end, self.log.span[0]))

    def save(self, folder: str | os.PathLike[str], site_file: str | os.PathLike[str] | None = None) -> None:
        """Write to a new or empty folder, with the floor plans. `site_file` is the site's own, to keep its comments."""
        with new_folder(Path(folder)) as draft:
            write_site(draft, self.site, Path(site_file) if site_file else None)
            for until, site in self.earlier_sites:
                Archive(draft).add_site(format_site(site), until)
            write_log(draft / OBSERVATIONS_FILE, self.log)
            if self.truth is not None:
                write_truth(draft / TRUTH_FILE, self.truth)
            if self.clearances is not None:
                write_clearances(draft / CLEARANCE_FILE, self.clearances)
            if self.marks:
                write_marks(draft / MARKS_FILE, self.marks)

    @property
    def _all_anchors(self) -> set[str]:
        return set(self.site.anchors).union(*(site.anchors for _, site in self.earlier_sites))

    def _without_data_of(self, ids: Collection[str]) -> "Recording":
        if not ids:
            return self
        rows, gone = self.log.rows, np.array([name in ids for name in self.log.names])
        rows = rows.where(~(gone[rows.receiver] | gone[rows.transmitter]))
        if not len(rows.time):
            raise InputError(f"no observations are left without {', '.join(sorted(ids)[:20])}")
        truth = {device: track for device, track in (self.truth or {}).items() if device not in ids}
        near = {link: metres for link, metres in (self.clearances or {}).items() if set(link).isdisjoint(ids)}
        marks = [timed for timed in self.marks if timed.device not in ids]
        return replace(self.with_rows(rows), truth=truth or None, clearances=near or None, marks=marks)

    def _within(self, span: Span) -> "Recording":
        (start, end), times = span, self.log.rows.time
        rows = self.log.rows.where(slice(np.searchsorted(times, start), np.searchsorted(times, end, side="right")))
        if not len(rows.time):
            raise nothing_within(span, self.log.span)
        recording = self.with_rows(rows)
        first, last = recording.log.span
        site = self.site_at(last)
        earlier = [(until, former) for until, former in self.earlier_sites if first < until <= last]
        if span == ALWAYS:
            return replace(recording, site=site, earlier_sites=earlier)
        tracks = {
            name: track.where((track.time >= start) & (track.time <= end)) for name, track in (self.truth or {}).items()
        }
        truth = {name: track for name, track in tracks.items() if len(track.time)}
        marks = [timed for timed in self.marks if start <= timed.time <= end]
        return replace(recording, site=site, earlier_sites=earlier, truth=truth or None, marks=marks)


def load_recording(
    folder: str | os.PathLike[str], site: Site | None = None, *, start: Moment = None, end: Moment = None
) -> Recording:
    """Read a recording, or its stretch from `start` to `end`. A `site` takes the place of the folder's own.

    A time is a timestamp, in UTC unless it names a zone, or seconds on the recording's clock. If that is Unix time,
    a small number counts from the recording's start.
    """
    folder = Path(folder)
    own, fault = _read_site(folder, site)
    earlier = [(until, _as_earlier(load_site(path, check=False), own)) for until, path in Archive(folder).sites()]
    # Names are read by the site that will be used. Anchors that it lacks are told by the others, and then left out.
    everyone = site or own
    for former in (own, *(former for _, former in earlier)):
        lacking = {name: anchor for name, anchor in former.anchors.items() if not everyone.resolve(name)}
        everyone = replace(everyone, anchors={**lacking, **everyone.anchors})
    log, span = read_observations(folder, everyone, start, end)
    truth, near, marks = (find(folder, name) for name in (TRUTH_FILE, CLEARANCE_FILE, MARKS_FILE))
    recording = Recording(
        own,
        log,
        read_tracks(truth, everyone) if truth else None,
        read_clearances(near, everyone) if near else None,
        read_marks(marks, everyone) if marks else (),
        earlier,
        fault,
    )._within(span)
    recording = recording.with_site(site) if site else recording
    return replace(recording, marks=deliverable(recording.marks, recording.agents, recording.log.span, marks))


def _read_site(folder: Path, substitute: Site | None) -> tuple[Site, str]:
    """The folder's own site, and why it cannot be right. With a substitute, it may be missing or broken."""
    if substitute:
        try:
            return load_site(require(folder, SITE_FILE), check=False), ""
        except InputError:
            return substitute, ""
    path = require(folder, SITE_FILE)
    try:
        return load_site(path), ""
    except InputError as fault:
        return load_site(path, check=False), str(fault)


def _as_earlier(site: Site, latest: Site) -> Site:
    """Only the latest site file lists every device, and has the pictures beside it."""
    devices = {name: device for name, device in latest.devices.items() if name not in site.anchors}
    return replace(site, name=latest.name, devices=devices, folder=latest.folder)


def require_one_site(recordings: Sequence[Recording]) -> Site:
    for recording in recordings:
        recording.check_site()
    sites = [site for recording in recordings for _, site in (*recording.earlier_sites, (0, recording.site))]
    if len({site.geometry for site in sites}) > 1:
        raise InputError("a model belongs to one site, but these recordings differ in their anchors or bounds")
    return recordings[0].site
