"""Handler.run and run_async: a run whose callbacks come on the caller's own thread.

That thread also reads a live feed's sockets. Files, an archive and a capture loop bring their rows
on other threads, and then the caller's thread only calls back.
"""

import asyncio
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .._core import FeedLoop
from .._errors import InputError
from .config import Settings
from .run import LiveRun, Run

# Other tasks of an event loop get their turn after this many rows.
_ROWS_IN_A_STEP = 256


def check_for_event_loop(settings: Settings) -> None:
    if settings.busy_poll or settings.cpu is not None:
        raise InputError(
            "run_async shares its thread with other tasks, so it takes neither busy_poll nor cpu; "
            "use run() for those"
        )


@contextmanager
def _pinned(cpu: int | None) -> Iterator[None]:
    if cpu is None:
        yield
        return
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {cpu})
        yield
    finally:
        os.sched_setaffinity(0, before)


async def _take_steps(step: Callable[[], float | None], descriptors: list[int]) -> None:
    """Call `step` when a descriptor is readable, or after the seconds that it last returned.

    The loop calls it directly, because waking a task would cost another round of the loop.
    """
    loop, has_ended = asyncio.get_running_loop(), asyncio.Event()
    timer: asyncio.TimerHandle | None = None
    failures: list[BaseException] = []

    def take_step(is_timed: bool = False) -> None:
        nonlocal timer
        seconds = None
        try:
            seconds = None if has_ended.is_set() else step()
        except BaseException as error:
            failures.append(error)
        if seconds is None:
            has_ended.set()
            return
        # A timer that is early only costs a needless step, so it is kept.
        due = loop.time() + seconds
        if is_timed or timer is None or due < timer.when() - 0.001:
            if timer:
                timer.cancel()
            timer = loop.call_at(due, take_step, True)

    try:
        for descriptor in descriptors:
            loop.add_reader(descriptor, take_step)
        take_step()
        await has_ended.wait()
    finally:
        has_ended.set()
        for descriptor in descriptors:
            loop.remove_reader(descriptor)
        if timer:
            timer.cancel()
        if failures:
            raise failures.pop()


class CallerLoop:
    """Make it on the thread that will call back. `run` may or may not have been started."""

    def __init__(self, run: Run) -> None:
        self._run, self._dispatcher = run, run.dispatcher
        self._feed: FeedLoop | None = None
        self._has_callbacks = False
        run.claim()

    def _take_callbacks(self) -> None:
        if not self._has_callbacks:
            self._run.take_callbacks()
            self._dispatcher.move_to_caller()
            self._has_callbacks = True

    def _begin(self) -> None:
        run, dispatcher = self._run, self._dispatcher
        self._take_callbacks()
        if isinstance(run, LiveRun) and run.take_feed():
            self._feed = FeedLoop(run.core.reactor, dispatcher.delivery, dispatcher.turn)
            dispatcher.turn()
        else:
            run.start_feed()

    def _finish(self) -> None:
        """It may be called again after an exception."""
        if not self._run.is_inherited:
            self._take_callbacks()
            self._run.end_feed()
            self._dispatcher.finish()

    def _give_up(self) -> None:
        """The listener still gets its events, but no more records are given."""
        self._run.core.queue.is_closed = True
        self._dispatcher.raises_failures = False

    @contextmanager
    def _running(self) -> Iterator[None]:
        """A live feed's last records are still given after an interruption between callbacks."""
        run = self._run
        try:
            self._begin()
            yield
        except BaseException:
            if self._dispatcher.has_raised or not isinstance(run, LiveRun):
                self._give_up()
            raise
        finally:
            try:
                self._finish()
            except BaseException:
                self._give_up()
                self._finish()
                raise
            finally:
                run.release()

    def run(self) -> None:
        with self._running():
            if self._feed is None:
                self._dispatcher.run()
                return
            with _pinned(self._run.settings.cpu):
                self._feed.run()

    async def run_async(self) -> None:
        core = self._run.core
        with self._running():
            if self._feed is None:
                signals = [core.row_signal.reader, core.event_signal.reader]
                await _take_steps(lambda: self._dispatcher.step(_ROWS_IN_A_STEP), signals)
            else:
                await _take_steps(self._feed.step, [self._feed.descriptor()])
