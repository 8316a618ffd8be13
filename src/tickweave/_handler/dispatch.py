"""The thread that calls the user: the listener with events, and any callback with records."""

import difflib
import inspect
import logging
import select
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .._core import Record, Records
from .._enums import IssueKind, RecoveryResult
from .._errors import InputError
from .._repeats import is_worth_saying
from .cache import write_cache
from .core import EVENT_NAMES, Core
from .results import Event

logger = logging.getLogger("tickweave.handler")

BATCH_RECORDS = 4096
IDLE_MILLISECONDS = 250


def _check_function(name: str, value: Any) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r}")
    if any(map(inspect.iscoroutinefunction, (value, type(value).__call__))):
        raise TypeError(f"{name} is called on a thread, so it cannot be async; use `async for`")


def _check_listener(listener: object) -> None:
    """A listener may have other methods that start with on_, unless they look misspelt."""
    names = [name for name in dir(listener) if name.startswith("on_")]
    for name in names:
        if name in EVENT_NAMES:
            _check_function(name, getattr(listener, name))
        elif near := difflib.get_close_matches(name, EVENT_NAMES - set(names), 1, 0.85):
            raise TypeError(f"the listener has {name}, which is no event; did you mean {near[0]}?")
    if EVENT_NAMES.isdisjoint(names) and not callable(listener):
        raise TypeError(f"listener must be a function, or have an event's method, not {listener!r}")
    if callable(listener):
        _check_function("listener", listener)


def _log(event: Event) -> None:
    is_bad = event.kind or event.result not in (None, RecoveryResult.SUCCEEDED)
    level = logging.WARNING if is_bad else logging.INFO
    if logger.isEnabledFor(level):
        words = (event.channel, event.name, event.kind or event.result, event.detail)
        fields = {"channel": event.channel, "event": event.name, "issue": event.kind}
        fields["result"] = event.result
        numbers = {"attempt": event.attempt, "first": event.first, "last": event.last}
        logger.log(level, "%s", ": ".join(filter(None, words)), extra=fields | numbers)


class Callbacks:
    def __init__(
        self,
        listener: object = None,
        on_records: Callable[[Records], object] | None = None,
        on_record: Callable[[Record], object] | None = None,
    ) -> None:
        for name, value in ("on_records", on_records), ("on_record", on_record):
            if value is not None:
                _check_function(name, value)
        if listener is not None:
            _check_listener(listener)
        self.listener, self.on_records, self.on_record = listener, on_records, on_record
        self.takes_records = on_records is not None or on_record is not None


class Dispatcher:
    """`on_started` and `on_stopped` are the whole handler's, so each comes once."""

    def __init__(self, core: Core, callbacks: Callbacks) -> None:
        self.failures, self.has_ended = 0, threading.Event()
        self.chores: list[Callable[[], None]] = []  # run at each turn
        # By channel and kind, and by channel, event and result. Any thread may look a key up.
        self.issues: Counter[tuple[str | None, IssueKind]] = Counter()
        self.recoveries: Counter[tuple[str | None, str, RecoveryResult]] = Counter()
        self._core, self._callbacks = core, callbacks
        self._own_issues: deque[Event] = deque()
        self._started = False
        self._stopped: Event | None = None

    def raise_issue(self, kind: IssueKind, detail: str, channel: str | None = None) -> None:
        """Queue an issue for the listener. Any thread may call this."""
        self._own_issues.append(
            Event(
                name="on_issue", channel=channel, time_ns=time.time_ns(), kind=kind, detail=detail
            )
        )
        self._core.event_signal.set()

    def _report_failure(self, name: str, error: BaseException, value: object) -> None:
        """Callers catch every exception, since even SystemExit must not end this thread."""
        self.failures += 1
        if not is_worth_saying(self.failures):
            return
        logger.error("the %s callback failed", name, exc_info=error)
        if getattr(value, "kind", None) != IssueKind.CALLBACK_FAILURE:
            self.raise_issue(IssueKind.CALLBACK_FAILURE, f"{name} raised {error!r}")

    def _call(self, name: str, function: Callable[[Any], object], value: Any) -> None:
        try:
            function(value)
        except BaseException as error:
            self._report_failure(name, error, value)

    def _tell(self, event: Event) -> None:
        if event.kind:
            self.issues[event.channel, event.kind] += 1
        if event.result:
            self.recoveries[event.channel, event.name, event.result] += 1
        _log(event)
        listener = self._callbacks.listener
        method = getattr(listener, event.name, listener if callable(listener) else None)
        if method is not None:
            self._call(event.name, method, event)

    def _deliver(self, until: int) -> None:
        """Give the callbacks every record before row `until` of the run."""
        if not self._callbacks.takes_records:
            return
        on_records, on_record = self._callbacks.on_records, self._callbacks.on_record
        queue = self._core.queue
        if on_records is None:
            queue.call_for_each(on_record, self._report_record_failure, until)
            return
        while records := queue.take(BATCH_RECORDS if on_record is None else 1, until, True):
            self._call("on_records", on_records, records)
            if on_record is not None:  # a batch is one record then, so that books are in step
                self._call("on_record", on_record, *records)

    def _report_record_failure(self, error: BaseException, record: Record) -> None:
        self._report_failure("on_record", error, record)

    def _save_cache(self, index: int, data: bytes) -> None:
        channel = self._core.channels[index]
        path = Path(channel.instrument_cache or "")
        try:
            write_cache(path, data)
        except InputError as error:
            self.raise_issue(IssueKind.DISK_FAILURE, str(error), channel.name)

    def _handle(self, raw: dict[str, Any]) -> None:
        self._deliver(raw["rows_before"])
        if raw["saved"] is not None:
            return self._save_cache(raw["channel"], raw["saved"])
        event = self._core.to_event(raw)
        if event.name == "on_stopped":
            self._stopped = Event(name=event.name, channel=None, time_ns=event.time_ns)
        elif event.name != "on_started":
            self._tell(event)
        elif not self._started:
            self._started = True
            self._tell(Event(name=event.name, channel=None, time_ns=event.time_ns))
        return None

    def _turn(self) -> None:
        """Rows are counted first, so that none goes ahead of an event that came before it."""
        published = self._core.reactor.rows_published()
        for raw in self._core.reactor.take_events():
            self._handle(raw)
        self._deliver(published)
        for chore in self.chores:
            chore()
        while self._own_issues:
            self._tell(self._own_issues.popleft())

    def run(self) -> None:
        core, takes_records = self._core, self._callbacks.takes_records
        poller = select.poll()
        for signal in [core.event_signal] + [core.row_signal] * takes_records:
            poller.register(signal.reader, select.POLLIN)
        while not self.has_ended.is_set():
            may_sleep = not takes_records or core.queue.may_sleep()
            signalled = dict(poller.poll(IDLE_MILLISECONDS)) if may_sleep else {}
            if core.event_signal.reader in signalled:
                core.event_signal.clear()
            self._turn()
            # This system call can wait until after the callbacks, since may_sleep looks for rows.
            if core.row_signal.reader in signalled:
                core.row_signal.clear()
        self._turn()
        if self._stopped:
            self._tell(self._stopped)
