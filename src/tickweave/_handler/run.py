"""One run of a handler, from its start to its stop: a reactor, and the threads around it."""

import errno
import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from .._enums import IssueKind, Phase
from .._errors import InputError
from .._tables.selection import Selection
from . import archive
from .capture import CaptureLoop
from .config import Channel, Settings
from .core import EVERYTHING, FROM_CACHE, FROM_LINE, PHASES, Core, Entry, Signal
from .dispatch import Callbacks, Dispatcher, logger
from .memory import fit_to_address_space

_PIECE_SIZE = 65_535
_MOST_CACHE_BYTES = 1 << 30
_FEED, _CALLBACKS = "feed", "callbacks"
_RUN_PATIENCE_SECONDS = 0.1


def check_cpu(cpu: int | None) -> None:
    if cpu is not None and cpu not in (allowed := sorted(os.sched_getaffinity(0))):
        raise InputError(f"cpu must be one of {allowed}, not {cpu}")


_runs: "weakref.WeakSet[Run]" = weakref.WeakSet()
_claimed_runs: "set[Run]" = set()


def _is_handlers_own_callback() -> bool:
    return threading.current_thread().name == f"tickweave-{_CALLBACKS}"


def _abandon_runs() -> None:
    for run in _runs:
        if not run.is_inherited and not run.has_ended.is_set():
            run.is_inherited = True
            run.core.reactor.abandon()


os.register_at_fork(after_in_child=_abandon_runs)


