"""Background work that lasts as long as a block."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager

_PATIENCE_SECONDS = 1.0


@asynccontextmanager
async def running(*works: Coroutine[None, None, None]) -> AsyncIterator[list[asyncio.Task[None]]]:
    """Leaving cancels the tasks, waits for them, and raises what any of them failed with."""
    tasks = [asyncio.create_task(work) for work in works]
    try:
        yield tasks
    finally:
        # More than once, since nats-py and Python 3.11's wait_for can swallow a cancellation.
        while unfinished := [task for task in tasks if task.cancel()]:
            await asyncio.wait(unfinished, timeout=_PATIENCE_SECONDS)
        for failure in [task.exception() for task in tasks if not task.cancelled()]:
            if failure is not None:
                raise failure


async def race(*works: Coroutine[None, None, None]) -> None:
    """Run them all until one ends."""
    async with running(*works) as tasks:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
