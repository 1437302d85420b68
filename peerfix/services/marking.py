"""Telling a device's agent where the device really is."""

import asyncio
import secrets
from contextlib import suppress

from peerfix.broker.transport import Broker
from peerfix.shared import messages
from peerfix.shared.errors import PeerfixError
from peerfix.shared.messages import VERSION, Address, Mark, Marked
from peerfix.shared.site import Point, Site
from peerfix.shared.tasks import alongside

ANSWER_WAIT = 5.0  # s: an agent answers at its next tick


class MarkError(PeerfixError):
    """A mark was refused, denied or not answered. The message says which."""


async def send_mark(
    broker: Broker,
    site: Site,
    device: str,
    *,
    room: str | None = None,
    place: Point | None = None,
    floor: str | None = None,
    undo: bool = False,
) -> None:
    """Returns once the agent has taken the mark. Raises `MarkError`, or `BrokerError` if the broker is away."""
    x, y = place or (None, None)
    mark = Mark(v=VERSION, serial=secrets.randbits(30), room=room, x=x, y=y, floor=floor, undo=undo)
    question, answer = (Address(site.topic_name, device, kind).topic for kind in (messages.MARK, messages.MARKED))
    answered: asyncio.Future[Marked] = asyncio.Future()

    def deliver(topic: str, payload: bytes) -> None:
        with suppress(messages.BadMessageError):
            message = messages.read(topic, payload)[1]
            if isinstance(message, Marked) and message.serial == mark.serial and not answered.done():
                answered.set_result(message)

    async with broker.connect(f"peerfix-mark-{secrets.token_hex(4)}", deliver) as session:
        await session.subscribe([answer])
        await session.publish([(question, messages.encode(mark))])
        async with alongside(session.watch(), "connection"):
            await asyncio.wait([answered], timeout=ANSWER_WAIT)
    if not answered.done():
        raise MarkError(f"no agent answered for {device}, or these credentials may not mark it")
    if refusal := answered.result().refusal:
        raise MarkError(f"the agent of {device} refused the mark: {refusal}")
