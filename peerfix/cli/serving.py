"""Running a command that goes on until it is told to stop."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from peerfix.shared.tasks import LoopFactory, run


def serve(work: Coroutine[Any, Any, None], loop_factory: LoopFactory = asyncio.SelectorEventLoop) -> None:
    """SIGINT and SIGTERM cancel `work`, which then cleans up; for a service that is no failure."""
    with suppress(KeyboardInterrupt):
        run(work, loop_factory)
