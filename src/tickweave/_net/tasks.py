"""Background work that lasts as long as a block."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager

_PATIENCE_SECONDS = 1.0
_LOOKS = 4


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


async def stays_the_same(read: Callable[[], object], seconds: float) -> None:
    """Return once it has, for that long. A stall of this process counts as one look of several."""
    looks = 0
    while looks < _LOOKS:
        before = read()
        await asyncio.sleep(seconds / _LOOKS)
        looks = looks + 1 if read() == before else 0


def check_running(tasks: list[asyncio.Task[None]]) -> None:
    """For tasks that end only by failing."""
    for task in tasks:
        if task.done():
            raise task.exception() or RuntimeError("a task has stopped")
