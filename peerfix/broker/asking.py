"""Sending one message over the broker, and waiting for its answer or for the broker's echo."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

from peerfix.broker.transport import Broker
from peerfix.shared.errors import PeerfixError
from peerfix.shared.tasks import alongside

ANSWER_WAIT = 5.0  # s: an agent answers at its next tick


class NoAnswerError(PeerfixError):
    """Nobody answered in time."""


class Answer(Protocol):
    @property
    def serial(self) -> int: ...


_Answer = TypeVar("_Answer", bound=Answer)


async def ask(
    broker: Broker,
    topics: tuple[str, str],
    question: Callable[[int], bytes],
    decode: Callable[[bytes], _Answer | None],
    seconds: float,
) -> _Answer:
    """Publish `question(serial)` on the first topic, and return the answer with that serial on the second.

    `decode` gives None or raises ValueError for what is no answer.
    Raises `DeniedError`, `BrokerError` or `NoAnswerError`.
    """
    serial = secrets.randbits(30)
    answered: asyncio.Future[_Answer] = asyncio.Future()

    def deliver(_: str, payload: bytes) -> None:
        with suppress(ValueError, RecursionError):
            if (answer := decode(payload)) and answer.serial == serial and not answered.done():
                answered.set_result(answer)

    async with broker.connect(f"peerfix-question-{secrets.token_hex(4)}", deliver) as session:
        await session.require(write=topics[:1], read=topics[1:])
        await session.subscribe(topics[1:])
        await session.publish([(topics[0], question(serial))])
        async with alongside(session.watch(), "connection"):
            await asyncio.wait([answered], timeout=seconds)
        rights_unknown = broker.has_login and not session.access
    if answered.done():
        return answered.result()
    denial = ", or the broker silently forbids writing {} or reading {}".format(*topics) * rights_unknown
    raise NoAnswerError(f"no answer within {seconds:.0f} s: no agent runs for it, or that agent is outdated{denial}")


async def comes_back(
    broker: Broker, client_id: str, topic: str, payload: bytes, seconds: float, retain: bool = False
) -> bool:
    """MQTT drops a forbidden message without a word. Raises `DeniedError` at once where the broker tells of that."""
    echoed = asyncio.Event()

    def deliver(_: str, received: bytes) -> None:
        if received == payload:
            echoed.set()

    async with broker.connect(client_id, deliver) as session:
        await session.require(read=[topic], write=[topic])
        await session.subscribe([topic])
        await session.publish([(topic, payload)], retain=retain)
        with suppress(TimeoutError):
            await asyncio.wait_for(echoed.wait(), seconds)
    return echoed.is_set()
