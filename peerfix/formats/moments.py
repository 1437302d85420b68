"""The stretch of a recording that a user asks for."""

import math
from datetime import UTC, datetime

from peerfix.shared.errors import InputError, quote
from peerfix.shared.observations import TIME_LIMIT

Moment = float | datetime | str | None
Span = tuple[float, float]
ALWAYS: Span = (-math.inf, math.inf)
_UNIX_FROM = 1e8  # s, or three years: less is a duration


def read_span(start: Moment, end: Moment, recorded_from: float) -> Span:
    first = -math.inf if start is None else _seconds(start, recorded_from)
    last = math.inf if end is None else _seconds(end, recorded_from)
    if first >= last:
        raise InputError(f"the start must lie before the end, but this is {_describe((first, last))}")
    return first, last


def nothing_within(span: Span, recorded: Span) -> InputError:
    return InputError(f"nothing was recorded {_describe(span)}; the recording runs {_describe(recorded)}")


def _seconds(moment: float | datetime | str, recorded_from: float) -> float:
    try:
        if isinstance(moment, str) and any(mark in moment.strip()[1:] for mark in "-:T"):
            moment = datetime.fromisoformat(moment.strip())
        if isinstance(moment, datetime):
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if not abs(seconds := float(moment)) < TIME_LIMIT:
            raise ValueError
    except ValueError:
        raise InputError(f"{quote(moment)} is not a time; give seconds, or 2025-01-31T14:05Z") from None
    return recorded_from + seconds if seconds < _UNIX_FROM < recorded_from else seconds


def _describe(span: Span) -> str:
    ends = zip(("from", "to"), span, strict=True)
    return " ".join(f"{word} {_show(time)}" for word, time in ends if math.isfinite(time))


def _show(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}" if time > _UNIX_FROM else f"{time:g} s"
