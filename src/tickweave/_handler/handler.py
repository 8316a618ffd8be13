"""The public Handler."""

import asyncio
import atexit
import itertools
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from typing import Any, Self

from msgspec.structs import asdict, replace

from .._config import File, check_count, errors_at
from .._config.arguments import checked
from .._config.tables import convert, reject_unknown_keys
from .._config.toml import SettingsFile
from .._core import Record, Records
from .._enums import Phase
from .._errors import InputError, InputTypeError
from .._files.options import Options
from .._io.inputs import as_paths
from .._replay.blocks import BookKind
from .._tables.selection import Selection, list_symbols
from .archive import find_run
from .caller import CallerLoop, check_for_event_loop
from .config import Settings, read_channels
from .core import PHASES, Core
from .dispatch import BATCH_RECORDS, Callbacks
from .file_run import FileRun, Files
from .results import Book, HandlerHealth
from .run import LiveRun, ReplayRun, Run

_ALL_LEVELS, _ALL_ROWS = 2**31, 2**64 - 1
_INHERITED = (
    "this handler was running when the process forked, and belongs to the parent; "
    "make a new Handler in the child"
)


def _unknown_channel(channel: object) -> KeyError:
    return KeyError(f"there is no channel {channel!r}")


def _read_timeout(timeout: object) -> float:
    if timeout is None:
        return math.inf
    if not isinstance(timeout, float | int | Real):
        raise InputTypeError(f"timeout must be a number of seconds, or None, not {timeout!r}")
    return float(timeout)


