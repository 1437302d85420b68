"""Structured concurrency whose failures surface as themselves, not as exception groups."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

LoopFactory = Callable[[], asyncio.AbstractEventLoop]
_Result = TypeVar("_Result")
_GRACE = 2.0  # s to clean up


def run(work: Coroutine[Any, Any, _Result], loop_factory: LoopFactory = asyncio.SelectorEventLoop) -> _Result:
    """`asyncio.run` on a selector loop, which the MQTT client needs and Windows does not choose."""
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        return runner.run(work)


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """`asyncio.TaskGroup`, raising the first failure."""
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except BaseExceptionGroup as failures:
        raise failures.exceptions[0] from None


@asynccontextmanager
async def alongside(work: Coroutine[Any, Any, None], name: str) -> AsyncIterator[None]:
    """Run `work` for as long as the block runs. If it fails, so does the block."""
    async with task_group() as group:
        task = group.create_task(work, name=name)
        try:
            yield
        finally:
            await stop(task)


async def stop(task: asyncio.Future[Any]) -> None:
    """Cancel until it has ended: `wait_for` in Python 3.11, which libraries use, can swallow a cancellation."""
    while task.cancel():
        await asyncio.wait([task], timeout=_GRACE)