class Run(ABC):
    """The feed's thread runs no Python until the feed ends. Then it stops the other threads.

    The thread that calls `Handler.run` claims the run, and takes the place of some of its threads.
    """

    def __init__(self, core: Core, settings: Settings, callbacks: Callbacks) -> None:
        self.core, self.settings = core, settings
        self.is_inherited = False  # by a forked child, in which none of its threads exist
        self.dispatcher = Dispatcher(self.core, callbacks)
        self.failure: BaseException | None = None
        self.has_ended = threading.Event()  # no more rows will come
        self.capture: CaptureLoop | None = None
        self.writer: archive.ArchiveWriter | None = None
        self._is_stopping, self._stop_signal = False, Signal()
        self._threads: dict[str, threading.Thread] = {}
        self.caller: threading.Thread | None = None  # that has claimed it
        self._has_handed_over = False  # the feed to that thread
        self._may_call_back, self._is_released = threading.Event(), threading.Event()
        _runs.add(self)

    @abstractmethod
    def now_ns(self) -> int: ...

    @abstractmethod
    def _drive(self) -> None: ...

    def losses(self) -> dict[str, int]:
        """What the queues of records and events, and the archive, have had to leave out."""
        counters = self.core.reactor.counters()
        return counters | {"unarchived": self.writer.unwritten} if self.writer else counters

    def check_alive(self) -> None:
        """Raise if the feed's thread has ended, for a service that must not outlive it."""
        if self.has_ended.is_set():
            raise self.failure or RuntimeError("a feed has stopped")

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        """Start the thread, unless it has been started already."""
        thread = threading.Thread(target=work, name=f"tickweave-{name}", daemon=True)
        if self._threads.setdefault(name, thread) is thread:
            thread.start()

    def _feed(self) -> None:
        try:
            self._drive()
        except BaseException as error:
            self.failure = error
        finally:
            if not self._has_handed_over:
                self._end()

    def _check_symbols(self) -> None:
        """A symbol may yet come while a feed runs, so a wrong name shows only at the end."""
        indexes = range(len(self.core.channel_names) if self.core.selection.symbols else 0)
        try:
            self.core.selection.check_symbols({s for at in indexes for s in self.core.symbols(at)})
        except InputError as error:
            logger.warning("at the end of the run, %s", error)

    def _end(self) -> None:
        self._check_symbols()
        self.has_ended.set()
        self.core.row_signal.set()
        if self.writer:
            self.writer.has_ended.set()
            self._threads["archive"].join()
            self.writer.report(at_once=True)
        self.dispatcher.has_ended.set()
        self.core.event_signal.set()

    def _has_urgent_rows(self) -> bool:
        return False

    def _call_back(self, patience_seconds: float) -> None:
        until = time.monotonic() + patience_seconds
        while time.monotonic() < until and not self._has_urgent_rows():
            if self._may_call_back.wait(0.001):
                break
        if self.caller is None:
            self.dispatcher.run()

    def _start_archive(self) -> None:
        if self.writer:
            self._spawn("archive", self.writer.run)

    def start_feed(self) -> None:
        self._start_archive()
        self._spawn(_FEED, self._feed)

    def start(self, *, expects_claim: bool = False) -> None:
        """With `expects_claim`, callbacks wait a moment for a caller that wants them all."""
        self.start_feed()
        self._spawn(_CALLBACKS, lambda: self._call_back(_RUN_PATIENCE_SECONDS * expects_claim))

    def _ask_to_stop(self) -> None:
        self._is_stopping = True
        if self.caller:
            self.core.queue.spill_when_full()
        self.core.reactor.ask_to_stop()
        self._stop_signal.set()

    def stop(self) -> None:
        """The caller may be the records' only reader, so it makes room for the last of them."""
        if self.is_inherited:
            return
        self._ask_to_stop()
        if self.caller and self._is_in_callback():
            return  # the claiming thread ends the run, and it may be this one, or waiting for it
        if not self.caller:
            self.start()  # if that was never done or was cut short, since the feed's thread closes
        while not self.has_ended.wait(0.001):
            self.core.queue.spill()
        self.join(None)

    def join(self, timeout: float | None) -> bool:
        """A callback waits only for the feed, so that two callbacks cannot deadlock."""
        self._may_call_back.set()
        is_callback = _is_handlers_own_callback()
        last = self._threads.get(_FEED if is_callback else _CALLBACKS)
        if last:
            last.join(timeout)
        if last and last.is_alive():
            return False
        if self.caller is threading.current_thread() and not self._is_released.is_set():
            raise RuntimeError("wait() would block the thread that runs the handler")
        return not self.caller or (self.has_ended if is_callback else self._is_released).wait(
            timeout
        )

    # ---- For the thread that claims it ----

    @staticmethod
    def _is_in_callback() -> bool:
        callers = (run.caller for run in _claimed_runs.copy())
        return _is_handlers_own_callback() or threading.current_thread() in callers

    def claim(self) -> None:
        if self.caller or threading.current_thread() is self._threads.get(_CALLBACKS):
            raise RuntimeError("the handler is running already")
        self.caller = threading.current_thread()
        _claimed_runs.add(self)

    def take_callbacks(self) -> None:
        """Return once the handler's own thread, if it was started, calls back no more."""
        self.core.reactor.wait_for_room()
        self.dispatcher.pause()
        self._may_call_back.set()
        if _CALLBACKS in self._threads:
            self._threads[_CALLBACKS].join()

    def end_feed(self) -> None:
        """Stop the feed, and return once its last rows and events have been queued."""
        self._ask_to_stop()
        if not self._has_handed_over:
            self.start_feed()
            self._threads[_FEED].join()
        if self._has_handed_over:
            self.core.reactor.run()
            self._end()

    def release(self) -> None:
        _claimed_runs.discard(self)
        self._is_released.set()