class Handler:
    """Gives each message of lossy lines once and in order, keeps books, and recovers by itself.

    docs/handler.md describes each setting, and what a callback may call.
    """

    def __init__(
        self,
        channels: Iterable[Mapping[str, Any]],
        *,
        listener: object = None,
        on_records: Callable[[Records], object] | None = None,
        on_record: Callable[[Record], object] | None = None,
        symbols: str | Iterable[str] | None = None,
        **settings: Any,
    ) -> None:
        self._prepare(Callbacks(listener, on_records, on_record), Selection.of(symbols))
        self.configure(channels=channels, **settings)

    def _prepare(self, callbacks: Callbacks, selection: Selection) -> None:
        self._callbacks, self._selection, self._settings = callbacks, selection, Settings()
        self._replayed: Path | Files | None = None
        self._run: Run | None = None
        self._book_run: Run | None = None  # the one that the last record came from
        self._unread: deque[Run] = deque()  # earlier runs with records left, and then this one
        self._is_entered = False  # in a `with` block
        # True once it has been started, so that run() takes over that run, even if it has ended.
        self._awaits_run = False
        self._life_lock, self._poll_lock = threading.RLock(), threading.Lock()

    @classmethod
    def from_toml(cls, path: File, listener: object = None, **options: Any) -> Self:
        """Make one from [[channel]] tables and a [handler] table, which `options` override."""
        file = SettingsFile(Path(path))
        with errors_at(path):
            reject_unknown_keys(file.document, ["channel", "handler"])
            settings = file.with_paths(file.table("handler")) | options
            return cls(file.tables("channel"), listener=listener, **settings)

    @classmethod
    def from_archive(cls, path: File, listener: object = None, **options: Any) -> Self:
        """Make one that replays a run's archive as fast as it is read, and then stops."""
        folder, channels = find_run(path)
        handler = cls(channels, listener=listener, **options)
        handler._replayed = folder
        return handler

    @classmethod
    @checked(Options)
    def from_files(
        cls,
        inputs: File | Iterable[File],
        listener: object = None,
        *,
        symbols: Any = None,
        start: Any = None,
        end: Any = None,
        speed: float | None = None,
        on_record: Any = None,
        on_records: Any = None,
        queue_records: int = Settings().queue_records,
        **load_options: Any,
    ) -> Self:
        """Make one that gives the records of whatever `load` reads, or of a store, and then stops.

        `start` is inclusive and `end` exclusive. `speed` 1 keeps the input's own pace.
        docs/backtests.md has the rest.
        """
        if speed is not None and not 0 < speed < math.inf:
            raise InputError(f"speed must be a number above 0, or None, not {speed!r}")
        handler = cls.__new__(cls)
        callbacks = Callbacks(listener, on_records, on_record)
        handler._prepare(callbacks, Selection.of(symbols, start, end))
        handler._replayed = Files(as_paths(inputs), Options(**load_options), speed)
        handler.configure(queue_records=queue_records)
        return handler

    def configure(
        self, *, channels: Iterable[Mapping[str, Any]] | None = None, **settings: Any
    ) -> None:
        """Change the channels or any setting, while it is stopped."""
        self._check_process()
        with self._life_lock:
            if self._is_running():
                raise RuntimeError("settings change only while the handler is stopped")
            symbols = Selection.of(settings.pop("symbols", self._selection.symbols)).symbols
            given = convert(Settings, asdict(self._settings) | settings)
            if self._callbacks.takes_records and not given.queue_records:
                raise InputError("queue_records=0 makes no records, so no callback can take them")
            if channels is not None:
                self._channels = read_channels(channels)
            self._settings, self._selection = given, self._selection._replace(symbols=symbols)

    # ---- Starting and stopping ----

    def _check_process(self) -> None:
        if self._run and self._run.is_inherited:
            raise RuntimeError(_INHERITED)

    def _is_running(self) -> bool:
        return self._run is not None and not self._run.has_ended.is_set()

    def _make_run(self, settings: Settings) -> Run:
        callbacks, selection = self._callbacks, self._selection
        if self._replayed is None:
            return LiveRun(self._channels, settings, callbacks, selection)
        settings = replace(settings, archive=None, slow_consumer="wait")
        if isinstance(self._replayed, Files):
            return FileRun(self._replayed, selection, settings, callbacks)
        return ReplayRun(self._channels, settings, callbacks, self._replayed, selection)

    def _end_last_run(self) -> None:
        """Its callbacks end before the next run's begin."""
        self._check_process()
        if self._run and not self._is_running():
            self._run.stop()
            atexit.unregister(self._run.stop)

    def _open_run(self, settings: Settings) -> Run:
        """Hold `_life_lock`."""
        if self._is_running():
            raise RuntimeError("the handler has been started already")
        self._run = self._book_run = run = self._make_run(settings)
        if not self._callbacks.takes_records:
            self._unread.append(run)
        atexit.register(run.stop)
        return run

    def _start(self, *, expects_run: bool) -> None:
        self._end_last_run()
        try:
            with self._life_lock:
                run, self._awaits_run = self._open_run(self._settings), True
                run.start(expects_claim=expects_run)
        except KeyboardInterrupt:
            self.stop()  # no `with` block has begun that would do so
            raise

    def start(self) -> None:
        """Open the lines. If that fails, it raises InputError and is still stopped."""
        self._start(expects_run=False)

    @contextmanager
    def _claimed(self) -> Iterator[CallerLoop]:
        if not self._awaits_run:
            self._end_last_run()
        with self._life_lock:
            if self._awaits_run or self._is_running():
                run = self._started_run()
            elif self._callbacks.takes_records:
                run = self._open_run(self._settings)
            else:
                run = self._open_run(replace(self._settings, queue_records=0))
            loop, self._awaits_run = CallerLoop(run), False
        try:
            yield loop
        finally:
            if run.has_ended.is_set():
                atexit.unregister(run.stop)
        self._raise_failure(run)

    def run(self) -> None:
        """Receive, decode and call back on this thread, until stop() or the end of a replay.

        Ctrl-C, or an exception in a callback, stops the handler cleanly and is then raised here.
        """
        with self._claimed() as loop:
            loop.run()

    async def run_async(self) -> None:
        """Do as run() does, on the running event loop. Cancelling it stops the handler cleanly."""
        check_for_event_loop(self._settings)
        with self._claimed() as loop:
            await loop.run_async()

    def stop(self) -> None:
        """Deliver the queue, report every hole, and close. What is unread can still be polled.

        On the thread that is in run(), it only asks for that, and returns at once.
        """
        if self._run and self._run.is_inherited:
            return  # a child that leaves a `with` block must not stop its parent's handler
        with self._life_lock:
            run, self._awaits_run = self._run, self._awaits_run and self._is_entered
        if run:
            run.stop()
        if run and not run.caller:  # otherwise run() does these
            atexit.unregister(run.stop)
            self._raise_failure(run)

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until it has stopped and its callbacks have ended. Return whether that is so."""
        self._check_process()
        run, until = self._run, time.monotonic() + _read_timeout(timeout)
        was_stuck = False
        while run and not run.join(max(min(until - time.monotonic(), 1.0), 0.0)):
            if time.monotonic() >= until:
                return False
            is_stuck = run.core.reactor.is_held_up() and run.core.queue.rows_taken == 0
            if is_stuck and was_stuck:
                raise RuntimeError(
                    "the record queue is full, and nothing reads it; poll, give on_records, or "
                    "give queue_records=0"
                )
            was_stuck = is_stuck
        self._awaits_run &= self._is_entered
        if run and not run.caller:
            self._raise_failure(run)
        return True

    def __enter__(self) -> Self:
        self._start(expects_run=self._callbacks.has_any)
        self._is_entered = True
        return self

    def __exit__(self, *_: object) -> None:
        self._is_entered = False
        self.stop()

    @staticmethod
    def _raise_failure(run: Run) -> None:
        failure, run.failure = run.failure, None
        if failure:
            raise failure

    # ---- Records ----

    def _take(self, most: int, *, is_in_hand: bool = False) -> tuple[Records, Run | None]:
        """Return the waiting records, and the run to wait on if there are none yet."""
        if self._callbacks.takes_records:
            raise RuntimeError("this handler's records go to its callback")
        run, unread = self._started_run(), self._unread
        if run.caller:
            raise RuntimeError("run() gives records only to on_record or on_records")
        with self._poll_lock:
            has_ended = run.has_ended.is_set()
            while not (records := unread[0].core.queue.take(most, _ALL_ROWS, is_in_hand)):
                if len(unread) == 1:
                    break
                unread.popleft()
            self._book_run = unread[0]
        if has_ended and not records:
            self._raise_failure(run)
        return records, None if records or has_ended else run

    @staticmethod
    def _may_sleep(run: Run) -> bool:
        return run.core.queue.may_sleep() and not run.has_ended.is_set()

    def _wait_and_take(self, most: int, seconds: float, *, is_in_hand: bool = False) -> Records:
        records, run = self._take(most, is_in_hand=is_in_hand)
        if run is None or seconds == 0:
            return records
        until = time.monotonic() + seconds
        while run is not None and (left := until - time.monotonic()) > 0:
            if self._may_sleep(run):
                run.core.row_signal.wait(min(left, 1.0))
            records, run = self._take(most, is_in_hand=is_in_hand)
        return records

    def poll(self, timeout: float | None = 0.0, max_records: int = 65_536) -> Records:
        """Return the records that are waiting. With none, wait up to `timeout` seconds for some."""
        most = check_count("max_records", max_records, 2**40)
        return self._wait_and_take(most, _read_timeout(timeout))

    def __iter__(self) -> Iterator[Record]:
        """Each record, until it has stopped and none is left. Leaving the loop loses none."""
        while first := self._wait_and_take(1, math.inf, is_in_hand=True):
            queue = self._unread[0].core.queue
            try:
                yield from first
                yield from queue
            finally:
                queue.put_down_record()

    async def _next_batch(self, most: int, *, is_in_hand: bool = False) -> Records:
        loop = asyncio.get_running_loop()
        while True:
            records, run = self._take(most, is_in_hand=is_in_hand)
            if run is None:
                return records
            if self._may_sleep(run):
                ready = asyncio.Event()
                loop.add_reader(run.core.row_signal.reader, ready.set)
                try:
                    await ready.wait()
                finally:
                    loop.remove_reader(run.core.row_signal.reader)
                run.core.row_signal.clear()

    async def batches(self, max_records: int = BATCH_RECORDS) -> AsyncIterator[Records]:
        """Each batch, until it has stopped and none is left."""
        while records := await self._next_batch(check_count("max_records", max_records, 2**40)):
            yield records
            await asyncio.sleep(0)  # a busy feed must not starve other tasks

    async def __aiter__(self) -> AsyncIterator[Record]:
        count = 0
        while first := await self._next_batch(1, is_in_hand=True):
            for record in itertools.chain(first, self._unread[0].core.queue):
                yield record
                count += 1
                if count % 256 == 0:
                    await asyncio.sleep(0)  # a busy feed must not starve other tasks

    # ---- State ----

    @property
    def phase(self) -> Phase:
        """The phase of the channel that is furthest from real time."""
        self._check_process()
        return self._run.core.phase() if self._run else Phase.STOPPED

    def _started_run(self) -> Run:
        run = self._run
        if run is None:
            raise RuntimeError("the handler has not been started")
        if run.is_inherited:
            raise RuntimeError(_INHERITED)
        return run

    def symbols(self, channel: str | None = None) -> list[str]:
        """Every symbol that has been seen and not freed, as of the same record as `book`.

        A defined instrument's id is a symbol too.
        """
        run = self._started_run()
        run = self._book_run or run
        core = run.core
        indexes = [i for i, name in enumerate(core.channel_names) if channel in (None, name)]
        if channel is not None and not indexes:
            raise _unknown_channel(channel)
        now_ns = run.now_ns()
        names = dict.fromkeys(
            name for index in indexes for name in core.symbols_in_step(index, now_ns)
        )
        selected = core.selection.symbols
        return [name for name in names if selected is None or name in selected]

    def book(
        self,
        symbol: str,
        *,
        channel: str | None = None,
        depth: int | None = None,
        orders: bool = False,
        latest: bool = False,
    ) -> Book:
        """The symbol's book after the last record that you were given, or else the newest.

        A symbol that has not been seen, or has ended and been freed, raises KeyError.
        """
        run = self._started_run()
        run = run if latest else self._book_run or run
        depth = _ALL_LEVELS if depth is None else check_count("depth", depth, _ALL_LEVELS)
        core, name = run.core, str(symbol)
        reader = core.book_readers.get(channel)
        if reader is None:
            raise _unknown_channel(channel)
        book: Book | None = reader.read(name, run.now_ns(), depth, orders, latest)
        if book is None or core.selection.symbols:
            return self._selected(book, name, core)
        return book

    def _selected(self, book: Book | None, symbol: str, core: Core) -> Book:
        """Return the book if its symbol is selected, or else say why there is none.

        A book that goes by an instrument's id is kept whichever of its names is selected.
        """
        selected = core.selection.symbols
        if book and (
            selected is None or symbol in selected or core.book_kinds() == {BookKind.BY_LEVEL}
        ):
            return book
        if selected and symbol not in selected:
            cause = f"is not among this handler's symbols, which are {list_symbols(selected)}"
        elif not core.book_kinds():
            cause = "has no book, since the input has no orders, levels or quotes"
        else:
            known = list_symbols(self.symbols(), [symbol])
            cause = f"has not been seen, or has ended; the symbols so far are {known}"
        raise KeyError(f"symbol {symbol!r} {cause}")

    def health(self) -> HandlerHealth:
        run = self._started_run()
        names = enumerate(run.core.channel_names[:])
        channels = {name: run.core.health(index, run.now_ns()) for index, name in names}
        losses: dict[str, Any] = run.losses() | (run.capture.refusals() if run.capture else {})
        return HandlerHealth(
            phase=min(
                (each.phase for each in channels.values()),
                key=PHASES.index,
                default=Phase.CATCHING_UP,
            ),
            current=bool(channels) and all(each.current for each in channels.values()),
            channels=channels,
            callback_failures=run.dispatcher.failures,
            **losses,
        )

    def __tickweave_capsule__(self) -> object:
        """What tw_capture_from_python unwraps."""
        capture = self._started_run().capture
        if capture is None:
            raise InputError("only a live handler with capture_loop=True takes frames")
        return capture.input.capsule()
