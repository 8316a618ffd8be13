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
from .dispatch import Callbacks, Dispatcher
from .memory import fit_to_address_space

_PIECE_SIZE = 65_535
_MOST_CACHE_BYTES = 1 << 30
_CALLBACKS = "callbacks"


def check_cpu(cpu: int | None) -> None:
    if cpu is not None and cpu not in (allowed := sorted(os.sched_getaffinity(0))):
        raise InputError(f"cpu must be one of {allowed}, not {cpu}")


_runs: "weakref.WeakSet[Run]" = weakref.WeakSet()


def _abandon_runs() -> None:
    for run in _runs:
        if not run.is_inherited and not run.has_ended.is_set():
            run.is_inherited = True
            run.core.reactor.abandon()


os.register_at_fork(after_in_child=_abandon_runs)


class Run(ABC):
    """The feed's thread runs no Python until the feed ends. Then it stops the other threads."""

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
        self._threads[name] = threading.Thread(target=work, name=f"tickweave-{name}", daemon=True)
        self._threads[name].start()

    def _feed(self) -> None:
        try:
            self._drive()
        except BaseException as error:
            self.failure = error
        finally:
            self.has_ended.set()
            self.core.row_signal.set()
            if self.writer:
                self.writer.has_ended.set()
                self._threads["archive"].join()
                self.writer.report(at_once=True)
            self.dispatcher.has_ended.set()
            self.core.event_signal.set()

    def start(self) -> None:
        if self.writer:
            self._spawn("archive", self.writer.run)
        self._spawn("feed", self._feed)
        self._spawn(_CALLBACKS, self.dispatcher.run)

    def stop(self) -> None:
        """The caller may be the records' only reader, so it makes room for the last of them."""
        if self.is_inherited:
            return
        self._is_stopping = True
        self.core.reactor.ask_to_stop()
        self._stop_signal.set()
        if not self._threads:
            self.start()  # only the feed's thread closes the sockets
        while not self.has_ended.wait(0.001):
            self.core.queue.spill()
        self.join(None)

    def join(self, timeout: float | None) -> bool:
        """A callback waits only for the feed's thread, so that two callbacks cannot deadlock."""
        is_callback = threading.current_thread().name == f"tickweave-{_CALLBACKS}"
        last = self._threads.get("feed" if is_callback else _CALLBACKS)
        if last:
            last.join(timeout)
        return not (last and last.is_alive())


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

    def _drive(self) -> None:
        try:
            if self.settings.cpu is not None:
                os.sched_setaffinity(0, {self.settings.cpu})
            for index, channel in enumerate(self.core.channels):
                if channel.instrument_cache is not None:
                    self._give_cache(index, Path(channel.instrument_cache))
        except BaseException:
            self.core.reactor.ask_to_stop()
            raise
        finally:
            self.core.reactor.run()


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