class LiveRun(Run):
    def __init__(
        self,
        channels: list[Channel],
        settings: Settings,
        callbacks: Callbacks,
        selection: Selection = EVERYTHING,
    ) -> None:
        check_cpu(settings.cpu)
        core = Core(fit_to_address_space(channels), settings, is_live=True, selection=selection)
        super().__init__(core, settings, callbacks)
        self._clock_offset_ns = time.time_ns() - time.monotonic_ns()
        if settings.capture_loop:
            self.capture = CaptureLoop(channels, self.dispatcher)
        channels = self.core.channels  # with any limits that were lowered, for the archive
        folder = archive.make_run_folder(settings.archive, channels) if settings.archive else None
        try:
            self._open()
        except (InputError, MemoryError):
            if folder:
                (folder / archive.SETTINGS).unlink()
                folder.rmdir()
            raise
        if folder:
            self.writer = archive.ArchiveWriter(
                self.core.reactor,
                folder,
                settings.archive_file_bytes,
                lambda text: self.dispatcher.raise_issue(IssueKind.DISK_FAILURE, text),
            )
            self.dispatcher.chores.append(self.writer.report)

    def now_ns(self) -> int:
        return time.monotonic_ns() + self._clock_offset_ns

    def _open(self) -> None:
        options = {
            "receive_buffer": self.settings.receive_buffer_bytes,
            "wants_hardware_times": self.settings.clock == "hardware",
            "polls_busily": self.settings.busy_poll,
        }
        capture = self.capture.input if self.capture else None
        error, index, line = self.core.reactor.open(options, self._stop_signal.reader, capture)
        if error:
            channel = self.core.channels[index]
            place = channel.places["lines"][line]
            cause = os.strerror(error) + "; give its interface" * (error == errno.ENODEV)
            raise InputError(f"channel {channel.name!r}: cannot listen on {place.address}: {cause}")

    def _give_cache(self, index: int, path: Path) -> None:
        """The instrument cache is applied as an input, so that the archive holds it too."""
        cause = ""
        try:
            with path.open("rb") as file:
                while (piece := file.read(_PIECE_SIZE)) and file.tell() <= _MOST_CACHE_BYTES:
                    self.core.reactor.apply(
                        Entry.STREAM, index, FROM_CACHE, 0, piece, self.now_ns()
                    )
        except OSError as error:
            cause = error.strerror or str(error)
        self.core.reactor.apply(Entry.END, index, FROM_CACHE, 0, cause.encode(), 0)

    def _give_caches(self) -> None:
        for index, channel in enumerate(self.core.channels):
            if channel.instrument_cache is not None:
                self._give_cache(index, Path(channel.instrument_cache))

    def _has_urgent_rows(self) -> bool:
        return self.core.reactor.rows_published() > 0

    def _drive(self) -> None:
        try:
            if self.settings.cpu is not None:
                os.sched_setaffinity(0, {self.settings.cpu})
            self._give_caches()
        except BaseException:
            self.core.reactor.ask_to_stop()
            raise
        finally:
            self._has_handed_over = not self.core.reactor.run()

    def take_feed(self) -> bool:
        """Make the claiming thread the feed's, and return whether it now is.

        Beside a capture loop it is not, since each callback would then keep the bursts waiting.
        """
        if self.capture:
            return False
        self.core.queue.spill_when_full()
        if _FEED not in self._threads:
            self._start_archive()
            self._has_handed_over = True
            self._give_caches()
            return True
        self.core.reactor.ask_to_hand_over()
        self._stop_signal.set()
        self._threads[_FEED].join()
        self._stop_signal.clear()
        return self._has_handed_over


class ReplayRun(Run):
    def __init__(
        self,
        channels: list[Channel],
        settings: Settings,
        callbacks: Callbacks,
        folder: Path,
        selection: Selection,
    ) -> None:
        core = Core(fit_to_address_space(channels), settings, is_live=False, selection=selection)
        super().__init__(core, settings, callbacks)
        self._folder = folder

    def now_ns(self) -> int:
        """By the archive's own clock, no time has passed since its last input."""
        return 0

    def _drive(self) -> None:
        """Only a run's own stop shows that its archive is whole, so any other end is a gap."""
        try:
            archive.replay(self.core.reactor, self._folder, lambda: self._is_stopping)
        finally:
            unfinished = [i for i, each in enumerate(self.core.readers) if not each.has_stopped()]
            for index in unfinished:
                self._break_off(index)
        if unfinished and not self._is_stopping:
            raise InputError(
                f"{self._folder}: it ends before its run did; the rest was not archived"
            )

    def _break_off(self, index: int) -> None:
        reactor = self.core.reactor
        if PHASES[self.core.readers[index].phase()] == Phase.STOPPED:
            reactor.apply(Entry.START, index, 0, 0, b"", 0)
        if not self._is_stopping:
            reactor.apply(Entry.END, index, FROM_LINE, 0, b"the archive breaks off", 0)
        reactor.apply(Entry.STOP, index, 0, 0, b"", 0)
